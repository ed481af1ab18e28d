"""A Parquet file as the output. One rename publishes it, or puts the previous one back.

The hidden folder beside the output holds staged files, the parts that Dask wrote, and `previous/`.
One rename cannot change both the output and `previous/`. So the next `previous/` is first made as
`previous-of-<run id>/`, which counts from the moment that the output bears that run's stamp. It
may be empty, which says that there is no previous output.
"""

import os
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ducknorm.errors import InputError
from ducknorm.warehouse import comparing
from ducknorm.warehouse.connection import Connection, in_memory
from ducknorm.warehouse.outputs import STAMP_KEY, Output, Sink, Stamp, flush
from ducknorm.warehouse.parquet_parts import carry_over, duplicate, part_sink, rows_of
from ducknorm.warehouse.permissions import Permissions
from ducknorm.warehouse.ranges import Ranges

_WHOLE = "whole.kept"
"""A previous output that was one file. No kept file ends in `.parquet`, so no glob finds it."""
_MOST_LINKS = 40


class ParquetOutput(Output):
    """One file; or on Dask and under `incremental`, a link to a folder of parts."""

    def __init__(self, path: Path, in_parts: bool) -> None:
        self.path, self.label, self.in_parts = path, str(path), in_parts
        self._target = _behind_users_links(path)
        self._versions = versions_folder(path)
        self._settled = self._versions / "previous"
        self._folder = self._versions
        self._carried: list[Path] = []
        self._replaced_parts: Path | None = None
        self._sweeper = ThreadPoolExecutor(1)

    @property
    def replaceable(self) -> bool:
        return self._target.is_symlink() or not self._target.is_dir()

    def existing(self) -> tuple[bool, Stamp | None]:
        return self._target.exists(), _stamp_of(self._published()) if self.replaceable else None

    def previous(self) -> Stamp | None:
        return _stamp_of(self._kept())

    def stage(self, stamp: Stamp, parts: int, replacing: Ranges | None = None) -> list[Sink]:
        self._sweeper.shutdown()
        self.replacing = replacing
        self._folder = self._new_folder(self._versions / stamp.run_id)
        # Names differ from run to run, so a reader that listed the old parts cannot open new ones.
        end = "parquet" if self.in_parts else "staged"
        places = (self._folder / f"part-{i:05}-{stamp.run_id[:8]}.{end}" for i in count())
        if replacing:
            with _quiet_connection() as connection:
                carry_over(connection, self._published(), replacing, places, stamp)
        self._carried = self._parts
        split = stamp.growing is not None and parts == 1
        return [part_sink(next(places), stamp, split) for _ in range(parts)]

    @property
    def _parts(self) -> list[Path]:
        """The files of the next output. The last ones are new, and bear its stamp."""
        return sorted(self._folder.glob("part-*"))

    def staged(self) -> str:
        return rows_of(self._parts[len(self._carried) :])

    def published(self) -> str:
        return rows_of(self._published())

    def fingerprint(self, staged: bool) -> str:
        """Return the size. Parquet is not altered in place, and rewriting it drops the stamp."""
        paths = self._parts if staged else self._published()
        return str(sum(path.stat().st_size for path in paths))

    def publish(self, stamp: Stamp, keep_previous: bool = False) -> None:
        self._require_replaceable()
        self._settle()
        exists, replaced = self.existing()
        if not keep_previous:
            self._prepare_previous(stamp, [])
        elif exists and not self._changes_nothing():
            self._prepare_previous(stamp, self._published() if replaced else [])
        self._install(self._parts, self.in_parts)

    def restore_previous(self) -> None:
        self._sweeper.shutdown()
        self._require_replaceable()
        stamp = self._require_previous()
        self._settle()
        kept = self._kept()
        in_parts = kept[0].name != _WHOLE
        folder = self._new_folder(self._unused_name("restored"))
        end = ".parquet" if in_parts else ".staged"
        files = [folder / file.with_suffix(end).name for file in kept]
        for file, restored in zip(kept, files, strict=True):
            duplicate(file, restored)
        self._prepare_previous(stamp, [])
        self._install(files, in_parts)

    def start_discarding(self) -> None:
        """Delete in a thread: gigabytes keep the disk busy, and rows can be read meanwhile."""
        self._settle()
        self._sweeper.submit(self._sweep)

    def discard(self) -> None:
        self._sweeper.shutdown()
        self._settle()
        self._sweep()

    def _changes_nothing(self) -> bool:
        """Tell whether the staged rows are the published ones."""
        only_adds = self.replacing and self.replacing.after
        if only_adds or _metadata_of(self._published()) is None:
            return False
        replaced = self.replacing.inside(self.published()) if self.replacing else self.published()
        with _quiet_connection() as connection:
            return comparing.are_identical(connection, self.staged(), replaced)

    def _prepare_previous(self, successor: Stamp, files: Sequence[Path]) -> None:
        """Make `files` the previous output, as from when the output has the stamp `successor`."""
        folder = self._previous_of(successor)
        shutil.rmtree(folder, ignore_errors=True)
        self._new_folder(folder)
        for file in files:
            kept = _WHOLE if file == self._target else file.with_suffix(".kept").name
            duplicate(file, folder / kept)
        flush(folder)
        flush(self._versions)

    def _install(self, files: Sequence[Path], in_parts: bool) -> None:
        """Make the files the output, with the permissions that it has."""
        folder, new = files[0].parent, files[0]
        if permissions := self._permissions():
            for path in (*files, folder):
                permissions.give_to(path)
        if in_parts:
            flush(folder)
            new = self._unused_name("link")
            new.symlink_to(folder.relative_to(self._target.parent))
        self._replaced_parts = self._target.resolve() if self._target.is_symlink() else None
        os.replace(new, self._target)
        flush(self._target.parent)
        with suppress(OSError):  # the output is in place, and `discard` settles it too
            self._settle()

    def _settle(self) -> None:
        """Move the previous output to `previous/`, and let no more people read it than the output.

        There it outlasts an output that the user drops.
        """
        folder = self._kept_folder()
        if folder != self._settled:
            if self._settled.exists():
                os.replace(self._settled, self._unused_name("outdated"))
            os.replace(folder, self._settled)
        if not self._kept():
            shutil.rmtree(self._settled, ignore_errors=True)
        elif permissions := self._permissions():
            with suppress(PermissionError):  # only its owner can
                permissions.give_to(self._settled)

    def _sweep(self) -> None:
        """Delete old versions. Parts just replaced stay until the next run, for slow readers."""
        spared = {self._target.resolve(), self._replaced_parts, self._settled.resolve()}
        for leftover in self._versions.iterdir() if self._versions.is_dir() else ():
            if leftover.is_symlink():
                leftover.unlink()
            elif leftover.resolve() not in spared:
                shutil.rmtree(leftover, ignore_errors=True)
        with suppress(OSError):
            self._versions.rmdir()

    def _new_folder(self, folder: Path) -> Path:
        """Make a folder that only those who can read the output can enter."""
        folder.mkdir(parents=True)
        if permissions := self._permissions():
            permissions.give_to(folder)
        return folder

    def _permissions(self) -> Permissions | None:
        """Return the output's, or the previous one's if the user dropped the output."""
        if files := self._published():
            return Permissions.of(files, self._target if self._target.is_dir() else None)
        kept = self._kept()
        return Permissions.of(kept, kept[0].parent) if kept else None

    def _published(self) -> list[Path]:
        if self._target.is_dir():
            return sorted(self._target.glob("*.parquet"))
        return [self._target] if self._target.exists() else []

    def _kept(self) -> list[Path]:
        return sorted(self._kept_folder().glob("*.kept"))

    def _kept_folder(self) -> Path:
        stamp = self.existing()[1]
        if stamp and self._previous_of(stamp).is_dir():
            return self._previous_of(stamp)
        return self._settled

    def _previous_of(self, stamp: Stamp) -> Path:
        return self._versions / f"previous-of-{stamp.run_id}"

    def _unused_name(self, purpose: str) -> Path:
        return self._versions / f"{purpose}-{os.urandom(6).hex()}"


