"""Reads CSV files: finds each one's header and its rows of data, and types them together."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ducknorm.errors import InputError, listed, suggest
from ducknorm.transforms.sql.quoting import name, text
from ducknorm.warehouse import csv_cells, files
from ducknorm.warehouse.connection import Warehouse, blaming
from ducknorm.warehouse.csv_cells import DIALECT, WHITESPACE, Cells, Rows
from ducknorm.warehouse.csv_margins import are_alike, is_total_row, is_units_row
from ducknorm.warehouse.number_text import is_number
from ducknorm.warehouse.source_spec import SourceSpec
from ducknorm.warehouse.text_types import TYPE_OPTIONS, TextTypes, declared_nulls

_COUNTS = ("skip", "skip_after_header")
_SHAPE = ("header", "footer", "names", "row_names", "null_padding", "union_by_name", "filename")
_ALIASES = {"sep": "delim", "delimiter": "delim", "decimal": "decimal_separator"}
_REMEDY = (
    "If it is not UTF-8, save it as UTF-8 (in Excel, CSV UTF-8), or set the source's option "
    "encoding to utf-16 or latin-1; latin-1 has no € or curly quotes. Otherwise look for an "
    "unclosed quote, or set delim for the separator, or skip for lines above the header."
)


def read(warehouse: Warehouse, spec: SourceSpec, paths: Sequence[Path]) -> tuple[str, list[str]]:
    """Return SQL for the files' rows, and the column, if any, that holds their row names."""
    spec = _with_checked_options(spec)
    tables = []
    for i, path in enumerate(paths):
        with blaming(str(path), _REMEDY):
            cells = csv_cells.load(
                warehouse, path, spec.options, warehouse.scratch_table(f"text_{i}")
            )
        tables.append(_Table(path, cells, spec))
    if not spec.options.get("union_by_name"):
        files.require_same_columns({table.path: list(table.columns) for table in tables})
    spellings: dict[str, str] = {}
    for table in tables:
        spellings = {column.lower(): column for column in table.columns} | spellings
    label = paths[0].name if len(paths) == 1 else f"{len(paths):,} files from {paths[0].name} on"
    relation = f"({' UNION ALL BY NAME '.join(table.select() for table in tables)})"
    semicolons = any(table.cells.delim == ";" for table in tables)
    indexes = list(tables[0].columns)[:1] if tables[0].has_row_names else []
    spec = replace(spec, kept=(*spec.kept, *indexes))
    types = TextTypes(warehouse, spec, relation, label, semicolons)
    return types.typed(list(spellings.values())), indexes


def _with_checked_options(spec: SourceSpec) -> SourceSpec:
    options = {_ALIASES.get(key, key): value for key, value in spec.options.items()}
    known = dict.fromkeys((*DIALECT, *_COUNTS, *_SHAPE, *TYPE_OPTIONS))
    for key, value in options.items():
        if key not in known:
            raise InputError(
                f"source.options: {key!r} is not an option for CSV. {suggest(key, known)}"
            )
        if key in _COUNTS and not str(value).isdecimal():
            raise InputError(
                f"source.options: {key} is a number of rows, such as 1, not {value!r}."
            )
    if options.get("filename") is True:
        options["filename"] = "filename"
    return replace(spec, options=options)


