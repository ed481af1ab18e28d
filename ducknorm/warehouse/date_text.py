"""Dates and times as people write them."""

from itertools import product

from ducknorm.transforms.sql.quoting import text
from ducknorm.warehouse.connection import Warehouse

SHAPE = r"(.*\D)?\d{4}(\D.*)?"
"""What every date has: a year in full. With two digits, its century and its place are a guess."""
ISO_MOMENT = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?"
_DAYS = [
    *(order.replace(" ", mark) for order in ("%Y %m %d", "%d %m %Y", "%m %d %Y") for mark in "-/."),
    *(
        order.replace("%b", month)
        for order in ("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y")
        for month in ("%b", "%B")
    ),
]
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_FORMATS = [day + time for day, time in product(_DAYS, _TIMES)]


def cast_sql(warehouse: Warehouse, relation: str, value: str, given: str | None) -> str | None:
    """Return SQL for the text `value` as a date or time, if all rows read so in just one way.

    Only the `given` format is tried if there is one. ISO dates may stand among the others, as
    when only some of a source's files went through a spreadsheet.
    """

    def holds(condition: str) -> bool:
        query = f"SELECT bool_and({condition}) FROM {relation} WHERE {value} NOT NULL"
        return bool(warehouse.value(query))

    def parsed(form: str) -> str:
        iso = f"CASE WHEN {is_iso} THEN TRY_CAST({value} AS TIMESTAMP) END"
        return f"coalesce(try_strptime({value}, {text(form)}), {iso})"

    is_iso = f"regexp_full_match({value}, {text(ISO_MOMENT)})"
    first = warehouse.value(
        f"SELECT coalesce(any_value({value}) FILTER (NOT {is_iso}), any_value({value})) "
        f"FROM {relation}"
    )
    tried = [given] if given else _FORMATS
    tests = ", ".join(f"try_strptime($1::VARCHAR, {text(form)}) NOT NULL" for form in tried)
    fits_first = warehouse.value(f"SELECT [{tests}]", first)
    forms = [
        form
        for form, fits in zip(tried, fits_first, strict=True)
        if fits and holds(f"{parsed(form)} NOT NULL")
    ]
    if not forms or not all(holds(f"{parsed(forms[0])} = {parsed(form)}") for form in forms[1:]):
        return None
    has_time = any(field in forms[0] for field in ("%H", "%-H", "%I", "%-I", "%X", "%c", "%T"))
    day = f"CAST({parsed(forms[0])} AS DATE)"
    return day if not has_time and holds(f"{day} = {parsed(forms[0])}") else parsed(forms[0])
