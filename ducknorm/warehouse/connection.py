"""Opening DuckDB: waiting for its lock, bounding its memory, and leaving it as it was found."""

import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import duckdb

from ducknorm.errors import DucknormError, InputError
from ducknorm.transforms.sql.quoting import name, text

SCRATCH = "__ducknorm_scratch"
Connection = duckdb.DuckDBPyConnection

T = TypeVar("T")

_QUIET = "SET enable_progress_bar = false"
_OFFLINE: dict[str, Any] = {"autoinstall_known_extensions": False}
_POLL_SECONDS = 0.1
_PRINT_HEADER = "import sys; sys.stdout.buffer.write(open(sys.argv[1], 'rb').read(16))"
_MACHINE_FAULTS = (
    duckdb.OutOfMemoryException,
    duckdb.InternalException,
    duckdb.FatalException,
    duckdb.InterruptException,
)


def in_memory() -> Connection:
    """Open a database with no file. It does not spill, which would be to the working directory."""
    return duckdb.connect(config=_OFFLINE | {"temp_directory": ""})


def cursor(connection: Connection) -> Connection:
    """Open another connection to the same database, which can work while the first one streams."""
    other = connection.cursor()
    other.execute(_QUIET).fetchall()
    return other


def is_interrupt(error: BaseException) -> bool:
    """Tell whether this is what DuckDB makes of a KeyboardInterrupt during a query."""
    is_signal = type(error) is RuntimeError and str(error) == "Query interrupted"
    return is_signal or isinstance(error, duckdb.InterruptException)


def interruptibly(connection: Connection, work: Callable[[], T]) -> T:
    """Do `work` in another thread, and stop the connection's query on Ctrl-C.

    This is for a query that may take long, which DuckDB's threads would go on with after Ctrl-C,
    or that calls back into Python, where Ctrl-C would become the query's error.
    """
    with ThreadPoolExecutor(1) as thread:
        result = thread.submit(work)
        try:
            while not result.done():
                wait([result], _POLL_SECONDS)
        finally:
            while not result.done():  # an interrupt between two statements is lost
                connection.interrupt()
                wait([result], _POLL_SECONDS)
    return result.result()


def with_enough_memory(connection: Connection, work: Callable[[], T]) -> T:
    """Do `work`, and again with half as much memory more for as long as it runs out.

    DuckDB holds 2,048 rows and whole Parquet pages at once, and their size is not known beforehand.
    """
    while True:
        try:
            return work()
        except RuntimeError as error:  # Ctrl-C may land in any small query of a pass
            if is_interrupt(error):
                raise KeyboardInterrupt from None
            raise
        except (duckdb.Error, OSError) as error:  # Arrow passes DuckDB's errors on as OSError
            is_short = "Out of Memory Error" in str(error)
            limit = _memory_limit(connection) * 3 // 2 if is_short else None
            if limit is None or limit > _duckdbs_memory_limit():
                raise
        connection.execute(f"SET GLOBAL memory_limit = '{limit}B'")


def _memory_limit(connection: Connection) -> int:
    query = "SELECT parse_formatted_bytes(current_setting('memory_limit'))"
    return connection.execute(query).fetchall()[0][0]


def _duckdbs_memory_limit() -> int:
    with in_memory() as connection:
        return _memory_limit(connection)


@contextmanager
def transaction(connection: Connection) -> Iterator[None]:
    """Commit all of the block's statements, or none."""
    connection.execute("BEGIN")
    try:
        yield
        connection.execute("COMMIT")
    except BaseException:
        with suppress(duckdb.Error):
            connection.execute("ROLLBACK")
        raise


def is_disk_full(error: BaseException) -> bool:
    return bool(re.search("No space left|quota exceeded|File too large|disk is full", str(error)))


@contextmanager
def blaming(place: str, remedy: str) -> Iterator[None]:
    """Report what DuckDB refuses as bad input at `place`, unless the machine is at fault."""
    try:
        yield
    except _MACHINE_FAULTS:
        raise
    except duckdb.Error as error:
        if is_disk_full(error):
            raise
        # The excerpt of SQL that follows is cut at any point, so a secret in it could not be
        # hidden.
        cause = re.split(r"\n+(?:LINE \d+|Possible [fS]|The search space)", str(error))[0]
        cause = " ".join(re.sub(r"Original Line:.*\n", "", cause).split())[:600].rstrip(".")
        raise InputError(f"{place}: {cause}. {remedy}") from None


def one_select(connection: Connection, query: str) -> str:
    """Return the query without its semicolon. Anything that could write is refused."""
    statements = connection.extract_statements(query)
    if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
        raise duckdb.InvalidInputException("this is not a single SELECT statement")
    encoded = statements[0].query.encode()
    ends = [at for at, _ in duckdb.tokenize(statements[0].query) if encoded[at] == ord(";")]
    return encoded[: min(ends, default=None)].decode()


