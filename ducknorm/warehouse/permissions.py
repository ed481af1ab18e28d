"""Who may read a Parquet output, carried over to the files that take its place."""

import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

_READ, _ENTER = 0o444, 0o111


@dataclass(frozen=True)
class Permissions:
    mode: int
    """Of a file."""
    group: int

    @staticmethod
    def of(files: Sequence[Path], folder: Path | None) -> "Permissions":
        """Return what all of the files allow, and the folder of parts that they are in, if any."""
        mode = 0o777
        for file in files:
            mode &= file.stat().st_mode
        if folder:
            may_enter = folder.stat().st_mode & _ENTER
            mode &= may_enter * 0o7 | stat.S_IRWXU
        return Permissions(mode, files[0].stat().st_gid)

    def give_to(self, path: Path) -> None:
        """Set them on a file, or on a folder so that only the files' readers can enter it."""
        status, mode = path.stat(), self.mode
        if path.is_dir():
            mode |= (mode & _READ) >> 2 | stat.S_IRWXU | status.st_mode & stat.S_ISGID
        if status.st_gid != self.group:
            try:
                os.chown(path, -1, self.group)
            except PermissionError:  # another group must get no more than everyone has
                mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
        if stat.S_IMODE(status.st_mode) != mode:
            path.chmod(mode)
