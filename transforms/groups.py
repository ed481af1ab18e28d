"""Group keys, in one text form for Python and SQL, whatever type a table library gives them."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from ducknorm.errors import InputError, listed
from ducknorm.transforms.kernels.jit import Ints
from ducknorm.transforms.sql import quoting

MAX_GROUPS = 100_000  # each group adds to the saved fit and to the exported SQL
MIN_GROUP_VALUES = 3  # lower gives more groups a fit of their own, from less evidence

Key = tuple[str | None, ...]


@dataclass(frozen=True)
class Grouping:
    columns: tuple[str, ...]
    forms: tuple[str, ...]
    """How each column's values become text: as a `number`, a `time`, or plain `text`."""
    keys: tuple[Key, ...]

    @classmethod
    def learn(cls, columns: Sequence[str], arrays: Sequence[pa.ChunkedArray]) -> Self:
        keys = set(_distinct(arrays, columns)[0])
        ordered = sorted(keys, key=lambda key: [(part is None, part) for part in key])
        return cls(tuple(columns), tuple(_form(array.type) for array in arrays), tuple(ordered))

    def __len__(self) -> int:
        return len(self.keys)

    def codes(self, arrays: Sequence[pa.ChunkedArray]) -> Ints:
        """Return each row's group, or -1 for an unseen one. NULL is a key like any other."""
        keys, rows = _distinct(arrays, None)
        return np.array([self._index.get(key, -1) for key in keys], np.int64)[rows]

    @cached_property
    def _index(self) -> dict[Key, int]:
        return {key: code for code, key in enumerate(self.keys)}

    def label(self, code: int) -> str:
        return ", ".join("NULL" if part is None else part for part in self.keys[code])

    def sql(self) -> str:
        """Return SQL for the row's group, from 1, or NULL. A cast to an ENUM is a hash look-up."""
        parts = []
        for column, form in zip(self.columns, self.forms, strict=True):
            text = _SQL_FORMS[form].format(x=quoting.name(column))
            parts.append(f"coalesce(length({text}) || ':' || {text}, '-')")
        encoded = (("-" if p is None else f"{len(p)}:{p}" for p in key) for key in self.keys)
        members = ", ".join(quoting.text("".join(key)) for key in encoded)
        return f"enum_code(TRY_CAST({' || '.join(parts)} AS ENUM({members})))::BIGINT + 1"


_SQL_FORMS = {
    "text": "CAST({x} AS VARCHAR)",
    "time": "strftime(make_timestamp(epoch_us({x})), '%Y-%m-%d %H:%M:%S.%f')",
    "number": (
        "(CASE WHEN isnan({x}) THEN NULL WHEN {x} = TRY_CAST({x} AS HUGEINT) "
        "THEN {x}::HUGEINT::VARCHAR ELSE {x}::DOUBLE::VARCHAR END)"
    ),
}


def _form(kind: pa.DataType) -> str:
    if pa.types.is_dictionary(kind):
        return _form(kind.value_type)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return "time"
    numeric = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    return "number" if numeric else "text"


def _text(value: Any) -> str | None:
    if isinstance(value, str) or value is None:
        return value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float | Decimal):  # pandas makes 1 into 1.0 beside a missing value
        whole = -1e38 < value < 1e38 and value == int(value)
        return None if value != value else str(int(value)) if whole else repr(float(value))
    if isinstance(value, dt.date):
        moment = value if isinstance(value, dt.datetime) else dt.datetime.combine(value, dt.time())
        moment = moment.astimezone(dt.UTC) if moment.tzinfo else moment
        return moment.strftime("%Y-%m-%d %H:%M:%S.%f")
    return str(value)


def _distinct(
    arrays: Sequence[pa.ChunkedArray], limited: Sequence[str] | None
) -> tuple[list[Key], Ints]:
    """Return the keys that occur, and each row's index among them."""
    rows = np.zeros(len(arrays[0]), np.int64)
    places = np.zeros((1, 0), np.int64)
    values: list[np.ndarray] = []
    for array in arrays:
        plain = array.cast(array.type.value_type) if pa.types.is_dictionary(array.type) else array
        encoded = plain.combine_chunks().dictionary_encode(null_encoding="encode")
        size = max(len(encoded.dictionary), 1)
        rows = rows * size + encoded.indices.to_numpy()
        pairs = np.arange(len(encoded.dictionary))
        if values:
            pairs, rows = np.unique(rows, return_inverse=True)
        if limited and len(pairs) > MAX_GROUPS:
            raise InputError(
                f"by: {listed(limited)} makes more than {MAX_GROUPS:,} groups, which is the limit. "
                "Group by something coarser."
            )
        places = np.column_stack([places[pairs // size], pairs % size])
        values.append(np.array([_text(value) for value in encoded.dictionary.to_pylist()], object))
    return list(zip(*(texts[places[:, i]] for i, texts in enumerate(values)), strict=True)), rows
