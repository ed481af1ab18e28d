"""Where the result goes. It is staged out of sight, and published in one atomic step."""

import json
import os
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from ducknorm.errors import InputError
from ducknorm.transforms.sql.quoting import text
from ducknorm.warehouse.connection import Connection
from ducknorm.warehouse.ranges import Ranges

STAMP_KEY = "ducknorm"
_GAP = "\n\n"
_ROW_GROUP_ROWS = 122_880  # DuckDB's own
_FILE_BYTES = 64 << 20  # of a file that is split: a late row makes a run rewrite this much


@dataclass(frozen=True)
class Growing:
    """What a later run must know to add a batch to an output."""

    column: str
    basis: str
    """A digest of the fit and the source's definition. Rows of another basis are never mixed in."""
    expired_before: str | None = None


@dataclass(frozen=True)
class Stamp:
    """In a table's comment or a file's metadata: the truth about what made it."""

    pipeline: str
    run_id: str
    """The MLflow run, which holds the fit."""
    command: Literal["run", "apply"]
    rows: int = 0
    source_digest: str | None = None
    """With `rows`, lets a run that has no stored state tell which rows are new. From format 2."""
    growing: Growing | None = None
    """Set under `incremental`."""
    only: Ranges | None = None
    """Set on a previous table that holds only the rows which a batch replaced."""

    def __str__(self) -> str:
        fields = asdict(self)
        known = {k: v for k, v in fields.items() if v is not None or k not in ("growing", "only")}
        return json.dumps({STAMP_KEY: 2, **known}, ensure_ascii=False)

    def beside(self, comment: str | None) -> str:
        """Return a comment with the user's text from `comment`, and this stamp for any other."""
        own_text = _split(comment or "")[1]
        return f"{own_text}{_GAP}{self}" if own_text else str(self)

    @staticmethod
    def read(comment: str | bytes | None) -> "Stamp | None":
        """Return the stamp in a comment, which may have a user's text around it."""
        if isinstance(comment, bytes):
            comment = comment.decode(errors="replace")
        return _split(comment or "")[0]


def _stamp_from(data: dict[str, Any]) -> Stamp:
    return Stamp(
        pipeline=data["pipeline"],
        run_id=data["run_id"],
        command=data["command"],
        rows=data.get("rows", 0),
        source_digest=data.get("source_digest"),
        growing=Growing(**data["growing"]) if "growing" in data else None,
        only=Ranges.from_json(data["only"]) if "only" in data else None,
    )


def _split(comment: str) -> tuple[Stamp | None, str]:
    """Return a comment's last stamp, and the rest of its text."""
    start = len(comment)
    while (start := comment.rfind(f'{{"{STAMP_KEY}"', 0, start)) >= 0:
        with suppress(ValueError, KeyError, TypeError):
            data, end = json.JSONDecoder().raw_decode(comment, start)
            if data[STAMP_KEY]:
                return _stamp_from(data), comment[:start].removesuffix(_GAP) + comment[end:]
    return None, comment


@dataclass(frozen=True)
class Sink:
    """How one part is written: a statement with a place for its query. Can be sent to a worker."""

    before: str
    options: str = ""
    """Of the COPY to `path`."""
    path: Path | None = None
    split: bool = False
    """Whether to write several files of bounded size, numbered after `path`."""

    def write(self, connection: Connection, query: str, most_rows: int = _ROW_GROUP_ROWS) -> None:
        """Write the query's rows. A file's row groups get at most `most_rows` each."""
        if self.path is None:
            connection.execute(f"{self.before} {query}")
            return
        # A worker that was given up for lost may still be writing this part.
        draft = self.path.with_name(f".{self.path.name}.{os.urandom(6).hex()}.tmp")
        options = f"{self.options}, ROW_GROUP_SIZE {min(most_rows, _ROW_GROUP_ROWS)}"
        options += f", FILE_SIZE_BYTES {_FILE_BYTES}" if self.split else ""
        connection.execute(f"{self.before} ({query}) TO {text(str(draft))} ({options})")
        if not self.split:
            flush(draft)
            os.replace(draft, self.path)
            return
        for i, file in enumerate(sorted(draft.iterdir(), key=lambda f: (len(f.name), f.name))):
            flush(file)
            os.replace(file, self.path.with_stem(f"{self.path.stem}-{i:05}"))
        draft.rmdir()


class Output(ABC):
    label: str
    replacing: Ranges | None = None
    """The ranges that the staged rows replace, if they are a batch."""

    @property
    @abstractmethod
    def replaceable(self) -> bool:
        """Whether publishing can take the output's place: not from a view, or a real folder."""

    @abstractmethod
    def existing(self) -> tuple[bool, Stamp | None]:
        """Return whether there is something at the output, and its stamp."""

    @abstractmethod
    def stage(self, stamp: Stamp, parts: int, replacing: Ranges | None = None) -> list[Sink]:
        """Prepare for a new output, or for a batch that is to replace these ranges of it."""

    @abstractmethod
    def staged(self) -> str:
        """Return SQL for the staged rows."""

    @abstractmethod
    def published(self) -> str:
        """Return SQL for the published rows."""

    def to_be_published(self) -> str:
        """Return SQL for all rows that the output will have."""
        if not self.replacing:
            return self.staged()
        return f"(FROM {self.replacing.outside(self.published())} UNION ALL FROM {self.staged()})"

    @abstractmethod
    def fingerprint(self, staged: bool) -> str:
        """Return a text that changes with the staged, or the published, contents."""

    @abstractmethod
    def publish(self, stamp: Stamp, keep_previous: bool = False) -> None:
        """Put the staged rows in the output's place, in one atomic step.

        With `keep_previous`, the output that is replaced becomes the previous one, provided that
        it has a stamp. If it is missing, or no value changes, the previous one stays as it is.
        Without `keep_previous`, none is left.
        """

    @abstractmethod
    def previous(self) -> Stamp | None:
        """Return the stamp of the output that is kept for a rollback, if there is one."""

    @abstractmethod
    def restore_previous(self) -> None:
        """Put the previous output back, in one atomic step, and discard the one it replaces."""

    @abstractmethod
    def discard(self) -> None:
        """Remove whatever this run, or one that was killed, left staged."""

    def start_discarding(self) -> None:
        """Begin `discard`, which may go on in the background until `stage`."""
        self.discard()

    def _require_replaceable(self) -> None:
        if not self.replaceable:
            raise InputError(
                f"{self.label} is a view or a folder, which is never replaced. Name another "
                "output, or remove it yourself."
            )

    def _require_previous(self) -> Stamp:
        if stamp := self.previous():
            return stamp
        raise InputError(f"{self.label} has no previous output to put back.")


def flush(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
