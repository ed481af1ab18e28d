"""`ducknorm init`: a short, commented config that runs as it is."""

import json
import os
import re
from functools import partial
from pathlib import Path
from typing import Any

from ducknorm.config import yaml_text
from ducknorm.config.config import Config
from ducknorm.config.json_schema import SCHEMA_FILE, json_schema
from ducknorm.config.load import load_text
from ducknorm.config.schema import UNFIT_FOR_A_NAME
from ducknorm.errors import InputError
from ducknorm.steps.open_source import read_only, source_spec
from ducknorm.transforms.names import Names
from ducknorm.transforms.recipe import NUMERIC, make_recipe
from ducknorm.transforms.sql.quoting import name
from ducknorm.warehouse import catalog, precision
from ducknorm.warehouse.connection import Warehouse
from ducknorm.warehouse.files import is_data_file
from ducknorm.warehouse.outputs import Stamp
from ducknorm.warehouse.source import Snapshot, take_snapshot

_CODE = re.compile(
    r"(^|_)(id|key|pk|code|zip|zipcode|postcode|postal|phone|sku|fips|index|rownames)$"
)
_EXAMINED_ROWS = 100_000

_TEMPLATE = """\
# yaml-language-server: $schema={schema}
# `ducknorm plan` shows what each column would get, and `ducknorm run` does it.
{where}

# With a numeric target, auto chooses by held-out R², and each run reports whether it helped.
{target}

# For every numeric column that is not named below. Or: zscore, minmax, robust, log, quantile...
normalize: auto

# Passed through unchanged.
{keep}

# always: each run learns again, so yesterday's rows change their values. Choose never once a model
# is trained on the output: the first fit then stays until `ducknorm run --refit`. Or on_drift.
refit: always

# columns:
#   {example}: {{minmax: {{range: [-1, 1]}}}}
# checks:
#   - between: {{columns: {example}, min: -6, max: 6}}
# schedule: {{cron: "0 6 * * *", timezone: UTC}}  # for `ducknorm serve`
"""


def init(data: Path, table: str | None, target: str | None, destination: Path | None) -> Path:
    """Write a config for the data, and return its path."""
    from_file = is_data_file(data.name)
    if not from_file and not data.is_file():
        remedy = "Name a DuckDB database, or a CSV, Parquet or JSON Lines file."
        raise InputError(f"there is no file {data}. {remedy}")
    folder = (destination.parent if destination else Path()).absolute()
    relative = os.path.relpath(data.absolute(), folder)
    relative = str(data.absolute()) if relative.startswith("../../") else relative
    others = ""
    if from_file:
        stem = UNFIT_FOR_A_NAME.sub("", data.name.partition(".")[0]).strip("_- ")
        stem = stem or data.absolute().parent.name
        output = f"{stem}_normalized" if data.exists() else f"{stem}_normalized/{stem}"
        where: dict[str, Any] = {
            "source": {"file": relative},
            "output": {"file": f"{output}.parquet"},
        }
    else:
        where = {"database": relative, "source": table or "_"}
        if not table:
            where["source"], others = _likeliest_table(_config(where, folder))
        stem = UNFIT_FOR_A_NAME.sub("_", where["source"].rpartition(".")[2])
    path = destination or Path(f"{stem}.yaml")
    if path.exists():
        raise InputError(f"{path} already exists. Remove it, or name another with --output.")
    config = _config(where | {"target": target}, folder)
    faults: dict[str, str] = {}
    with read_only(config) as warehouse:
        snapshot = take_snapshot(warehouse, source_spec(config), partial(_tolerated, faults))
        options = config.settings.fit_options
        features = list(
            make_recipe(options, snapshot.kinds, snapshot.keys, config.origin.locate).specs
        )
        codes = _likely_codes(warehouse, snapshot, features)
        kept = codes if len(codes) < len(features) else {}
        kept |= faults | _numeric_texts(warehouse, snapshot, target)
    lines = "".join(f"\n  - {_flow(column)}  # {why}" for column, why in kept.items())
    text = _TEMPLATE.format(
        schema=SCHEMA_FILE,
        where="\n".join(
            f"{key}: {_flow(value)}{others if key == 'source' else ''}"
            for key, value in where.items()
        ),
        target=f"target: {_flow(target)}" if target else f"# target: {_flow(features[-1])}",
        keep=f"keep:{lines}" if kept else "keep: []",
        example=_flow(next(column for column in features if column not in kept)),
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / SCHEMA_FILE).write_text(json_schema(), encoding="utf-8")
    path.write_text(text, encoding="utf-8")
    return path


def _config(settings: dict[str, Any], folder: Path) -> Config:
    return load_text(yaml_text.dump(settings), folder / "init.yaml", "init", located=False)


def _flow(value: Any) -> str:
    """Write a value as YAML on one line, quoted only where needed."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flow(each)}" for key, each in value.items()) + "}"
    plain = re.fullmatch(r"(?!(true|false|null)$)[a-z_][\w./-]*", value, re.IGNORECASE)
    return value if plain else json.dumps(value, ensure_ascii=False)


def _tolerated(faults: dict[str, str], column: str, fault: str) -> bool:
    """Tell whether a column with this fault may stay text, and if so note why in `faults`."""
    if example := re.search(r"looks numeric, but has (.*) that cannot", fault):
        faults[column] = f"left as text, since it has {example[1]}"
    return bool(example)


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


def _likely_codes(warehouse: Warehouse, snapshot: Snapshot, features: list[str]) -> dict[str, str]:
    kept = {}
    for column in features:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", column).lower()
        whole = snapshot.kinds[column] == "integer"
        if _CODE.search(words) and (whole or not words.endswith("index")):
            kept[column] = "named like an identifier or a code"
        elif whole:
            x = name(column)
            query = (
                f"SELECT count({x}), count(DISTINCT {x}), min({x}), max({x}) FROM (SELECT {x} FROM "
                f"{snapshot.relation} LIMIT {_EXAMINED_ROWS})"
            )
            count, distinct, low, high = warehouse.connection.execute(query).fetchall()[0]
            if (low, high) == (0, 1):
                kept[column] = "a 0/1 flag"
            elif count > 20 and distinct == count == high - low + 1:
                kept[column] = "looks like a row number"
    return kept


def _numeric_texts(warehouse: Warehouse, snapshot: Snapshot, target: str | None) -> dict[str, str]:
    texts = [column for column, kind in snapshot.kinds.items() if kind == "text"]
    texts = [column for column in texts if column != Names(texts).find(target or "")]
    found = precision.numeric_texts(warehouse.connection, snapshot.relation, texts)
    return dict.fromkeys(found, "digits stored as text; to normalize it, move it under columns")
