"""The type of each text column of a file, decided from every row."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ducknorm.errors import InputError, counted, raise_all, suggest
from ducknorm.transforms.names import Names
from ducknorm.transforms.sql.quoting import name, text
from ducknorm.warehouse.catalog import column_types, kind_of
from ducknorm.warehouse.connection import Warehouse

TYPE_OPTIONS = ("decimal_separator", "thousands", "nullstr", "types", "dateformat")
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "<na>")


def _number(mark: str, grouping: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{grouping}' \x{{a0}}\x{{202f}}]\d{{3}})+)"
    return rf"[+-]?(({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?|(?i:inf(inity)?))"


_SHAPES = {
    "whole": r"[+-]?\d+",
    "code": r"0\d+",
    ".": _number(".", ","),
    ",": _number(",", "."),
    "boolean": "(?i:true|false)",
    "date": r"\d{4}-\d\d-\d\d",
    "moment": r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?",
    "numeric": r"[-+−(]?[$€£¥]? ?[-+]?[\d.,' ]*\d[\d.,]* ?[%$€£¥)-]?",
}


class TextTypes:
    def __init__(
        self,
        warehouse: Warehouse,
        relation: str,
        label: str,
        options: Mapping[str, Any],
        semicolons: bool,
    ) -> None:
        self.warehouse, self.relation, self.label = warehouse, relation, label
        self.options, self.semicolons = options, semicolons
        marks = options.get("nullstr", [])
        marks = marks if isinstance(marks, list) else [marks]
        self.declared_missing = [str(mark).lower() for mark in marks]
        implied = {",": ".", ".": ","}.get(options.get("thousands", ""))
        self.mark = options.get("decimal_separator") or implied
        if self.mark not in (None, ".", ","):
            raise InputError(
                f"source.options: decimal_separator {self.mark!r} is not valid. "
                f"{suggest(self.mark, '.,')}"
            )

    def typed(self, only: Sequence[str] | None, as_text: Callable[[str, str], bool]) -> str:
        """The relation with its text columns, or `only` some, cast to what they hold."""
        columns = Names(column_types(self.warehouse.connection, self.relation))
        declared = {
            columns.one(str(column), "source.options.types"): kind
            for column, kind in self.options.get("types", {}).items()
        }
        raise_all(columns.problems)
        counts = {column: self._count(column) for column in (only or columns.names)}
        proven = {
            mark for count in counts.values() for mark in ".," if self._readings(count) == [mark]
        }
        casts, problems = [], []
        for column, count in counts.items():
            try:
                if column in declared:
                    cast = self._declared(column, declared[column])
                else:
                    cast = self._cast(column, count, proven)
            except InputError as error:
                problems += [] if as_text(column, str(error)) else [str(error)]
                cast = self._text(column)
            casts.append(f"{cast} AS {name(column)}")
        raise_all(problems)
        return f"(SELECT * REPLACE ({', '.join(casts)}) FROM {self.relation})"

    def _value(self, column: str) -> str:
        """SQL for the cell with NA and its like as NULL. Not for text, where NA may be Namibia."""
        marks = ", ".join(map(text, (*_MISSING, *self.declared_missing)))
        trimmed = f"trim({name(column)})"
        return f"(CASE WHEN lower({trimmed}) NOT IN ({marks}) THEN {trimmed} END)"

    def _text(self, column: str) -> str:
        marks = ", ".join(map(text, ("", *self.declared_missing)))
        return f"(CASE WHEN lower({name(column)}) NOT IN ({marks}) THEN {name(column)} END)"

    def _count(self, column: str) -> dict[str, int]:
        """How many values have each shape. Digits are folded first, which leaves few to match."""
        folded = f"translate({name(column)}, '23456789', '11111111')"
        kept = (
            f"CASE WHEN {name(column)} IN ({', '.join(map(text, self.declared_missing or ['']))}) "
            f"THEN '' ELSE {folded} END"
        )
        shapes = (
            f"(SELECT {kept} AS {name(column)}, count(*) AS __n FROM {self.relation} GROUP BY 1)"
        )
        matches = [
            f"sum(n) FILTER (regexp_full_match(v, {text(shape)}))" for shape in _SHAPES.values()
        ]
        query = (
            f"SELECT sum(n), max(length(v)), {', '.join(matches)} FROM (SELECT "
            f"{self._value(column)} AS v, __n AS n FROM {shapes}) WHERE v IS NOT NULL"
        )
        row = self.warehouse.connection.execute(query).fetchall()[0]
        return dict(zip(("all", "longest", *_SHAPES), (value or 0 for value in row), strict=True))

    @staticmethod
    def _readings(count: Mapping[str, int]) -> list[str]:
        return [mark for mark in ".," if count[mark] == count["all"]]

    def _cast(self, column: str, count: Mapping[str, int], proven: set[str]) -> str:
        value, total = self._value(column), count["all"]
        if not total:
            return f"CAST({value} AS DOUBLE)"
        if count["whole"] == total:
            if count["code"] or count["longest"] > 38:
                return value
            fits = count["longest"] < 19 or self._all_cast(value, "TRY_CAST({} AS BIGINT)")
            return f"CAST({value} AS {'BIGINT' if fits else 'HUGEINT'})"
        for shape, kind in (("boolean", "BOOLEAN"), ("date", "DATE"), ("moment", "TIMESTAMP")):
            if count[shape] == total and self._all_cast(value, f"TRY_CAST({{}} AS {kind})"):
                return f"CAST({value} AS {kind})"
        if readings := [mark for mark in self._readings(count) if self.mark in (None, mark)]:
            return f"CAST({self._plain(value, self._decide(column, readings, proven))} AS DOUBLE)"
        form = self.options.get("dateformat")
        if form and self._all_cast(value, f"try_strptime({{}}, {text(form)})"):
            return f"strptime({value}, {text(form)})"
        looks_numeric = max(count["."], count[","], count["numeric"]) > total / 2
        if looks_numeric and not self._is_dotted_date(value):
            raise InputError(self._not_numbers(column, count))
        return self._text(column)

    def _declared(self, column: str, kind: str) -> str:
        checked = str(self.warehouse.connection.sqltype(kind))
        if kind_of(checked) == "text":
            return f"CAST({self._text(column)} AS {checked})"
        value = self._value(column)
        if kind_of(checked) in ("number", "integer"):
            value = self._plain(value, self.mark or ".")
        return f"CAST({value} AS {checked})"

    def _decide(self, column: str, readings: list[str], proven: set[str]) -> str:
        """The column's decimal mark. Where 1,234 reads two ways, other columns may settle it."""
        if len(readings) == 1 or (len(proven) == 1 and (self.semicolons or proven == {"."})):
            return readings[0] if len(readings) == 1 else next(iter(proven))
        example = self._example(column, f"contains({self._value(column)}, ',')")
        if example is None and not self.semicolons:
            return "."
        example = example or self._example(column, f"contains({self._value(column)}, '.')")
        if example is None:
            return "."
        raise InputError(
            f"{self.label}: in column {column!r}, {example!r} could be a decimal or a number of "
            'thousands. Set the source\'s options: {decimal_separator: ","} or {decimal_separator: '
            '"."}.'
        )

    @staticmethod
    def _plain(value: str, mark: str) -> str:
        """SQL for the number without thousands separators, and with a decimal point."""
        dropped = ("," if mark == "." else ".") + "' \xa0\u202f"
        return f"translate({value}, {text(mark + dropped)}, '.')"

    def _all_cast(self, value: str, attempt: str) -> bool:
        cast = attempt.replace("{}", value, 1)
        return self.warehouse.value(f"SELECT count({cast}) = count({value}) FROM {self.relation}")

    def _is_dotted_date(self, value: str) -> bool:
        return self.warehouse.value(
            rf"SELECT bool_and(regexp_full_match({value}, '\d+\.\d+\.[\d.]+')) FROM {self.relation}"
        )

    def _example(self, column: str, condition: str) -> str | None:
        return self.warehouse.value(
            f"SELECT {self._value(column)} FROM {self.relation} WHERE {condition} LIMIT 1"
        )

    def _not_numbers(self, column: str, count: Mapping[str, int]) -> str:
        mark = self.mark or max(".,", key=count.__getitem__)
        example = self._example(
            column, f"NOT regexp_full_match({self._value(column)}, {text(_SHAPES[mark])})"
        )
        return (
            f"{self.label}: column {column!r} looks numeric, but has "
            f"{counted(count['all'] - count[mark], 'value')} such as {example!r} that cannot be "
            "read as a number. Mend the file; or, in the source's options, set nullstr if that "
            "marks a missing value; or list the column under keep if it is text."
        )
