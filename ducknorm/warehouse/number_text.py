"""Numbers as people write them: grouped, in a currency, as percentages, or as accountants do."""

import re

from ducknorm.transforms.sql.quoting import text

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "<na>")
"""Cells that, among numbers or dates, mean that there is no value."""
_SPACES = " \xa0\u202f\u2009"
_SYMBOLS = "$€£¥₹₩₽₺₪₫₱฿"
UNIT = f"(?:(?:US|R|[ACS]|NZ|HK)?[{_SYMBOLS}]|%)"
CODE = r"\+.*|0\d.*"


def pattern(mark: str) -> str:
    """Return a regular expression, for Python and DuckDB, for a number with this decimal mark."""
    grouping = "," if mark == "." else "."
    groups = rf"[1-9]\d{{0,2}}(?:[{grouping}'’{_SPACES}]\d{{3}})+"
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if mark == "." else ""
    digits = rf"(?:(?:\d+|{groups}{lakhs})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"
    before, after = f"{UNIT}[{_SPACES}]*", f"[{_SPACES}]?{UNIT}"
    amount = f"(?:{before}{digits}|{digits}(?:{after})?)"
    signed = rf"[-+−–]?{amount}|{before}[-−–]{digits}|{amount}-"
    bracketed = rf"\({amount}\)|{before}\({digits}\)|\({digits}\){after}"
    return f"(?:{signed}|{bracketed}|[-+]?(?i:inf(?:inity)?))"


_EITHER = re.compile(f"{pattern('.')}|{pattern(',')}", re.ASCII)


def is_number(cell: str) -> bool:
    return bool(_EITHER.fullmatch(cell))


def plain_sql(cell: str, mark: str) -> str:
    """Return SQL that rewrites a cell which matches `pattern(mark)` as text that DuckDB casts."""
    dropped = ("," if mark == "." else ".") + f"'’{_SPACES}{_SYMBOLS}%)USRACNZHK"
    translated = f"translate({cell}, {text(f'{mark}(−–{dropped}')}, '.---')"
    rewritten = rf"regexp_replace({translated}, '^(.*)-$', '-\1')"
    with_point = cell if mark == "." else f"replace(replace({cell}, '.', ''), ',', '.')"
    is_plain = f"TRY_CAST({with_point} AS DOUBLE) NOT NULL"
    return f"(CASE WHEN {is_plain} THEN {with_point} ELSE {rewritten} END)"
