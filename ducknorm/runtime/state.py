"""The state folder: where things are in it, and the locks that let processes share it."""

import hmac
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes, urlparse

from filelock import FileLock, Timeout

from ducknorm.errors import DucknormError


@dataclass(frozen=True)
class State:
    folder: Path

    @classmethod
    def beside(cls, config_path: Path) -> "State":
        chosen = os.environ.get("DUCKNORM_HOME") or config_path.parent / ".ducknorm"
        return cls(Path(chosen).expanduser().absolute())

    @property
    def tracks_locally(self) -> bool:
        return self.tracking_uri == sqlite_uri("sqlite", self.mlflow_database)

    @property
    def tracking_uri(self) -> str:
        return os.environ.get("MLFLOW_TRACKING_URI") or sqlite_uri("sqlite", self.mlflow_database)

    @property
    def mlflow_database(self) -> Path:
        return self.folder / "mlflow.db"

    @property
    def artifacts(self) -> Path:
        return self.folder / "artifacts"

    @property
    def backups(self) -> Path:
        return self.folder / "backups"

    @property
    def has_store(self) -> bool:
        """Whether there is an MLflow store to read, without creating one."""
        return not self.tracks_locally or is_created(self.mlflow_database)

    @property
    def prefect_home(self) -> Path:
        return self.folder / "prefect"

    def make(self, *parts: str) -> Path:
        """Create and return a folder inside the state folder, which only its owner can read."""
        if not self.folder.is_dir():
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self.folder / ".gitignore").write_text("*\n")
        path = self.folder.joinpath(*parts)
        path.mkdir(parents=True, exist_ok=True)
        return path

    def prefect_password(self) -> str:
        """The local Prefect server's `user:password`, which is made on first use."""
        path = self.make("prefect") / "password"
        with FileLock(path.with_suffix(".lock")):
            if not path.exists() or not path.read_text().strip():
                path.touch(mode=0o600)
                path.write_text(f"ducknorm:{secrets.token_urlsafe(24)}\n")
            return path.read_text().strip()

    def mlflow_token(self) -> str:
        """What signs a browser in to the local MLflow UI. It does not give the password away."""
        return hmac.new(self.prefect_password().encode(), b"mlflow", "sha256").hexdigest()[:40]

    def is_running(self, pipeline: str) -> bool:
        return is_locked(self._lock_file(pipeline))

    def _lock_file(self, pipeline: str) -> Path:
        return self.make("locks") / f"{pipeline}.lock"

    @contextmanager
    def exclusive(
        self, pipeline: str, timeout: float, waiting: Callable[[str], None]
    ) -> Iterator[Path]:
        """Keep other runs of the pipeline out, and lend an empty scratch folder meanwhile."""
        lock = FileLock(self._lock_file(pipeline), thread_local=False)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            waiting(f"waiting for another run of {pipeline}")
            try:
                lock.acquire(timeout=timeout)
            except Timeout:
                raise DucknormError(
                    f"another run of {pipeline!r} was still going after {timeout:g} s. Wait for "
                    "it, or raise lock_timeout."
                ) from None
        scratch = self.folder / "scratch" / pipeline
        try:
            shutil.rmtree(scratch, ignore_errors=True)
            yield self.make("scratch", pipeline)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
            lock.release()


def is_locked(path: Path) -> bool:
    try:
        with FileLock(path, timeout=0):
            return False
    except Timeout:
        return True


def sqlite_uri(scheme: str, path: Path) -> str:
    return f"{scheme}:///{str(path).replace('%', quote('%')).replace('?', quote('?'))}"


def path_of(file_uri: str) -> Path:
    """Return the path that `Path.as_uri` encoded."""
    return Path(os.fsdecode(unquote_to_bytes(urlparse(file_uri).path)))


def is_created(database: Path) -> bool:
    """Tell whether a SQLite store exists, and its creation was finished."""
    return database.exists() and not database.with_suffix(".unfinished").exists()


@contextmanager
def creating(database: Path) -> Iterator[None]:
    """Let one process at a time create or migrate a SQLite store.

    A store whose creation was cut short holds nothing yet, and is started again.
    """
    database.parent.mkdir(parents=True, exist_ok=True)
    unfinished = database.with_suffix(".unfinished")
    with FileLock(database.with_suffix(".lock")):
        if unfinished.exists():
            for leftover in database.parent.glob(f"{database.name}*"):
                leftover.unlink()
        if not database.exists():
            unfinished.touch()
        yield
        unfinished.unlink(missing_ok=True)
