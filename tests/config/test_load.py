"""Configs as people write them, and what they are told when one is wrong."""

import json
from pathlib import Path

import jsonschema
import pytest

from ducknorm import InputError
from ducknorm.config import yaml_text
from ducknorm.config.json_schema import json_schema
from ducknorm.config.load import load, load_text, parse_overrides

ROOT = Path(__file__).parents[2]
BASE = "database: w.duckdb\nsource: t\n"


def loaded(text, overrides=None):
    return load_text(text, Path("/data/p.yaml"), "p.yaml", overrides)


def test_every_problem_is_reported_at_once_with_its_line_and_the_nearest_name():
    text = BASE + (
        "normalise: zscore\ncolumns:\n  a: quantil\n  b: {minmax: {rang: 1}}\nevaluate: {fold: 3}\n"
    )
    with pytest.raises(InputError) as error:
        loaded(text)
    assert sorted(str(error.value).splitlines()) == [
        "p.yaml:3: normalise: unknown key 'normalise'. Did you mean 'normalize'?",
        "p.yaml:5: columns.a: unknown method 'quantil'. Did you mean 'quantile'?",
        "p.yaml:6: columns.b: minmax has no option 'rang'. Did you mean 'range'?",
        "p.yaml:7: evaluate.fold: unknown key 'fold'. Did you mean 'folds'?",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is not a pipeline"),
        ("database: w.duckdb", "source: this key is required"),
        ("source: t", "a table needs a database"),
        ("source: {file: a.csv}", "needs an output"),
        (BASE + "keep: [*_usd]", r"p\.yaml:3: .*in quotes"),
        (BASE + "schedule: {cron: */5 * * * *}", "in quotes"),
        (BASE + "source: u", "duplicate key"),
        (BASE + "columns:\n\ta: log", "spaces, not tabs"),
        (BASE + "schedule: {cron: '61 * * * *'}", "five fields"),
        (BASE + "schedule: {interval: 1h, timezone: Europe/Londn}", "Did you mean 'Europe/London'"),
        (BASE + "normalize: {quantile: {distribution: lognorm}}", "lognorm needs 's'"),
        (BASE + "normalize: {quantile: {distribution: poisson}}", "not a continuous"),
        (BASE + "normalize: {quantile: {scale: -1}}", "not valid parameters"),
        (BASE + "normalize: {minmax: {range: [1, 0]}}", "lower and upper"),
        (BASE + "normalize: [auto, log]", "cannot be one of its steps"),
        (BASE + "normalize: monotone", "needs a target"),
        (BASE + "checks: [{betwen: {min: 0}}]", "Did you mean 'between'"),
        (BASE + "checks: [{between: {columns: a}}]", "give min, max or both"),
        (BASE + "dask: local", "cannot share a DuckDB database"),
        (BASE + "name: a/b", "a name has up to"),
        (
            BASE + "target: ${NOT_SET_ANYWHERE}",
            "p.yaml:3: target: the environment variable NOT_SET_ANYWHERE",
        ),
        (BASE + "keep: " + "[" * 5000, "nested more than 20"),
        (BASE + "#" * 2**20, "limit of 1 MB"),
        (
            BASE
            + "a0: &a0 [x]\n"
            + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(9)),
            "over 200,000 values",
        ),
        ((BASE + "target: é").encode("latin-1"), "Save it as UTF-8"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_config_names_the_cause_and_the_remedy(text, message):
    with pytest.raises(InputError, match=message):
        loaded(text)


@pytest.mark.parametrize(
    "spelling",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: (
            text.replace("source", "Source")
            .replace("zscore", "ZScore")
            .replace("model: knn", "Model: KNN")
        ),
        lambda text: f"---\n\n{text}\nkeep:\nchecks:\n",
    ],
)
def test_other_spellings_mean_the_same(spelling):
    text = BASE + "normalize: zscore\nevaluate: {model: knn}\n"
    assert loaded(spelling(text)).settings == loaded(text).settings


def test_words_that_yaml_1_1_misreads_stay_names():
    settings = loaded(
        BASE + "keep: [no, on, 2020]\ncolumns: {2021: log}\nchecks: [between: {min: 1e-6}]"
    ).settings
    assert (settings.keep, list(settings.columns), settings.checks[0].between.min) == (
        ["no", "on", "2020"],
        ["2021"],
        1e-6,
    )


def test_overrides_reach_into_sections():
    overrides = parse_overrides(["evaluate.folds=3", "columns.a.b={minmax: {range: [0, 2]}}"])
    settings = loaded(BASE + "evaluate: {model: knn}", overrides).settings
    assert (settings.evaluate.model, settings.evaluate.folds, settings.columns["a.b"].label) == (
        "knn",
        3,
        "minmax",
    )
    with pytest.raises(InputError, match=r"--set evaluate\.folds: expected greater"):
        loaded(BASE, {"evaluate.folds": 1})


def test_the_filled_config_has_its_defaults_keeps_variables_and_means_the_same(monkeypatch):
    monkeypatch.setenv("TABLE", "sales")
    config = loaded(
        "database: w.duckdb\nsource: raw.${TABLE}\nchecks: [expect_column_to_exist: {column: a}]"
    )
    text = yaml_text.dump(config.filled())
    assert "sales" not in text and "folds: 5" in text and "raw.${TABLE}_normalized" in text
    assert loaded(text).digest() == config.digest()
    assert config.database == Path("/data/w.duckdb")


def test_the_published_schema_is_current_and_judges_configs():
    assert (ROOT / "docs/ducknorm.schema.json").read_text() == json_schema()
    schema = json.loads(json_schema())
    for path in (ROOT / "configs").glob("*.yaml"):
        jsonschema.validate(load(path).written, schema)
    for wrong in (
        {"normalize": "quantil"},
        {"columns": {"a": {"minmax": {"rang": 1}}}},
        {"typo": 1},
    ):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate({"source": "t", **wrong}, schema)
