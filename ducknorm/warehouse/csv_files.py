"""Reads CSV files as text, and decides the header and types from all of it.

That way no row is dropped, and no late value is rounded.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ducknorm.errors import InputError, listed, suggest
from ducknorm.transforms.frames.numbers import NUMBER_PATTERN
from ducknorm.transforms.sql.quoting import file_literal, name, options_sql
from ducknorm.warehouse.connection import Warehouse, blaming
from ducknorm.warehouse.text_types import TYPE_OPTIONS, TextTypes

_DIALECT = ("delim", "quote", "escape", "encoding", "comment", "skip", "compression", "new_line")
_SHAPE = ("header", "names", "null_padding", "union_by_name")
_ALIASES = {"sep": "delim", "delimiter": "delim", "decimal": "decimal_separator"}
_SEARCHED_ROWS = 100
_REMEDY = (
    "Look for an unclosed quote, or a mix of LF and CRLF line ends. Or set the source's options: "
    "encoding (utf-8, utf-16 or latin-1) if it is not UTF-8, delim for the separator, or skip for "
    "lines above the header."
)


def read(
    warehouse: Warehouse,
    paths: Sequence[Path],
    given: Mapping[str, Any],
    as_text: Callable[[str, str], bool],
) -> str:
    options = {_ALIASES.get(key, key): value for key, value in given.items()}
    for key in options:
        if key not in (known := (*_DIALECT, *_SHAPE, *TYPE_OPTIONS)):
            raise InputError(
                f"source.options: {key!r} is not an option for CSV. {suggest(key, known)}"
            )
    selects, columns, semicolons = [], dict[str, str](), False
    for i, path in enumerate(paths):
        with blaming(str(path), _REMEDY):
            file = _File(warehouse, path, options, warehouse.scratch_table(f"text_{i}"))
        own = {column.lower(): column for column in file.columns}
        differing = sorted(own.keys() ^ columns.keys())
        if i and differing and not options.get("union_by_name"):
            raise differing_columns(path, paths[0], differing)
        columns = own | columns
        semicolons = semicolons or file.delim == ";"
        selects.append(file.select())
    label = paths[0].name if len(paths) == 1 else f"{paths[0].name} and the files after it"
    relation = f"({' UNION ALL BY NAME '.join(selects)})"
    return TextTypes(warehouse, relation, label, options, semicolons).typed(None, as_text)


def differing_columns(path: Path, first: Path, columns: Sequence[str]) -> InputError:
    return InputError(
        f"{path} and {first} differ in the columns {listed(columns)}. Narrow the glob, or set "
        "options: {union_by_name: true} to fill the gaps with NULL."
    )


def with_mixed_json_typed(
    warehouse: Warehouse,
    relation: str,
    mixed: Sequence[str],
    label: str,
    as_text: Callable[[str, str], bool],
) -> str:
    """Type the JSON fields that mix numbers with text such as "NA", as CSV columns are typed."""
    if not mixed:
        return relation
    texts = ", ".join(f"{name(column)} ->> '$' AS {name(column)}" for column in mixed)
    unquoted = f"(SELECT * REPLACE ({texts}) FROM {relation})"
    types = TextTypes(warehouse, unquoted, label, {"decimal_separator": "."}, False)
    return types.typed(mixed, as_text)


class _File:
    """Every line as text cells. An empty cell is '', and a cell that a short line lacks is NULL."""

    def __init__(
        self, warehouse: Warehouse, path: Path, options: Mapping[str, Any], table: str
    ) -> None:
        self.path = path
        self.options = options
        self.table = table
        self.connection = warehouse.connection
        if not path.stat().st_size:
            raise InputError(f"{path} is empty. It needs a header and at least one row.")
        dialect = {"quote": '"', "skip": 0, "comment": ""}
        dialect |= {key: options[key] for key in _DIALECT if key in options}
        raw = {"escape": dialect["quote"], **dialect}
        raw |= {"header": False, "null_padding": True, "parallel": False}
        self.delim, width = self._separator(raw)
        self.cells = [f"c{i}" for i in range(width)]
        columns = dict.fromkeys(self.cells, "VARCHAR")
        raw |= {"delim": self.delim, "auto_detect": False, "nullstr": "\x01", "columns": columns}
        reader = f"read_csv({file_literal(path)}{options_sql(raw)})"
        self.connection.execute(f"CREATE TABLE {table} AS FROM {reader}")
        self.filled = " OR ".join(f"trim({cell}) <> ''" for cell in self.cells)
        self.first_row, self.columns = self._header()
        self._require_whole_rows()

    def select(self) -> str:
        cells = ", ".join(f"{cell} AS {name(column)}" for column, cell in self.columns.items())
        return (
            f"SELECT {cells} FROM {self.table} WHERE rowid >= {self.first_row} AND ({self.filled})"
        )

    def _separator(self, raw: Mapping[str, Any]) -> tuple[str, int]:
        """The separator that cuts most lines into equally many cells, and the most in a line.

        DuckDB's sniffer takes a file with a title and a blank line for a single column.
        """
        unsplit = {"delim": "\x01", "quote": "", "escape": ""}
        whole = {**unsplit, "auto_detect": False, "columns": {"line": "VARCHAR"}}
        reader = f"read_csv({file_literal(self.path)}{options_sql({**raw, **whole})})"
        start = self.connection.execute(
            f"SELECT string_agg(line, chr(10)) FROM (FROM {reader} LIMIT {2 * _SEARCHED_ROWS})"
        ).fetchall()[0][0]
        quote = re.escape(raw["quote"] or "\x01")
        lines = re.sub(f"{quote}[^{quote}]*{quote}", "", start or "").split("\n")
        given = [str(raw["delim"]).replace("\\t", "\t")] if "delim" in raw else None
        cuts = {
            mark: Counter(line.count(mark) for line in lines if mark in line)
            for mark in given or "\t;|,"
        }
        best = max(cuts, key=lambda mark: max(cuts[mark].values(), default=0))
        return best if cuts[best] or given else ",", max(cuts[best], default=0) + 1

    def _header(self) -> tuple[int, dict[str, str]]:
        """The first row of data, and the cell that holds each column."""
        query = f"SELECT rowid, * FROM {self.table} WHERE {self.filled} LIMIT {_SEARCHED_ROWS}"
        rows = {
            row[0]: [(cell or "").strip() for cell in row[1:]]
            for row in self.connection.execute(query).fetchall()
        }
        if not rows:
            raise InputError(f"{self.path} is empty. It needs a header and at least one row.")
        names = self.options.get("names")
        if self.options.get("header", not names):
            at = min(rows) if "skip" in self.options else _header_row(rows)
            if "header" not in self.options:
                self._require_names(rows[at], at == min(rows))
            first, names = at + 1, names or rows[at]
        else:
            first, names = 0, names or [f"column{i}" for i in range(len(self.cells))]
        used = ", ".join(f"bool_or(trim({cell}) <> '')" for cell in self.cells)
        holds = self.connection.execute(
            f"SELECT {used} FROM {self.table} WHERE rowid >= {first}"
        ).fetchall()[0]
        names = [*map(str, names), *[""] * len(self.cells)]
        found = [
            (names[i] or f"column{i}", cell)
            for i, cell in enumerate(self.cells)
            if names[i] or holds[i]
        ]
        folded = [column.lower() for column, _ in found]
        if repeated := [column for column, _ in found if folded.count(column.lower()) > 1]:
            raise InputError(
                f"{self.path}: more than one column is named {repeated[0]!r}. Rename one, or set "
                "the option names."
            )
        return first, dict(found)

    def _require_names(self, row: list[str], at_top: bool) -> None:
        numbers = [cell for cell in row if re.match(NUMBER_PATTERN, cell.replace(",", "."))]
        only_years = all(re.fullmatch(r"(19|20)\d\d", cell) for cell in numbers)
        if numbers and not (only_years and len(numbers) < len(row) and at_top):
            raise InputError(
                f"{self.path}: the header seems to be {listed(row)}, which looks like data. Set "
                "the source's options: header (true or false), skip for lines above the header, "
                "or delim if the separator is wrong."
            )

    def _require_whole_rows(self) -> None:
        last = list(self.columns.values())[-1]
        query = (
            f"SELECT rowid, * FROM {self.table} WHERE rowid >= {self.first_row} AND {last} IS NULL "
            f"AND ({self.filled}) LIMIT 1"
        )
        if self.options.get("null_padding"):
            return
        for rowid, *row in self.connection.execute(query).fetchall():
            cells = [cell for cell in row if cell is not None]
            raise InputError(
                f"{self.path}: data row {rowid - self.first_row + 1:,}, "
                f"{self.delim.join(cells)[:80]!r}, has {len(cells)} of the {len(self.columns)} "
                "columns. Remove it if it is a footer, or set options: {null_padding: true} to "
                "fill short rows with NULL."
            )


def _header_row(rows: Mapping[int, list[str]]) -> int:
    """The first row that is about as wide as the table. Titles above it fill fewer cells."""
    widths = {at: sum(map(bool, row)) for at, row in rows.items()}
    widest = max(widths.values())
    for at, row in rows.items():
        unnamed_index = not row[0] and widths[at] == widest - 1
        if widths[at] == widest or unnamed_index or widths[at] > max(2, widest / 2):
            return at
    return min(rows)
