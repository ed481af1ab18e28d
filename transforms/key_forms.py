"""A group key's text, which is the same in Python and SQL whatever type a library gives the key.

A form names how a column's values become text: `text`, `number`, `time`, `duration` or `bytes`.
After `text` come the folds of the column's collation, as in `text nocase noaccent`.
"""

import datetime as dt
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ducknorm.transforms.sql import quoting

_MICROSECONDS_A_DAY = 86_400_000_000


def form_of(kind: pa.DataType, collation: str = "") -> str | None:
    """Return the form for keys of this type, or None if they cannot be keys."""
    types = pa.types
    if types.is_dictionary(kind):
        return form_of(kind.value_type, collation)
    if isinstance(kind, pa.BaseExtensionType):
        return "text" if kind == pa.uuid() else form_of(kind.storage_type, collation)
    if types.is_timestamp(kind) or types.is_date(kind):
        return "time"
    if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind):
        return "number"
    if types.is_duration(kind) or types.is_interval(kind):
        return "duration"
    if "binary" in str(kind) and not types.is_nested(kind):
        return "bytes"
    return None if types.is_nested(kind) else " ".join(["text", *_folds_of(collation)])


def _folds_of(collation: str) -> list[str]:
    """Return a collation's folds. A language's orders text, and equates only Unicode's twins."""
    parts = [part.removeprefix("icu_") for part in collation.lower().split(".")]
    wanted = {part if part in _FOLDS else "nfc" for part in parts if part not in _BINARY}
    return [fold for fold in _FOLDS if fold in wanted]


def key_texts(values: pa.Array, form: str) -> list[str | None] | None:
    """Return each value's text, or None if values of this type cannot be read in this form."""
    base, *folds = form.split()
    texts = _in_form(values, base)
    for fold in folds:
        texts = texts and _FOLDS[fold][0](texts)
    return texts


def _in_form(values: pa.Array, form: str) -> list[Any] | None:
    kind, own = values.type, form_of(values.type)
    if pc.all(values.is_null(nan_is_null=True), min_count=0).as_py():
        return [None] * len(values)
    if pa.types.is_time(kind):
        return _clock_texts(values) if form == "text" else None
    if form == own:
        return _READERS[form](values)
    if form == "text":
        if pa.types.is_date(kind):
            return [text and text.partition(" ")[0].zfill(10) for text in _time_texts(values)]
        whole = pa.types.is_integer(kind) or getattr(kind, "scale", None) == 0
        # Format 1 stores durations and bytes in the form `text`.
        return _plain_texts(values) if whole or own in ("duration", "bytes") else None
    if "string" in str(kind) and form in ("number", "time"):  # as JSON and CSV give them
        return [text and _parsed(text, form) for text in values.to_pylist()]
    return None


def _parsed(text: str, form: str) -> str | None:
    with suppress(ValueError, ArithmeticError):
        if form == "number":
            return _plain_text(Decimal(text))
        return _time_texts(pa.array([dt.datetime.fromisoformat(text)]))[0]
    return text


def _plain_texts(values: pa.Array) -> list[str | None]:
    return [_plain_text(value) for value in values.to_pylist()]


def _plain_text(value: Any) -> str | None:
    if isinstance(value, str) or value is None:
        return value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float | Decimal):  # pandas makes 1 into 1.0 beside a missing value
        if value != value:
            return None
        whole = -1e38 < value < 1e38 and value == int(value)
        return str(int(value)) if whole else repr(float(value))
    return str(value)


def _ticks(values: pa.Array) -> list[int | None]:
    return values.view(pa.int32() if values.type.bit_width == 32 else pa.int64()).to_pylist()


def _microseconds(ticks: int, unit: str) -> int:
    return ticks * 10**6 // {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[unit]


def _time_texts(values: pa.Array) -> list[str | None]:
    """Return dates and timestamps in UTC. Python's own hold neither infinity nor every year."""
    unit: Any = "D" if values.type == pa.date32() else getattr(values.type, "unit", "ms")
    infinity = 2 ** (values.type.bit_width - 1) - 1

    def text(ticks: int) -> str:
        if abs(ticks) == infinity:
            return "infinity" if ticks > 0 else "-infinity"
        moment = np.datetime_as_string(np.datetime64(ticks, unit), "us")
        year, month, rest = str(moment).rsplit("-", 2)
        return f"{int(year)}-{month}-{rest.replace('T', ' ')}"

    return [None if ticks is None else text(ticks) for ticks in _ticks(values)]