@contextmanager
def _quiet_connection() -> Iterator[Connection]:
    with in_memory() as connection:
        connection.execute("SET enable_progress_bar = false")
        connection.execute("SET enable_external_file_cache = false")
        yield connection


def versions_folder(output: Path) -> Path:
    """Return the hidden folder that holds an output's staged files, parts and previous version."""
    target = _behind_users_links(output)
    return target.with_name(_versions_name(target))


def _versions_name(path: Path) -> str:
    return f".{path.name}.ducknorm"


def _behind_users_links(path: Path) -> Path:
    """Follow symbolic links, but not ours, which leads to parts in the hidden folder."""
    place = path
    for _ in range(_MOST_LINKS):
        if not place.is_symlink() or place.readlink().parent.name == _versions_name(place):
            return place
        linked = place.parent / place.readlink()
        place = linked.parent.resolve() / linked.name
    raise InputError(f"{path} is a link that leads in a circle. Mend it, or name another output.")


def _stamp_of(files: Sequence[Path]) -> Stamp | None:
    metadata = _metadata_of(files) or {}
    return Stamp.read(metadata.get(STAMP_KEY.encode()))


def _metadata_of(files: Sequence[Path]) -> dict[bytes, bytes] | None:
    """Return the last file's keys and values, or None if there is no Parquet file."""
    try:
        return pq.read_metadata(files[-1]).metadata or {}
    except (OSError, IndexError, pa.ArrowException):
        return None
