"""Telling a person who is watching what a command is doing."""

from collections.abc import Callable
from contextvars import ContextVar

progress: ContextVar[Callable[[str], None]] = ContextVar("progress", default=lambda message: None)


def say(message: str) -> None:
    progress.get()(message)
