"""What an expectation's `row_condition` reads: which columns, and whether other rows."""

import ast
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

_QUOTED = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`((?:``|[^`])*)`""")
_PANDAS_NAMES = {"index", "ilevel_0", "inf", "Inf", "Timestamp", "datetime"}
_ROW_WISE_ATTRIBUTES = {
    *("isna", "isnull", "notna", "notnull", "abs", "between"),
    *("str", "contains", "startswith", "endswith", "match", "len", "lower", "upper", "strip"),
    *("dt", "year", "month", "day", "hour", "dayofweek"),
}


@dataclass(frozen=True)
class RowCondition:
    columns: tuple[str, ...] = ()
    row_wise: bool = True
    """Whether a row is selected by its own values alone, unlike in `x > x.mean()`."""


def read_condition(condition: dict[str, Any] | None, known: Collection[str]) -> RowCondition:
    """Read one of GX's conditions, as a mapping. Raises SyntaxError for a broken pandas query."""
    if not condition:
        return RowCondition()
    if "pass_through_filter" in condition:
        return _read_query(condition["pass_through_filter"], known)
    parts = [read_condition(part, known) for part in condition.get("conditions", ())]
    own = [condition[key]["name"] for key in ("column", "other_column") if key in condition]
    nested = [column for part in parts for column in part.columns]
    return RowCondition((*own, *nested), all(part.row_wise for part in parts))


def _read_query(query: str, known: Collection[str]) -> RowCondition:
    backticked: dict[str, str] = {}

    def as_identifier(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        identifier = f"__quoted_{len(backticked)}"
        backticked[identifier] = match[1].replace("``", "`")
        return identifier

    nodes = list(ast.walk(ast.parse(_QUOTED.sub(as_identifier, query).strip(), mode="eval")))
    functions = [node.func for node in nodes if isinstance(node, ast.Call)]
    variables = [node for node in nodes if isinstance(node, ast.Name) and node not in functions]
    names = [backticked.get(node.id, node.id) for node in variables]
    columns = [name for name in names if name in known or name not in _PANDAS_NAMES]
    return RowCondition(tuple(columns), columns == names and all(map(_is_row_wise, nodes)))


def _is_row_wise(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute):
        return node.attr in _ROW_WISE_ATTRIBUTES
    if isinstance(node, ast.Compare) and any(isinstance(op, ast.In | ast.NotIn) for op in node.ops):
        members = (part for side in node.comparators for part in ast.walk(side))
        return not any(isinstance(part, ast.Name) for part in members)
    return not isinstance(node, ast.Subscript)