class Warehouse:
    """One connection, held from the first read to publishing, with a scratch database beside it."""

    def __init__(
        self,
        database: Path | None,
        scratch: Path,
        *,
        write: bool = False,
        timeout: float = 60,
        waiting: Callable[[str], None] = lambda message: None,
    ) -> None:
        self.scratch = scratch
        self.connection = _connect(database, write, timeout, waiting) if database else in_memory()
        self._before: dict[str, Any] = {}
        self._attached: dict[str, str] = {}
        self.connection.execute(_QUIET)
        self.set(autoinstall_known_extensions=False, preserve_insertion_order=True)
        if not database:
            self.set(temp_directory=str(scratch / "spill"))

    def set(self, **settings: Any) -> None:
        """Change settings until `close`. They are the database's, which a caller may share."""
        for key, value in settings.items():
            self._before.setdefault(key, self.value(f"SELECT current_setting('{key}')"))
            self.connection.execute(f"SET GLOBAL {key} = {text(str(value))}")

    def bound_memory(self, columns: int) -> None:
        """Leave room for the row groups that each thread reads and writes, and no more."""
        threads = self.value("SELECT current_setting('threads')")
        megabytes = 200 + threads * (80 + 4 * columns)
        self.set(memory_limit=f"{megabytes}MB", enable_external_file_cache=False)

    @contextmanager
    def unbounded_memory(self) -> Iterator[None]:
        """Lift `bound_memory` for work that cannot be streamed, such as building an index."""
        bound = self.value("SELECT current_setting('memory_limit')")
        self.set(memory_limit=self._before.get("memory_limit", bound))
        try:
            yield
        finally:
            with suppress(duckdb.Error):  # what was built may not fit under the bound
                self.set(memory_limit=bound)

    def scratch_table(self, table: str) -> str:
        return self._attached_table(table, str(self.scratch / "scratch.duckdb"))

    def uncompressed_table(self, table: str) -> str:
        """Return the name for a table that is quick to write, and spills if memory runs short."""
        return self._attached_table(table, ":memory:")

    def _attached_table(self, table: str, path: str) -> str:
        if path not in self._attached:
            database = f"{SCRATCH}_{id(self)}_{len(self._attached)}"
            self.connection.execute(f"ATTACH {text(path)} AS {database} (READ_WRITE)")
            self._attached[path] = database
        return name(self._attached[path], "main", table)

    def value(self, query: str, *parameters: Any) -> Any:
        rows = self.connection.execute(query, parameters).fetchall()
        return rows[0][0] if rows else None

    def close(self) -> None:
        with suppress(duckdb.Error):
            self.connection.interrupt()  # a query that Ctrl-C left is still running
            for database in self._attached.values():
                self.connection.execute(f"DETACH {database}")
            for key, value in self._before.items():
                self.connection.execute(f"RESET GLOBAL {key}")
                if self.value(f"SELECT current_setting('{key}')") != value:
                    self.connection.execute(f"SET GLOBAL {key} = {text(str(value))}")
        self.connection.close()


def _require_duckdb_file(path: Path) -> None:
    """Refuse another kind of file, for which DuckDB would download an extension.

    Another process reads the header: closing the file in this one would drop DuckDB's lock on it.
    """
    command = [sys.executable, "-I", "-S", "-c", _PRINT_HEADER, str(path)]
    header = subprocess.run(command, capture_output=True, check=False).stdout
    if header and header[8:12] != b"DUCK":
        kind = "a SQLite file" if header.startswith(b"SQLite") else "not a DuckDB file"
        raise InputError(
            f"cannot open the database {path}: it is {kind}. Point `database` at a DuckDB file, "
            "or save the table as Parquet or CSV and write source: {file: path}."
        )


def _connect(path: Path, write: bool, timeout: float, waiting: Callable[[str], None]) -> Connection:
    _require_duckdb_file(path)
    deadline, pause = time.monotonic() + timeout, 0.05
    while True:
        try:
            return duckdb.connect(path, read_only=not write)
        except duckdb.ConnectionException as error:
            if write:
                raise DucknormError(
                    f"{path} is already open in this process with other settings ({error}). "
                    "Close that connection first."
                ) from None
            write = True  # this process has it open for writing, so share that
        except duckdb.Error as error:
            if "Could not set lock" not in str(error):
                remedy = "Point `database` at a DuckDB file."
                with blaming(f"cannot open the database {path}", remedy):
                    raise
            holder = re.search(r"held in (.*?\(PID \d+\))", str(error))
            by = holder[1] if holder else "another process"
            if time.monotonic() >= deadline:
                raise DucknormError(
                    f"{path} is locked by {by}, and stayed so for {timeout:g} s. Close that "
                    "program, or raise lock_timeout."
                ) from None
            waiting(f"waiting for {path.name}, which is locked by {by}")
            time.sleep(pause := min(pause * 2, 1))
