"""Group keys, in one text form for Python and SQL, whatever type a table library gives them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from ducknorm.errors import InputError, listed
from ducknorm.transforms.kernels.jit import Ints
from ducknorm.transforms.key_forms import form_of, is_form, key_sql, key_texts
from ducknorm.transforms.sql import quoting

MAX_GROUPS = 100_000  # each group adds to the saved fit and to the exported SQL
MIN_GROUP_VALUES = 3  # lower gives more groups a fit of their own, from less evidence

Key = tuple[str | None, ...]


@dataclass(frozen=True)
class Grouping:
    columns: tuple[str, ...]
    forms: tuple[str, ...]
    """How each column's values become text: see `key_forms`."""
    keys: tuple[Key, ...]

    def __post_init__(self) -> None:
        if not all(map(is_form, self.forms)):
            raise ValueError(f"{listed(self.forms)} are not all forms of a group key")

    @classmethod
    def learn(
        cls,
        columns: Sequence[str],
        arrays: Sequence[pa.ChunkedArray],
        collations: Mapping[str, str] | None = None,
    ) -> Self:
        """Find the keys that occur. Text that its column's collation equates is one key."""
        forms = []
        for column, array in zip(columns, arrays, strict=True):
            form = form_of(array.type, (collations or {}).get(column, ""))
            if form is None:
                raise InputError(unusable_key_message(column, array.type))
            forms.append(form)
        keys = set(_distinct(columns, forms, arrays, limited=True)[0])
        ordered = sorted(keys, key=lambda key: [(part is None, part) for part in key])
        return cls(tuple(columns), tuple(forms), tuple(ordered))

    def __len__(self) -> int:
        return len(self.keys)

    def codes(self, arrays: Sequence[pa.ChunkedArray]) -> Ints:
        """Return each row's group, or -1 for an unseen one. NULL is a key like any other."""
        keys, rows = _distinct(self.columns, self.forms, arrays, limited=False)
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
            text = key_sql(column, form)
            parts.append(f"coalesce(length({text}) || ':' || {text}, '-')")
        encoded = (("-" if p is None else f"{len(p)}:{p}" for p in key) for key in self.keys)
        members = ", ".join(quoting.text("".join(key)) for key in encoded)
        return f"enum_code(TRY_CAST({' || '.join(parts)} AS ENUM({members})))::BIGINT + 1"


def unusable_key_message(column: str, kind: object) -> str:
    return f"by: column {column!r} holds {kind}, which cannot be a group key. Convert it to text."


def _encoded(column: str, form: str, array: pa.ChunkedArray) -> tuple[list[str | None], Ints]:
    """Return the texts of a column's different values, and each row's index among them."""
    if form_of(array.type) is None:
        raise InputError(unusable_key_message(column, array.type))
    plain = array.cast(array.type.value_type) if pa.types.is_dictionary(array.type) else array
    whole = plain.combine_chunks()
    is_extension = isinstance(whole, pa.ExtensionArray)
    encoded = (whole.storage if is_extension else whole).dictionary_encode(null_encoding="encode")
    is_uuid = whole.type == pa.uuid()
    texts = key_texts(encoded.dictionary.cast(whole.type) if is_uuid else encoded.dictionary, form)
    if texts is None:
        raise InputError(
            f"by: column {column!r} held {form.split()[0]} values at fit, but now holds "
            f"{whole.type}. Convert it back, or refit."
        )
    return texts, encoded.indices.to_numpy()


def _distinct(
    columns: Sequence[str], forms: Sequence[str], arrays: Sequence[pa.ChunkedArray], limited: bool
) -> tuple[list[Key], Ints]:
    """Return the keys that occur, and each row's index among them."""
    rows = np.zeros(len(arrays[0]), np.int64)
    places = np.zeros((1, 0), np.int64)
    values: list[np.ndarray] = []
    for column, form, array in zip(columns, forms, arrays, strict=True):
        own_texts, indices = _encoded(column, form, array)
        size = max(len(own_texts), 1)
        rows = rows * size + indices
        pairs = np.arange(len(own_texts))
        if values:
            pairs, rows = np.unique(rows, return_inverse=True)
        if limited and len(pairs) > MAX_GROUPS:
            raise InputError(
                f"by: {listed(columns)} makes more than {MAX_GROUPS:,} groups, which is the limit. "
                "Group by something coarser."
            )
        places = np.column_stack([places[pairs // size], pairs % size])
        values.append(np.array(own_texts, object))
    return list(zip(*(texts[places[:, i]] for i, texts in enumerate(values)), strict=True)), rows
