"""Splits a CSV file into a table of text cells, with no line dropped and no cell converted."""

import io
import re
import shutil
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from ducknorm.transforms.sql.quoting import file_literal, options_sql, text
from ducknorm.warehouse.connection import Warehouse
from ducknorm.warehouse.number_text import is_number

DIALECT = ("delim", "quote", "escape", "encoding", "comment", "skip", "compression", "new_line")
WHITESPACE = "whitespace"
"""The `delim` of columns that are lined up with runs of spaces."""
SEARCHED_ROWS = 100
_WORD = r'"(?:[^"]|"")*"|\S+'
_AS_TEXT = {
    "header": False,
    "auto_detect": False,
    "hive_partitioning": False,
    "null_padding": True,
    "parallel": False,
    "nullstr": "\x01",
}
_UNSPLIT = {
    "delim": "\x02",
    "quote": "",
    "escape": "",
    "strict_mode": False,
    "columns": {"line": "VARCHAR"},
}

Rows = dict[int, list[str]]
"""Trimmed cells by `rowid`. A short line has fewer."""


@dataclass(frozen=True)
class Cells:
    """A table in which an empty cell is '', and a cell that a short line lacks is NULL."""

    warehouse: Warehouse
    table: str
    names: list[str]
    delim: str

    @property
    def filled(self) -> str:
        """SQL for whether a row is not blank."""
        return "(" + " OR ".join(f"trim({cell}) <> ''" for cell in self.names) + ")"

    def rows(self, where: str = "true", limit: int = SEARCHED_ROWS, last: bool = False) -> Rows:
        """Return the first or `last` rows that are not blank."""
        order = "ORDER BY rowid DESC" if last else ""
        found = self.warehouse.connection.execute(
            f"SELECT rowid, * FROM {self.table} WHERE {where} AND {self.filled} {order} "
            f"LIMIT {limit}"
        ).fetchall()
        return {at: [cell.strip() for cell in row if cell is not None] for at, *row in found}


def load(warehouse: Warehouse, path: Path, options: Mapping[str, Any], table: str) -> Cells:
    """Read the file into `table`."""
    dialect = {"quote": '"', "skip": 0, "comment": ""}
    dialect |= {key: options[key] for key in DIALECT if key in options}
    dialect = {"escape": dialect["quote"], **dialect, **_AS_TEXT}
    lines = _reader(path, dialect | _UNSPLIT)
    start = warehouse.value(
        f"SELECT string_agg(line, chr(10)) FROM (FROM {lines} LIMIT {2 * SEARCHED_ROWS})"
    )
    delim, width = _separator(start or "", dialect)
    if delim == WHITESPACE:
        return _load_words(warehouse, lines, table)
    names = [f"c{i}" for i in range(width)]
    dialect |= {"delim": delim, "columns": dict.fromkeys(names, "VARCHAR")}
    try:
        warehouse.connection.execute(
            f"CREATE OR REPLACE TABLE {table} AS FROM {_reader(path, dialect)}"
        )
    except duckdb.InvalidInputException as error:
        # This is how DuckDB meets mixed line ends. Its lenient mode would drop cells silently.
        if "invalid state" not in str(error):
            raise
        copy = _with_plain_line_ends(path, dialect, warehouse.scratch / "lines.csv")
        dialect |= {"encoding": "utf-8", "compression": "none", "new_line": "\\n"}
        warehouse.connection.execute(
            f"CREATE OR REPLACE TABLE {table} AS FROM {_reader(copy, dialect)}"
        )
    cells = Cells(warehouse, table, names, delim)
    _require_every_line(cells, lines)
    return cells


def _require_every_line(cells: Cells, lines: str) -> None:
    """Raise if lines were lost. When it pads rows, DuckDB drops all after an unclosed quote."""
    value = cells.warehouse.value
    rows = value(f"SELECT count(*) FROM {cells.table}")
    surplus = value(f"SELECT count(*) FROM {lines} WHERE trim(line) <> ''") - rows
    breaks = rf"len(regexp_extract_all(concat({', '.join(cells.names)}), '\r\n?|\n'))"
    if surplus > 0 and surplus > (value(f"SELECT sum({breaks}) FROM {cells.table}") or 0):
        raise duckdb.InvalidInputException(f"the lines after row {rows:,} cannot be read")


def _reader(path: Path, options: Mapping[str, Any]) -> str:
    return f"read_csv({file_literal(path)}{options_sql(options)})"


def _separator(start: str, dialect: Mapping[str, Any]) -> tuple[str, int]:
    """Return the separator that cuts most lines into equally many cells, and the most in a line.

    DuckDB's sniffer takes a file with a title and a blank line for a single column.
    """
    quote = re.escape(dialect["quote"] or "\x01")
    lines = re.sub(f"{quote}[^{quote}]*{quote}", "x", start).split("\n")
    given = str(dialect.get("delim", "")).replace("\\t", "\t")
    cuts = {
        mark: Counter(line.count(mark) for line in lines if mark in line)
        for mark in ([given] if given else "\t;|,")
    }
    best = max(cuts, key=lambda mark: max(cuts[mark].values(), default=0))
    words = [line.split() for line in lines if line.strip()]
    is_table = bool(words) and len(words[0]) > 1 and len({len(row) for row in words[1:]}) == 1
    if given == " ":  # single spaces can hold empty cells, so only padding makes runs of them
        is_aligned = is_table and set(cuts[best]) != {len(words[-1]) - 1}
    else:
        is_aligned = not given and not cuts[best] and is_table and any(map(is_number, words[-1]))
    if given == WHITESPACE or is_aligned:
        return WHITESPACE, 0
    return best if cuts[best] or given else ",", max(cuts[best], default=0) + 1


def _load_words(warehouse: Warehouse, lines: str, table: str) -> Cells:
    unquoted = """if(word LIKE '"%"', replace(word[2:-2], '""', '"'), word)"""
    split = f"SELECT [{unquoted} FOR word IN regexp_extract_all(line, {text(_WORD)})] AS words"
    width = warehouse.value(f"SELECT max(len(words)) FROM ({split} FROM {lines})") or 1
    names = [f"c{i}" for i in range(width)]
    cells = ", ".join(f"words[{i + 1}] AS {cell}" for i, cell in enumerate(names))
    warehouse.connection.execute(
        f"CREATE OR REPLACE TABLE {table} AS SELECT {cells} FROM ({split} FROM {lines})"
    )
    return Cells(warehouse, table, names, WHITESPACE)


def _with_plain_line_ends(path: Path, dialect: Mapping[str, Any], copy: Path) -> Path:
    named = dialect.get("compression", "auto")
    compression = {"auto": "detect", "none": None}.get(named, named)
    with (
        io.TextIOWrapper(
            pa.input_stream(path, compression), dialect.get("encoding", "utf-8")
        ) as old,
        copy.open("w", encoding="utf-8", newline="") as new,
    ):
        shutil.copyfileobj(old, new)
    return copy
