"""The type of each text column of a file, decided from every row.

A column of numbers is a measure, however they are written, unless it is kept or looks like a code.
Any other column changes type only where nothing is lost.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from ducknorm.errors import InputError, counted, raise_all, suggest
from ducknorm.transforms.names import Names
from ducknorm.transforms.recipe import NUMERIC
from ducknorm.transforms.sql.quoting import name, number, text
from ducknorm.warehouse import date_text, number_text
from ducknorm.warehouse.catalog import column_types, kind_of
from ducknorm.warehouse.connection import Warehouse
from ducknorm.warehouse.source_spec import SourceSpec

TYPE_OPTIONS = ("decimal_separator", "thousands", "nullstr", "types", "dateformat")
_ISO_SHAPES = {
    "DATE": r"\d{4}-\d\d-\d\d",
    "TIMESTAMP": date_text.ISO_MOMENT,
    "TIMESTAMPTZ": rf"{date_text.ISO_MOMENT}(Z|\+00(:?00)?)",
}
_SHAPES = {
    ".": number_text.pattern("."),
    ",": number_text.pattern(","),
    "either": f"{number_text.pattern('.')}|{number_text.pattern(',')}",
    "code": number_text.CODE,
    "zero": r"0([.,]0*)?",
    "percent": r".*%.*",
    "has .": r".*[.eEfF].*",
    "has ,": r".*[,eEfF].*",
    "boolean": "(?i:true|false)",
    "year": date_text.SHAPE,
    **_ISO_SHAPES,
}


@dataclass(frozen=True)
class _Cells:
    """What a column's cells look like, apart from the missing ones."""

    total: int
    having: dict[str, int]
    """How many have each of `_SHAPES`."""
    units: list[str]

    def all(self, shape: str) -> bool:
        return self.having[shape] == self.total

    @property
    def marks(self) -> list[str]:
        """The decimal marks with which every cell is a number."""
        return [mark for mark in ".," if self.all(mark)]


