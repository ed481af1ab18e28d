"""What a fit learned, as plain rows."""

from typing import Any

from ducknorm.transforms.chain import Chain
from ducknorm.transforms.table_fit import TableFit


def describe(fit: TableFit, column: str) -> dict[str, Any]:
    """Return a column's overall fit as one row."""
    block, index = fit.places[column]
    reason = {"reason": fit.choices[column]["reason"]} if column in fit.choices else {}
    return _row(fit, column, block.overall, index) | _fill(fit, column, -1) | reason


def describe_all(fit: TableFit) -> list[dict[str, Any]]:
    """Return a row for each column, followed by one for each group with a fit of its own."""
    rows = []
    for column in fit.columns:
        block, index = fit.places[column]
        rows.append(describe(fit, column) | ({"group": None} if fit.grouping else {}))
        if block.grouped and fit.grouping:
            for code in range(block.groups):
                if block.own[series := index * block.groups + code]:
                    group = {"group": fit.grouping.label(code)}
                    row = _row(fit, column, block.grouped, series)
                    rows.append(row | _fill(fit, column, code) | group)
    return rows


def _fill(fit: TableFit, column: str, group: int) -> dict[str, float]:
    return {"fill": float(fit.fills[column][group])} if column in fit.fills else {}


def _row(fit: TableFit, column: str, chain: Chain, series: int) -> dict[str, Any]:
    offset = fit.offsets.get(fit.source_of(column), 0)
    row: dict[str, Any] = {
        "column": column,
        "method": fit.method_of(column),
        "count": int(chain.count[series]),
        "min": float(chain.low[series]) + offset,
        "max": float(chain.high[series]) + offset,
    }
    for position, step in enumerate(chain.maps):  # the last center and scale are the telling ones
        row |= step.describe(series)
        if position == 0 and "center" in row:
            row["center"] += offset
    return row
