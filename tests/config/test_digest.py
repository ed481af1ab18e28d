"""Digests are stored with each run, so a release must not change them."""

from dataclasses import replace
from pathlib import Path

import pytest
from pydantic import Field, create_model

from ducknorm.config.base import Section
from ducknorm.config.checks import Between, CheckEntry
from ducknorm.config.load import load_text
from ducknorm.config.schema import Evaluate, Method, OutputSettings, Settings, SourceSettings

CONFIGS = {
    "plain": "database: w.duckdb\nsource: t\n",
    "files": "source: {file: a.csv, options: {skip: 1}}\noutput: {file: b.parquet}\nby: g\n",
    "full": """
database: w.duckdb
source: {query: FROM t}
output: raw.z
target: y
normalize: [winsorize, {zscore: {ddof: 1}}]
columns: {"a*": log}
fit_where: day < '${CUTOFF}'
evaluate: {model: knn, group_by: g}
refit: never
schedule: {interval: 1h}
checks:
  - between: {min: -6}
  - normality
  - r2: {max_drop: 0.01, severity: warning}
  - expect_column_values_to_be_in_set: {column: day, value_set: [2020-01-01, 1]}
""",
}
# The digest and the learning digest, as commit 7efb737 computes them.
RELEASED = {
    "plain": ("9cd7d9a97bcab41671628bf85cc6d9c1", "246116302983c25bc08883b3a55d0f06"),
    "files": ("fe1691dc0025ed4a3c4f58c3276908a4", "ad687327fd82d4db7399f68f629a5549"),
    "full": ("0cb9bcce71c7024378696a7d9622437c", "5debd55e26daa3b43818110cca450618"),
}


def loaded(name):
    return load_text(CONFIGS[name], Path("/data/p.yaml"), "p.yaml")


def digests(config):
    return config.digest(), config.learning_digest()


@pytest.mark.parametrize("name", CONFIGS)
def test_digests_are_those_of_the_release(name, monkeypatch):
    monkeypatch.setenv("CUTOFF", "2020-01-01")
    assert digests(loaded(name)) == RELEASED[name]


class Guard(Section):
    scale: str = "error"


def grown(section, **fields):
    """The section as a later release might have it."""
    return create_model(section.__name__, __base__=section, **fields)


Entry = grown(CheckEntry, between=(grown(Between, strict=(bool, False)) | None, None))
LaterEvaluate = grown(Evaluate, task=(str, "regression"))
LaterSettings = grown(
    Settings,
    missing_values=(list[float], []),
    guard=(Guard, Guard()),
    fallback=(Method, Field("zscore", validate_default=True)),
    source=(grown(SourceSettings, sheet=(str | None, None)), ...),
    output=(grown(OutputSettings, compression=(str, "snappy")), ...),
    evaluate=(LaterEvaluate, LaterEvaluate()),
    checks=(list[Entry], []),
)
KEYS = {
    "source": {"file": "a.csv"},
    "output": {"file": "b.parquet"},
    "checks": [{"between": {"min": 0}}],
}


def under(schema, **keys):
    return digests(replace(loaded("files"), settings=schema.model_validate(KEYS | keys)))


def test_a_new_key_at_its_default_changes_no_digest():
    assert under(LaterSettings) == under(Settings)
    spelled_out = {"guard": {"scale": "error"}, "evaluate": {"task": "regression"}}
    assert under(LaterSettings, fallback="zscore", **spelled_out) == under(Settings)


@pytest.mark.parametrize(
    "keys",
    [
        {"missing_values": [-999]},
        {"guard": {"scale": "warning"}},
        {"fallback": "log"},
        {"source": {"file": "a.csv", "sheet": "two"}},
        {"output": {"file": "b.parquet", "compression": "zstd"}},
        {"evaluate": {"task": "classification"}},
        {"checks": [{"between": {"min": 0, "strict": True}}]},
    ],
)
def test_a_new_key_with_another_value_changes_the_digest(keys):
    (digest, learning), (before, learning_before) = under(LaterSettings, **keys), under(Settings)
    assert digest != before
    assert (learning != learning_before) == ("evaluate" in keys)


def test_fill_missing_changes_both_digests():
    filled = load_text(CONFIGS["plain"] + "fill_missing: median\n", Path("/data/p.yaml"), "p.yaml")
    assert not set(digests(filled)) & set(RELEASED["plain"])