class TextTypes:
    """Casts the text columns of `relation`. `label` names it in messages."""

    def __init__(
        self,
        warehouse: Warehouse,
        spec: SourceSpec,
        relation: str,
        label: str,
        semicolons: bool = False,
    ) -> None:
        self.warehouse, self.spec, self.relation = warehouse, spec, relation
        self.label, self.semicolons = label, semicolons
        self.nulls = declared_nulls(spec)
        implied = {",": ".", ".": ","}.get(str(spec.options.get("thousands")))
        self.mark = spec.options.get("decimal_separator") or implied
        if self.mark not in (None, ".", ","):
            raise InputError(
                f"source.options: decimal_separator {self.mark!r} is not valid. "
                f"{suggest(self.mark, '.,')}"
            )

    def typed(self, texts: Sequence[str], strings: Sequence[str] = ()) -> str:
        """Return the relation with `texts`, and the columns under `types`, cast.

        `strings` are known to be no numbers, so they change only if they hold dates.
        """
        types = column_types(self.warehouse.connection, self.relation)
        declared = self._declared_types(Names(types))
        cells = {column: self._survey(column) for column in texts if column not in declared}
        measures = [column for column in cells if self._is_measure(column, cells[column])]
        proven = {cells[column].marks[0] for column in measures if len(cells[column].marks) == 1}
        casts = {
            column: self._without_nulls(name(column))
            for column, kind in types.items()
            if kind_of(kind) in NUMERIC
        }
        casts |= {each: self._dates(each, self._survey(each)) or name(each) for each in strings}
        casts |= {column: self._as_declared(column, kind) for column, kind in declared.items()}
        problems = []
        for column, own in cells.items():
            try:
                is_measure = column in measures
                casts[column] = (
                    self._measure(column, own, proven) if is_measure else self._other(column, own)
                )
            except InputError as error:
                problems.append(f"{self.label}: column {column!r} {error}")
        raise_all(problems)
        columns = ", ".join(f"{casts.get(each, name(each))} AS {name(each)}" for each in types)
        return f"(SELECT {columns} FROM {self.relation})"

    def _declared_types(self, columns: Names) -> dict[str, str]:
        given = self.spec.options.get("types", {})
        if not isinstance(given, dict):
            raise InputError("source.options: write types as {column: TYPE}, as in {zip: VARCHAR}.")
        declared = {
            columns.one(str(column), "source.options.types") or "": str(kind)
            for column, kind in given.items()
        }
        raise_all(columns.problems)
        return declared

    def _text(self, column: str) -> str:
        """Return SQL for the cell as written, or NULL if it is empty or under `nullstr`."""
        cell = f"{name(column)}::VARCHAR"
        if not self.nulls:
            return f"nullif({cell}, '')"
        marks = ", ".join(map(text, self.nulls))
        return f"(CASE WHEN lower(trim({cell})) NOT IN ({marks}) THEN nullif({cell}, '') END)"

    def _value(self, column: str) -> str:
        return _present(self._text(column))

    def _without_nulls(self, value: str) -> str:
        """Apply the numbers under `nullstr` by value, so that -200 covers -200.0."""
        marks = [mark.replace(",", ".") for mark in self.nulls]
        codes = ", ".join(number(code) for code in map(_as_float, marks) if code is not None)
        return f"(CASE WHEN {value} NOT IN ({codes}) THEN {value} END)" if codes else value

    def _survey(self, column: str) -> _Cells:
        """Count the shapes. Digits are folded first, which leaves few cells to match."""
        folded = f"translate({self._text(column)}, '23456789', '11111111')"
        shapes = f"SELECT {folded} AS cell, count(*) AS n FROM {self.relation} GROUP BY 1"
        matches = ", ".join(
            f"coalesce(sum(n) FILTER (regexp_full_match(v, {text(shape)})), 0)"
            for shape in _SHAPES.values()
        )
        unit = f"regexp_extract(v, {text(number_text.UNIT)})"
        total, units, *counts = self.warehouse.connection.execute(
            f"SELECT sum(n), list(DISTINCT {unit}), {matches} "
            f"FROM (SELECT {_present('cell')} AS v, n FROM ({shapes})) WHERE v NOT NULL"
        ).fetchall()[0]
        having = dict(zip(_SHAPES, counts, strict=True))
        return _Cells(total or 0, having, sorted(filter(None, units or [])))

    def _is_measure(self, column: str, cells: _Cells) -> bool:
        if not any(self.mark in (None, mark) for mark in cells.marks):
            return False
        is_plain = cells.total > 0 and not cells.having["code"]
        return self.spec.measures(column) or (is_plain and not self.spec.keeps(column))

    def _measure(self, column: str, cells: _Cells, proven: set[str]) -> str:
        bare = cells.total - cells.having["percent"] - cells.having["zero"]
        if len(cells.units) > 1 or (cells.units == ["%"] and bare):
            raise InputError(
                f"mixes units: {' and '.join([*cells.units, 'none'][:2])}. Convert it to one, or "
                "list the column under keep to leave it as text."
            )
        mark = self.mark or self._decimal_mark(column, cells, proven)
        plain = number_text.plain_sql(self._value(column), mark)
        if cells.having[f"has {mark}"] or not cells.total:
            return self._without_nulls(f"CAST({plain} AS DOUBLE)")
        for kind in ("BIGINT", "HUGEINT"):
            if self._holds(column, f"TRY_CAST({plain} AS {kind}) NOT NULL"):
                return self._without_nulls(f"CAST({plain} AS {kind})")
        return self._text(column)

    def _decimal_mark(self, column: str, cells: _Cells, proven: set[str]) -> str:
        """Where 1,234 reads two ways, the file's other measures may settle it."""
        if len(cells.marks) == 1:
            return cells.marks[0]
        if proven == {"."} or (proven == {","} and self.semicolons):
            return next(iter(proven))
        doubtful = "[,.]" if self.semicolons or "," in proven else ","
        example = self._example(column, f"regexp_matches({self._value(column)}, '{doubtful}')")
        if example is None:
            return "."
        raise InputError(
            f"is ambiguous: {example!r} could be a decimal or a number of thousands. Set the "
            'source\'s options: {decimal_separator: ","} or {decimal_separator: "."}.'
        )

    def _other(self, column: str, cells: _Cells) -> str:
        """Return SQL for a column that is no measure: typed if nothing is lost, else as written."""
        value, as_written = self._value(column), self._text(column)
        if not cells.total:  # NA alone may be Namibia
            has_text = self.warehouse.value(f"SELECT count({as_written}) FROM {self.relation}")
            return as_written if has_text else "CAST(NULL AS DOUBLE)"
        if cells.all(".") and (exact := self._exact_number(column)):
            return exact
        if cells.all("boolean"):
            return f"CAST({value} AS BOOLEAN)"
        if dates := self._dates(column, cells):
            return dates
        is_code = cells.having["code"] and not self.spec.measures(column)
        is_spoiled = cells.having["either"] > cells.total / 2 and not (is_code and cells.marks)
        if is_spoiled and not self.spec.keeps(column):
            raise InputError(self._not_numbers(column, cells))
        return as_written

    def _dates(self, column: str, cells: _Cells) -> str | None:
        """Return SQL for the column as dates or times, if it holds them beyond doubt."""
        if not cells.total:
            return None
        value = self._value(column)
        for kind in _ISO_SHAPES:
            if cells.all(kind) and self._holds(column, f"TRY_CAST({value} AS {kind}) NOT NULL"):
                return f"CAST({value} AS {kind})"
        given = self.spec.options.get("dateformat")
        if given and (
            dates := date_text.cast_sql(self.warehouse, self.relation, value, str(given))
        ):
            return dates
        if cells.all("year"):
            return date_text.cast_sql(self.warehouse, self.relation, value, None)
        return None

    def _exact_number(self, column: str) -> str | None:
        """Return SQL for the column as numbers, if DuckDB writes each back as the file has it."""
        value = self._value(column)
        for kind in ("BIGINT", "HUGEINT", "DOUBLE"):
            cast = self._without_nulls(f"TRY_CAST({value} AS {kind})")
            spellings = f"{value}, {value} || '.0'" if kind == "DOUBLE" else value
            if self._holds(column, f"TRY_CAST({value} AS {kind})::VARCHAR IN ({spellings})"):
                distinct = (
                    f"count(DISTINCT {cast}) = count(DISTINCT {value}) FILTER ({cast} NOT NULL)"
                )
                if kind != "DOUBLE" or self.warehouse.value(
                    f"SELECT {distinct} FROM {self.relation}"
                ):
                    return cast
        return None

    def _as_declared(self, column: str, kind: str) -> str:
        checked = str(self.warehouse.connection.sqltype(kind))
        if kind_of(checked) == "text":
            return f"CAST({self._text(column)} AS {checked})"
        value = self._value(column)
        if kind_of(checked) not in NUMERIC:
            return f"CAST({value} AS {checked})"
        mark = self.mark or "."
        is_number = f"regexp_full_match({value}, {text(_SHAPES[mark])})"
        if example := self._example(column, f"NOT {is_number}"):
            raise InputError(
                f"{self.label}: column {column!r} has {example!r}, which is no {checked}. In the "
                "source's options, set decimal_separator or nullstr, or change types."
            )
        return self._without_nulls(f"CAST({number_text.plain_sql(value, mark)} AS {checked})")

    def _holds(self, column: str, condition: str) -> bool:
        return self._example(column, f"({condition}) IS NOT TRUE") is None

    def _example(self, column: str, condition: str) -> str | None:
        value = self._value(column)
        return self.warehouse.value(
            f"SELECT {value} FROM {self.relation} WHERE {value} NOT NULL AND {condition} LIMIT 1"
        )

    def _not_numbers(self, column: str, cells: _Cells) -> str:
        mark = self.mark or max(".,", key=cells.having.__getitem__)
        is_number = f"regexp_full_match({self._value(column)}, {text(_SHAPES[mark])})"
        example = self._example(column, f"NOT {is_number}")
        if cells.all("either"):
            return (
                f"has {counted(cells.total - cells.having[mark], 'value')} such as {example!r}, "
                f"whose decimal separator is not {mark!r}. Save every file with the same one, and "
                "set decimal_separator to that or leave it out."
            )
        return (
            f"looks numeric, but has {counted(cells.total - cells.having[mark], 'value')} such as "
            f"{example!r} that cannot be read as a number. Mend the file; or set options: "
            f"{{nullstr: [{example!r}]}} if that marks a missing value; or list the column under "
            "keep if it is text."
        )


def declared_nulls(spec: SourceSpec) -> list[str]:
    """Return the cells that the option `nullstr` names, in lower case."""
    marks = spec.options.get("nullstr", [])
    return [str(mark).strip().lower() for mark in (marks if isinstance(marks, list) else [marks])]


def _present(cell: str) -> str:
    """Return SQL for a trimmed cell, with NA and its like as NULL."""
    marks = ", ".join(map(text, number_text.MISSING))
    return f"(CASE WHEN lower(trim({cell})) NOT IN ({marks}) THEN trim({cell}) END)"


def _as_float(mark: str) -> float | None:
    try:
        return float(mark)
    except ValueError:
        return None
