"""The saved form of a fit: JSON with a format version. Reading it imports and runs nothing."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np
import pydantic_core

from ducknorm.errors import InputError
from ducknorm.transforms.chain import Chain
from ducknorm.transforms.groups import Grouping
from ducknorm.transforms.missing_values import parse_codes
from ducknorm.transforms.recipe import Policy, parse_fill
from ducknorm.transforms.spec import Spec
from ducknorm.transforms.table_fit import Block, TableFit

FORMAT_VERSION = 2
_FORMAT = "ducknorm-fit"
_GROUPING_FIELDS = ("columns", "forms", "keys")


def dumps(fit: TableFit) -> str:
    grouping = fit.grouping and {key: getattr(fit.grouping, key) for key in _GROUPING_FIELDS}
    document = {
        "format": _FORMAT,
        "format_version": FORMAT_VERSION,
        "inputs": fit.inputs,
        "policy": asdict(fit.policy),
        "target": fit.target,
        "offsets": {name: str(offset) for name, offset in fit.offsets.items()},
        "missing_values": fit.missing_values,
        "fill_missing": fit.fill_missing,
        "fills": {name: fills.tolist() for name, fills in fit.fills.items()},
        "grouping": grouping,
        "choices": fit.choices,
        "blocks": [_block_json(block) for block in fit.blocks],
        "reference": dict(fit.reference),
    }
    return pydantic_core.to_json(document, inf_nan_mode="null").decode()


def _block_json(block: Block) -> dict[str, Any]:
    fits = {
        "overall": block.overall.to_json(),
        "grouped": block.grouped and block.grouped.to_json(),
    }
    return {"columns": block.columns, "steps": block.spec.steps, **fits}


def loads(text: str | bytes, place: str = "the saved fit") -> TableFit:
    try:
        document = pydantic_core.from_json(text)
        if not isinstance(document, dict) or document.get("format") != _FORMAT:
            raise ValueError("it is not a ducknorm fit")
        if (version := document["format_version"]) in (1, FORMAT_VERSION):
            return _read(_from_version_1(document) if version == 1 else document)
        if not version > FORMAT_VERSION:
            raise ValueError(f"there is no format version {version!r}")
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise InputError(f"{place} is damaged: {cause}. Restore it, or fit again.") from None
    raise InputError(
        f"{place} has format version {version}, which is newer than this ducknorm reads "
        f"({FORMAT_VERSION}). Upgrade ducknorm."
    )


def _from_version_1(document: dict[str, Any]) -> dict[str, Any]:
    return document | {"missing_values": {}, "fill_missing": None, "fills": {}}


def _read(document: dict[str, Any]) -> TableFit:
    grouping = None
    if groups := document["grouping"]:
        keys = tuple(tuple(key) for key in groups["keys"])
        grouping = Grouping(tuple(groups["columns"]), tuple(groups["forms"]), keys)
    fit = TableFit(
        blocks=tuple(_block(block, grouping) for block in document["blocks"]),
        policy=Policy(**document["policy"]),
        grouping=grouping,
        target=document["target"],
        offsets={name: int(offset) for name, offset in document["offsets"].items()},
        inputs=dict(document["inputs"]),
        choices=dict(document["choices"]),
        reference=dict(document["reference"]),
        missing_values=parse_codes(dict(document["missing_values"])),
        fill_missing=parse_fill(document["fill_missing"]),
        fills={name: np.array(fills, float) for name, fills in document["fills"].items()},
    )
    _check_fills(fit)
    return fit


def _check_fills(fit: TableFit) -> None:
    size = len(fit.grouping or ()) + 1
    for name, fills in fit.fills.items():
        is_feature = name in fit.places and name != fit.target_column
        if not is_feature or fills.shape != (size,) or not np.isfinite(fills).all():
            raise ValueError(f"the fills of {name!r} do not match its fit")


def _block(data: dict[str, Any], grouping: Grouping | None) -> Block:
    columns = tuple(data["columns"])
    if not columns or not all(isinstance(name, str) for name in columns):
        raise ValueError("a block has no column names")
    # Not `Spec.parse`, which imports a user's method. Here the steps are only a description.
    spec = Spec(json.dumps([(str(name), dict(options)) for name, options in data["steps"]]))
    series = len(columns) * len(grouping or ())
    grouped = data["grouped"] and Chain.from_json(data["grouped"], series)
    return Block(columns, spec, Chain.from_json(data["overall"], len(columns)), grouped)