class _Table:
    """The part of one file's cells that is data, and the names of its columns."""

    def __init__(self, path: Path, cells: Cells, spec: SourceSpec) -> None:
        self.path, self.cells, self.options = path, cells, spec.options
        rows = cells.rows()
        if not rows:
            raise InputError(f"{path} is empty. It needs a header and at least one row.")
        header: list[str] = []
        if self.options.get("header", not self.options.get("names")):
            at = self._header_row(rows)
            header = rows[at]
            rows = {below: row for below, row in rows.items() if below > at}
        data = list(rows)[int(self.options.get("skip_after_header", 0)) :]
        self.is_data = f"rowid >= {data[0]}" if data else "false"
        self.footer = footer = self._footer()
        self.is_data += f" AND rowid < {min(footer)}" if footer else ""
        body = [rows[at] for at in data if at not in footer]
        if header and not self.options.get("names") and self._lacks_first_name(header, body):
            header = ["", *header]
        self.columns = self._columns([*map(str, self.options.get("names") or header)], bool(header))
        self.has_row_names = bool(header) and not header[0] and "c0" in self.columns.values()
        if header and "skip_after_header" not in self.options:
            self._refuse_units(body, declared_nulls(spec))
        if data and (skipped := [row for at, row in rows.items() if at < data[0]]):
            self._refuse_skipped_data(skipped[-1], rows[data[0]])
        is_counted = str(self.options.get("footer")).isdecimal()
        if not is_counted and not footer:
            self._refuse_total()
        if is_counted and footer:
            self._refuse_data_as_footer(footer[min(footer)])
        if not self.options.get("null_padding"):
            self._refuse_short_rows()

    def select(self) -> str:
        columns = [f"{cell} AS {name(column)}" for column, cell in self.columns.items()]
        if file_column := self.options.get("filename"):
            columns.append(f"{text(str(self.path))} AS {name(file_column)}")
        rows = f"{self.cells.table} WHERE {self.is_data} AND {self.cells.filled}"
        return f"SELECT {', '.join(columns)} FROM {rows}"

    def _header_row(self, rows: Rows) -> int:
        at = min(rows) if "skip" in self.options else _first_wide_row(rows)
        numbers = [cell for cell in rows[at] if is_number(cell)]
        only_years = all(re.fullmatch(r"(19|20)\d\d", cell) for cell in numbers)
        names_years = only_years and len(numbers) < len(rows[at]) and at == min(rows)
        if numbers and not names_years and "header" not in self.options:
            raise InputError(
                f"{self.path}: the header seems to be {listed(rows[at])}, which looks like data. "
                "Set options: {header: true} if these are names, or {header: false} if the file "
                "has none. Or set skip for lines above the header, or delim for the separator, "
                f"such as {{delim: {WHITESPACE}}} for columns that are lined up."
            )
        return at

    def _footer(self) -> Rows:
        """Return the last rows: as many as `footer` says, or from the one that starts with it."""
        given = str(self.options.get("footer", 0))
        if given.isdecimal():
            return self.cells.rows(limit=int(given), last=True)
        last = self.cells.rows(self.is_data, last=True)
        starts = [at for at, row in last.items() if next(filter(None, row), "") == given]
        return {at: row for at, row in last.items() if starts and at >= max(starts)}

    def _lacks_first_name(self, header: list[str], body: list[list[str]]) -> bool:
        """Tell whether the rows start with a name that has no cell in the header, as R writes."""
        if "row_names" in self.options:
            return bool(self.options["row_names"]) and bool(header[0])
        is_short = {len(row) for row in body} == {len(header) + 1}
        if not is_short or not any(row[-1] for row in body):
            return False
        firsts = [row[0] for row in body]
        are_words = len(set(firsts)) == len(firsts) and not any(map(is_number, firsts))
        are_counted = firsts == [str(i + 1) for i in range(len(firsts))]
        if len(header) > 1 and (are_words or are_counted):
            return True
        raise InputError(
            f"{self.path}: the header has one cell fewer than the rows. Set options: "
            "{row_names: true} if each row starts with its name, or {row_names: false} if the "
            "last column lacks a name. Or set delim if the separator is wrong, or skip if the "
            "first line is a title."
        )

    def _columns(self, names: list[str], has_header: bool) -> dict[str, str]:
        """Return the cell that holds each column. One with no name and no value is left out."""
        cells = self.cells
        used = ", ".join(f"bool_or(trim({cell}) <> '')" for cell in cells.names)
        holds = cells.warehouse.value(f"SELECT [{used}] FROM {cells.table} WHERE {self.is_data}")
        keeps_all = not names and not has_header
        names = [*names, *[""] * len(cells.names)]
        found = [
            (names[i] or f"column{i}", cell)
            for i, cell in enumerate(cells.names)
            if names[i] or holds[i] or keeps_all
        ]
        folded = [column.lower() for column, _ in found]
        if repeated := [column for column, _ in found if folded.count(column.lower()) > 1]:
            raise InputError(
                f"{self.path}: more than one column is named {repeated[0]!r}. Rename one, or set "
                "options: {header: true, names: [...]} with a name for each column."
            )
        return dict(found)

    def _refuse_units(self, body: list[list[str]], nulls: list[str]) -> None:
        if is_units_row(body, nulls):
            raise InputError(
                f"{self.path}: the row below the header, {self._shown(body[0])}, looks like units. "
                "Set options: {skip_after_header: 1} to drop it, or 0 if it is data."
            )

    def _refuse_skipped_data(self, row: list[str], below: list[str]) -> None:
        if are_alike(row, below):
            raise InputError(
                f"{self.path}: skip_after_header would drop {self._shown(row)}, which looks like "
                "data. Lower that option, or delete the row."
            )

    def _refuse_data_as_footer(self, row: list[str]) -> None:
        for above in self.cells.rows(self.is_data, limit=1, last=True).values():
            if are_alike(row, above) and not is_total_row(self.cells, row, self.is_data):
                raise InputError(
                    f"{self.path}: footer would drop {self._shown(row)}, which looks like data. "
                    "Set footer to the footer's first cell, such as {footer: Total}, which drops "
                    "nothing from a file that has none."
                )

    def _refuse_total(self) -> None:
        for at, row in self.cells.rows(self.is_data, limit=1, last=True).items():
            if is_total_row(self.cells, row, f"{self.is_data} AND rowid < {at}"):
                raise InputError(
                    f"{self.path}: the last row, {self._shown(row)}, looks like a total of the "
                    "others. Set options: {footer: 1} to drop it, or 0 if it is data."
                )

    def _refuse_short_rows(self) -> None:
        cells = self.cells
        is_short = f"{self.is_data} AND {list(self.columns.values())[-1]} IS NULL"
        for at, row in cells.rows(is_short, limit=1).items():
            counts = f"count(*) FILTER (rowid <= {at}), count(*) FILTER (rowid >= {at})"
            number, rest = cells.warehouse.value(
                f"SELECT [{counts}] FROM {cells.table} WHERE {self.is_data} AND {cells.filled}"
            )
            remedy = "Mend it, or set options: {null_padding: true} to fill short rows with NULL."
            if number > 1 and len(cells.rows(is_short)) == rest:
                remedy = self._footer_remedy(at, rest) + " " + remedy.replace("Mend it, or", "Or")
            elif cells.delim == WHITESPACE:
                remedy = "Write NA in empty cells, and put quotes around those that hold spaces."
            raise InputError(
                f"{self.path}: data row {number:,}, {self._shown(row)}, has {len(row)} of the "
                f"{len(self.columns)} columns. {remedy}"
            )

    def _footer_remedy(self, start: int, notes: int) -> str:
        """Name the option that drops the notes from row `start` on, and a total above them."""
        above = self.cells.rows(f"{self.is_data} AND rowid < {start}", limit=1, last=True)
        ((at, row),) = above.items()
        has_total = is_total_row(self.cells, row, f"{self.is_data} AND rowid < {at}")
        rows = len(self.footer) + notes + has_total
        return f"Set options: {{footer: {rows}}} if it is a footer."

    def _shown(self, row: list[str]) -> str:
        delim = " " if self.cells.delim == WHITESPACE else self.cells.delim
        return repr(delim.join(row)[:80])


def _first_wide_row(rows: Rows) -> int:
    """Return the first row that is about as wide as the table. Titles fill fewer cells."""
    widths = {at: sum(map(bool, row)) for at, row in rows.items()}
    widest = max(widths.values())
    for at, row in rows.items():
        heads_numbers = any(map(is_number, rows.get(at + 1, []))) and len(row) == widths[at]
        lacks_one_name = widths[at] == widest - 1 and (not row[0] or heads_numbers)
        if widths[at] == widest or lacks_one_name or widths[at] > max(2, widest / 2):
            return at
    return min(rows)
