"""Recognizes rows of a CSV file that are not data: units below the header, and totals."""

import math
import re
from collections.abc import Collection, Sequence

from ducknorm.transforms.sql.quoting import text
from ducknorm.warehouse.csv_cells import Cells
from ducknorm.warehouse.number_text import MISSING, is_number, plain_sql

_TOTAL = re.compile(r"((grand|sub)[ -]?)?(totals?|totale|totaal|sum|summe|gesamt|suma):?", re.I)
_SUMMED_COLUMNS = 12  # each costs a pass
_ROUNDING = 1e-3  # a total is often summed before its terms are rounded
_FEWEST_TERMS = 4  # with fewer, as in 1, 2, 3, a sum is too often chance


def is_units_row(rows: Sequence[list[str]], nulls: Collection[str]) -> bool:
    """Tell whether the first row has words, and no number, above the columns of numbers."""
    if len(rows) < 2 or any(map(is_number, rows[0])):
        return False
    absent = {*MISSING, *nulls}
    above_numbers = []
    for i, cell in enumerate(rows[0]):
        below = [row[i] for row in rows[1:] if i < len(row) and row[i].lower() not in absent]
        if below and all(map(is_number, below)):
            above_numbers.append(cell)
    units = [
        cell
        for cell in above_numbers
        if cell.lower() not in absent and re.search(r"[^\W\d]|[%°$€£\[(]", cell)
    ]
    return bool(units) and len(units) >= len(above_numbers) / 3


def are_alike(row: list[str], other: list[str]) -> bool:
    """Tell whether a row has numbers, and has them wherever the other row has, or marks a gap."""
    if len(row) != len(other) or not any(map(is_number, row)):
        return False
    pairs = zip(row, other, strict=True)
    return all(
        is_number(cell) or cell.lower() in MISSING for cell, number in pairs if is_number(number)
    )


def is_total_row(cells: Cells, row: list[str], above: str) -> bool:
    """Tell whether a row is labelled as a total, or holds the sums of the rows that are `above`."""
    by_name = dict(zip(cells.names, row, strict=False))
    numbers = [name for name, cell in by_name.items() if is_number(cell)][:_SUMMED_COLUMNS]
    if not numbers:
        return False
    for name, cell in by_name.items():
        query = f"SELECT 1 FROM {cells.table} WHERE {above} AND trim({name}) = ? LIMIT 1"
        if _TOTAL.fullmatch(cell) and not cells.warehouse.value(query, cell):
            return True
    sums = sum(_is_sum(cells, name, by_name[name], above) for name in numbers)
    return sums >= len(numbers) / 2


def _is_sum(cells: Cells, column: str, cell: str, above: str) -> bool:
    for mark in ".," if "," in cell or cells.delim != "," else ".":
        term, total = (
            f"TRY_CAST({plain_sql(each, mark)} AS DOUBLE)" for each in (column, text(cell))
        )
        terms = f"SELECT {term} AS x FROM {cells.table} WHERE {above}"
        # Most last rows are ruled out by an early term that is as large.
        if cells.warehouse.value(f"FROM ({terms}) WHERE abs(x) >= abs({total}) LIMIT 1") is None:
            query = f"SELECT count(x), sum(x), {total} FROM ({terms})"
            count, summed, last = cells.warehouse.connection.execute(query).fetchall()[0]
            if count >= _FEWEST_TERMS and last and math.isclose(summed, last, rel_tol=_ROUNDING):
                return True
    return False
