"""`ducknorm init`: a short, commented config that runs as it is."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from unicodedata import normalize

from ducknorm.commands.non_measures import non_measures, training_condition
from ducknorm.config import yaml_text
from ducknorm.config.config import Config
from ducknorm.config.json_schema import SCHEMA_FILE, json_schema
from ducknorm.config.load import load_text
from ducknorm.config.schema import UNFIT_FOR_A_NAME
from ducknorm.errors import InputError
from ducknorm.steps.open_source import open_source, read_only
from ducknorm.steps.profile_rows import profile_rows
from ducknorm.steps.refuse_codes import code_problems
from ducknorm.steps.resolve_columns import resolve_columns
from ducknorm.transforms.recipe import NUMERIC, make_recipe
from ducknorm.warehouse import catalog
from ducknorm.warehouse.connection import Warehouse
from ducknorm.warehouse.files import is_data_file, is_glob
from ducknorm.warehouse.outputs import Stamp
from ducknorm.warehouse.ranges import GROWING_TYPES

_DATABASE_ENDS = (".duckdb", ".ddb", ".db", ".sqlite", ".sqlite3")
_FLAGS = "With init, write an option as --option key=value, and a column to keep as --keep name."

_TEMPLATE = """\
# yaml-language-server: $schema={schema}
# `ducknorm plan` shows what each column would get, and `ducknorm run` does it.
{where}

# With a target of numbers or classes, auto chooses by held-out R², and runs say if it helped.
{target}

# For every numeric column that is not named below. Or: zscore, minmax, robust, log, quantile...
normalize: auto

# Passed through unchanged.
{keep}
{split}{suspects}
# always: each run learns again, so yesterday's rows change their values. Choose never once a model
# is trained on the output: the first fit then stays until `ducknorm run --refit`. Or on_drift.
{refit}
{incremental}
# columns:
#   {example}: {{minmax: {{range: [-1, 1]}}}}
# checks:
#   - between: {{columns: {example}, min: -6, max: 6}}
# schedule: {{cron: "0 6 * * *", timezone: UTC}}  # for `ducknorm serve`
"""
_INCREMENTAL = """
# If the table grows by this column, process only the new rows. That freezes the fit.
# incremental: {{column: {column}, lookback: 3d}}
"""


def init(
    data: Path,
    table: str | None,
    target: str | None,
    destination: Path | None,
    options: Sequence[str] = (),
    keep: Sequence[str] = (),
) -> tuple[Path, list[str]]:
    """Write a config, and return its path and warnings. `options` are `key=value` pairs."""
    folder = (destination.parent if destination else Path()).absolute()
    others = ""
    if _is_database(data):
        if options:
            raise InputError(f"--option is for files, and {data} is a database. Remove it.")
        where: dict[str, Any] = {"database": _relative(data, folder), "source": table or "_"}
        if not table:
            where["source"], others = _likeliest_table(_config(where, folder))
        stem = UNFIT_FOR_A_NAME.sub("_", normalize("NFC", where["source"]).rpartition(".")[2])
    elif table:
        raise InputError(f"--table is for a DuckDB database, and {data} is not one. Remove it.")
    else:
        stem, where = _file_places(data, folder, _parsed(options))
    path = destination or Path(f"{stem}.yaml")
    if path.exists():
        raise InputError(f"{path} already exists. Remove it, or name another with --output.")
    try:
        features, kept, split, suspects, time = _examine(where | {"target": target}, keep, folder)
    except InputError as error:
        raise InputError(f"{error}\n{_FLAGS}" if "output" in where else str(error)) from None
    lines = "".join(f"\n  - {_flow(column)}  # {why}" for column, why in kept.items())
    text = _TEMPLATE.format(
        schema=SCHEMA_FILE,
        where="\n".join(
            f"{key}: {_flow(value)}{others if key == 'source' else ''}"
            for key, value in where.items()
        ),
        target=f"target: {_flow(target)}" if target else f"# target: {_flow(features[-1])}",
        keep=f"keep:{lines}" if kept else "keep: []",
        split=f"\n# Learn from the training rows only.\nfit_where: {_flow(split)}\n"
        if split
        else "",
        suspects="".join(f"\n# Settle this before the first run: {line}\n" for line in suspects),
        refit="# refit: always" if time else "refit: always",
        incremental=_INCREMENTAL.format(column=_flow(time)) if time else "",
        example=_flow(features[0]),
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / SCHEMA_FILE).write_text(json_schema(), encoding="utf-8")
    path.write_text(text, encoding="utf-8")
    return path, suspects


def _examine(
    settings: dict[str, Any], keep: Sequence[str], folder: Path
) -> tuple[list[str], dict[str, str], str | None, list[str], str | None]:
    """Open the source as `plan` does.

    Returns the measures, why to keep the others, `fit_where`, what looks like a code, and a
    column of time.
    """
    config = _config(settings | {"keep": list(keep)}, folder)
    with read_only(config) as warehouse:
        source = open_source(warehouse, config)
        snapshot = source.snapshot
        options = config.settings.fit_options
        recipe = make_recipe(options, snapshot.kinds, snapshot.keys, config.origin.locate)
        kept = non_measures(warehouse, snapshot, recipe) | dict.fromkeys(keep, "as asked")
        written = _config(settings | {"keep": list(kept)}, folder)
        source = replace(source, config=written)
        profile = profile_rows(source, resolve_columns(source, None), 0, summarized=False)
        split = training_condition(warehouse, snapshot)
    return (
        [column for column in recipe.specs if column not in kept],
        kept,
        split,
        code_problems(profile),
        next((column for column, kind in snapshot.types.items() if kind in GROWING_TYPES), None),
    )


def _is_database(data: Path) -> bool:
    if not data.exists() and not is_glob(str(data)):
        remedy = "Name a DuckDB database, or a CSV, Parquet or JSON Lines file, folder or glob."
        raise InputError(f"there is no file {data}. {remedy}")
    if not data.is_file() or is_data_file(data.name):
        return False
    with data.open("rb") as file:
        return file.read(12)[8:] == b"DUCK" or data.suffix.lower() in _DATABASE_ENDS


def _relative(data: Path, folder: Path) -> str:
    relative = os.path.relpath(data.absolute(), folder)
    return str(data.absolute()) if relative.startswith("../../") else relative


def _file_places(data: Path, folder: Path, options: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return a name for the pipeline, and its source and output."""
    data = Path(os.path.abspath(data))
    named = (
        normalize("NFC", part).partition(".")[0] for part in reversed(data.parts) if "=" not in part
    )
    stem = next(
        filter(None, (UNFIT_FOR_A_NAME.sub("", each).strip("_- ") for each in named)), "data"
    )
    output = f"{stem}_normalized" if data.exists() else f"{stem}_normalized/{stem}"
    if folder.is_relative_to(data):  # an output inside the source would be read next time
        output = _relative(data.parent / output, folder)
    source = {"file": _relative(data, folder)} | ({"options": options} if options else {})
    return stem, {"source": source, "output": {"file": f"{output}.parquet"}}


