"""Shows a command's progress and output, and turns a failure into a message and an exit code."""

import json
import signal
import sys
import time
import traceback
import warnings
from typing import Any, ClassVar, Self

import typer
from rich.console import Console
from rich.text import Text

from ducknorm.errors import DucknormError
from ducknorm.runtime.progress import progress

_QUIET_SECONDS = 10  # between progress lines in a log: shows life without flooding it
_INTERRUPTED = 130


class Terminal:
    always_debug: ClassVar[bool] = False

    def __init__(self, as_json: bool, debug: bool) -> None:
        self.as_json = as_json
        self.debug = debug or self.always_debug
        self.exit_code = 0
        # Users' text is never markup. In a pipe nothing is wrapped, so that paths stay whole.
        options: dict[str, Any] = {"markup": False, "highlight": False, "emoji": False}
        self.out = Console(width=None if sys.stdout.isatty() else 200, **options)
        self.err = Console(stderr=True, soft_wrap=True, **options)
        self._status = self.err.status("")
        self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        progress.set(self._progress)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        if not self.debug:
            warnings.simplefilter("ignore")
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._stop_spinner()
        if error is not None:
            self.fail(error)
        raise typer.Exit(self.exit_code)

    def fail(self, error: BaseException, config: object = None) -> None:
        from ducknorm.warehouse.connection import is_interrupt  # slow, so only on failure

        self._stop_spinner()
        interrupted = not isinstance(error, Exception) or is_interrupt(error)
        if self.debug:
            traceback.print_exception(getattr(error, "original", None) or error)
        if interrupted:
            message = "interrupted. Whatever was published is whole."
        elif isinstance(error, DucknormError):
            message = str(error)
        else:
            kind = type(error).__name__
            message = f"unexpected {kind}: {error}. Run with --debug for the traceback."
        for line in message.splitlines():
            self.err.print(Text.assemble(("error: ", "bold red"), line))
        code = _INTERRUPTED if interrupted else getattr(error, "exit_code", DucknormError.exit_code)
        self.exit_code = max(self.exit_code, code)
        if self.as_json and config:
            self.json(
                {"status": "error", "config": str(config), "error": message, "exit_code": code}
            )

    def json(self, data: Any) -> None:
        self.raw(json.dumps(data))

    def raw(self, text: str) -> None:
        self._stop_spinner()
        print(text, flush=True)

    def show(self, *parts: Any, style: str = "") -> None:
        self._stop_spinner()
        for part in parts:
            self.out.print(part, style=style, soft_wrap=isinstance(part, str | Text))

    def note(self, text: str) -> None:
        if not self.as_json and not self.exit_code:
            self.show(text, style="dim")

    def _stop_spinner(self) -> None:
        self._status.stop()

    def _progress(self, message: str) -> None:
        if self.err.is_terminal:
            self._status.update(Text(message))
            self._status.start()
        elif time.monotonic() - self._last_line > _QUIET_SECONDS:
            self._last_line = time.monotonic()
            self.err.print(f"{message}...")
