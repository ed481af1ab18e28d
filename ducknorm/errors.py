"""Failures that are reported to the user as one message, without a traceback."""

import difflib
from collections.abc import Iterable, Sequence


class DucknormError(Exception):
    """A fault outside the user's config and data, such as a server that is down."""

    exit_code = 3
    original: BaseException | None = None
    """The error that this one explains, kept apart since its text may hold secrets."""


class InputError(DucknormError, ValueError):
    """Bad config or data. The message names the place, the cause and the remedy."""

    exit_code = 2


class DucknormWarning(UserWarning):
    """Something about the data that the user should know, but that has a defined result."""


def suggest(name: object, known: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or else lists the valid ones."""
    names = list(known)
    folded = {option.lower(): option for option in names}
    if close := difflib.get_close_matches(str(name).lower(), folded, n=1):
        return f"Did you mean {folded[close[0]]!r}?"
    return f"Choose from {listed(names, 20)}." if names else "There are none to choose from."


def listed(names: Sequence[object], most: int = 8) -> str:
    shown = ", ".join(repr(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(count: float, noun: str) -> str:
    return f"{int(count):,} {noun}{'' if count == 1 else 's'}"


def raise_all(problems: Sequence[str], most: int = 20) -> None:
    """Report every problem at once, if there are any."""
    if problems:
        rest = [f"... and {len(problems) - most:,} more"] if len(problems) > most else []
        raise InputError("\n".join([*problems[:most], *rest]))