def _parsed(options: Sequence[str]) -> dict[str, Any]:
    """Parse `key=value` pairs. A value is YAML, but marks such as `***` or `|` need no quotes."""
    parsed = {}
    for option in options:
        key, equals, value = option.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--option {option!r}: write key=value, as in --option header=false")
        is_yaml = re.fullmatch(r"(?i:true|false)|0|-?[1-9]\d*|\[.*]|\{.*}|'.*'|\".*\"", value)
        parsed[key.strip()] = yaml_text.parse(value, f"--option {key}")[0] if is_yaml else value
    return parsed


def _config(settings: dict[str, Any], folder: Path) -> Config:
    return load_text(yaml_text.dump(settings), folder / "init.yaml", "init", located=False)


def _flow(value: Any) -> str:
    """Write a value as YAML on one line, quoted only where needed."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(each)}" for key, each in value.items()) + "}"
    word = r"(?!(true|false|null)$)[a-z_][\w./-]*"
    plain = isinstance(value, str) and re.fullmatch(word, value, re.IGNORECASE)
    return value if plain else json.dumps(value, ensure_ascii=False)


def _likeliest_table(config: Config) -> tuple[str, str]:
    """Return the table with the most numbers in it, and a comment that names the others."""
    with read_only(config) as warehouse:
        sizes = {}
        for entry in catalog.entries(warehouse.connection):
            if not Stamp.read(entry.comment) and not catalog.is_ours(entry):
                sizes[str(entry).removeprefix("main.")] = _count_numbers(warehouse, entry)
    if not sizes:
        raise InputError(f"{config.database} holds no tables. Load one first.")
    best, *others = sorted(sizes, key=lambda table: -sizes[table])
    return best, f"  # also here: {', '.join(map(_flow, others[:10]))}" if others else ""


def _count_numbers(warehouse: Warehouse, entry: catalog.Entry) -> int:
    if entry.kind != "table":  # a view could take long to count
        return 0
    types = catalog.column_types(warehouse.connection, entry.sql)
    numeric = sum(catalog.kind_of(kind) in NUMERIC for kind in types.values())
    return numeric * warehouse.value(f"SELECT count(*) FROM {entry.sql}")