def _clock_texts(values: pa.Array) -> list[str | None]:
    def text(ticks: int) -> str:
        seconds, fraction = divmod(_microseconds(ticks, values.type.unit), 10**6)
        clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
        return f"{clock}.{fraction:06}" if fraction else clock

    return [None if ticks is None else text(ticks) for ticks in _ticks(values)]


def _duration_texts(values: pa.Array) -> list[str | None]:
    """Return microseconds. A month is 30 days, as when DuckDB compares intervals."""
    if pa.types.is_duration(values.type):
        unit = values.type.unit
        return [None if t is None else str(_microseconds(t, unit)) for t in _ticks(values)]
    return [
        span
        and str((span.months * 30 + span.days) * _MICROSECONDS_A_DAY + span.nanoseconds // 1000)
        for span in values.to_pylist()
    ]


def _hex_texts(values: pa.Array) -> list[str | None]:
    return [None if value is None else value.hex().upper() for value in values.to_pylist()]


def _lowered(texts: list[str | None]) -> list[str | None]:
    # Arrow lowers letter by letter, as DuckDB does. Python looks at a letter's neighbours.
    return pc.utf8_lower(pa.array(texts, pa.large_string())).to_pylist()


def _composed(texts: list[str | None]) -> list[str | None]:
    return [text and unicodedata.normalize("NFC", text) for text in texts]


def _unaccented(texts: list[str | None]) -> list[str | None]:
    def letters(text: str) -> str:
        parts = unicodedata.normalize("NFD", text)
        return "".join(part for part in parts if not unicodedata.category(part).startswith("M"))

    return _composed([text and letters(text) for text in texts])


def key_sql(column: str, form: str) -> str:
    """Return SQL for the text that `key_texts` gives."""
    base, *folds = form.split()
    refusal = quoting.text(f"the group key {column!r} was text at fit. Cast it to VARCHAR: ")
    sql = _SQL[base].format(x=quoting.name(column), refusal=refusal)
    for fold in folds:
        sql = f"{_FOLDS[fold][1]}({sql})"
    return sql


def is_form(form: str) -> bool:
    base, *folds = form.split(" ")
    return base in _SQL and all(fold in _FOLDS for fold in folds)


_READERS: dict[str, Callable[[pa.Array], list[str | None]]] = {
    "text": _plain_texts,
    "number": _plain_texts,
    "time": _time_texts,
    "duration": _duration_texts,
    "bytes": _hex_texts,
}
_BINARY = ("", "binary", "c", "posix")
_FOLDS = {
    "nfc": (_composed, "nfc_normalize"),
    "noaccent": (_unaccented, "strip_accents"),
    "nocase": (_lowered, "lower"),
}
_SQL = {
    "text": (
        "(CASE WHEN typeof({x}) IN ('TIME', 'TIME_NS') AND contains({x}::VARCHAR, '.') "
        "THEN replace(rpad({x}::VARCHAR, 15, '0'), '.000000', '') "
        "WHEN regexp_matches(typeof({x}), '^(DOUBLE|FLOAT|DECIMAL.*[^0][)]|TIME.*ZONE|TIMESTAMP|"
        "INTERVAL|BLOB)') AND {x} IS NOT NULL THEN error({refusal} || {x}::VARCHAR) "
        "ELSE {x}::VARCHAR END)"
    ),
    "time": (
        "(CASE WHEN isinf({x}) THEN {x}::VARCHAR ELSE year(make_timestamp(epoch_us({x}))) || "
        "strftime(make_timestamp(epoch_us({x})), '-%m-%d %H:%M:%S.%f') END)"
    ),
    "number": (
        "(CASE WHEN isnan({x}) THEN NULL WHEN {x} = TRY_CAST({x} AS HUGEINT) "
        "THEN {x}::HUGEINT::VARCHAR ELSE {x}::DOUBLE::VARCHAR END)"
    ),
    "duration": "epoch_us(normalized_interval({x}))::VARCHAR",
    "bytes": "hex({x})",
}
