"""Getting a state folder's MLflow store ready: creating, migrating and relocating it."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from ducknorm.errors import DucknormError
from ducknorm.runtime import mlflow_internals
from ducknorm.runtime.progress import say
from ducknorm.runtime.state import State, creating, is_created, path_of

_BUSY_SECONDS = 60  # another pipeline's run may be writing to the same store


def make_ready(state: State) -> None:
    """Leave a store of the installed MLflow's schema, whose locations are in this folder."""
    make_readable(state)
    with closing(_open(state.mlflow_database)) as store:
        moved = bool(_former_roots(store, state))
    if moved:
        with creating(state.mlflow_database):
            _relocate(state)


def make_readable(state: State) -> None:
    """Create or migrate the store, if need be. One that needs neither is not written to."""
    database = state.mlflow_database
    if is_created(database) and _is_current(database):
        return
    state.make()
    with creating(database):
        if not database.exists():
            from mlflow import MlflowClient

            mlflow_internals.forget_store(state.tracking_uri)
            MlflowClient(state.tracking_uri, state.tracking_uri)
        elif not _is_current(database):
            _migrate(state)


def _open(database: Path) -> sqlite3.Connection:
    return sqlite3.connect(database, timeout=_BUSY_SECONDS)


def _revision(database: Path) -> str:
    try:
        with closing(_open(database)) as store:
            return store.execute(mlflow_internals.REVISION).fetchone()[0]
    except (sqlite3.DatabaseError, TypeError) as error:
        raise DucknormError(
            f"cannot read the MLflow store {database} ({error}). Check its permissions, or "
            "restore it from a backup."
        ) from error


def _is_current(database: Path) -> bool:
    return _revision(database) == mlflow_internals.revisions()[0]


def _migrate(state: State) -> None:
    """Back the store up and migrate it. Migrations are not atomic, so they run on a copy."""
    database = state.mlflow_database
    revision = _revision(database)
    if revision not in mlflow_internals.revisions():
        raise DucknormError(
            f"the MLflow store {database} was written by a newer MLflow (schema {revision}). "
            f"Upgrade ducknorm and MLflow, or restore a copy from {state.backups}."
        )
    backup = state.make(state.backups.name) / f"mlflow-{revision}.db"
    say(f"migrating the MLflow store, after a backup to {backup}")
    _copy_database(database, backup)
    draft = state.backups / "migrating.db"
    try:
        _copy_database(database, draft)
        mlflow_internals.upgrade(draft)
        _copy_database(draft, database)
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise DucknormError(
            f"cannot migrate the MLflow store {database} ({cause}). It is as it was. Mend the "
            "cause and run again."
        ) from error
    finally:
        draft.unlink(missing_ok=True)


def _copy_database(source: Path, target: Path) -> None:
    """Replace the target's contents in one transaction, which its open connections then see."""
    with closing(_open(source)) as reader, closing(_open(target)) as writer:
        reader.backup(writer)


def _former_roots(store: sqlite3.Connection, state: State) -> list[str]:
    """Return the URIs that the store has for the artifact folder, other than today's."""
    roots = store.execute(mlflow_internals.OUR_ARTIFACT_ROOTS)
    return [root for (root,) in roots if path_of(root) != state.artifacts]


def _relocate(state: State) -> None:
    """Point the store's absolute locations at today's folder, in one transaction."""
    with closing(_open(state.mlflow_database)) as store, store:
        roots = _former_roots(store, state)
        for root in roots:
            _fetch_strays(store, path_of(root), state.artifacts)
        for root in roots:
            for statement in mlflow_internals.MOVE_LOCATIONS:
                store.execute(statement, {"old": root, "new": state.artifacts.as_uri()})
            _follow_configs(store, path_of(root).parent, state.folder)


def _fetch_strays(store: sqlite3.Connection, former: Path, root: Path) -> None:
    """Copy in the artifacts that only the former place has.

    Releases that did not relocate went on writing there after a move.
    """
    for (uri,) in store.execute(mlflow_internals.ARTIFACT_FOLDERS).fetchall():
        stray = path_of(uri or "")
        if not stray.is_relative_to(former):
            continue
        target = root / stray.relative_to(former)
        if not target.exists() and os.path.isdir(stray):
            draft = target.with_suffix(".draft")
            shutil.copytree(stray, draft, dirs_exist_ok=True)
            draft.rename(target)


def _follow_configs(store: sqlite3.Connection, former: Path, folder: Path) -> None:
    """Update the paths of the YAML files that moved with the state folder, for `--from-run`."""
    for (written,) in store.execute(mlflow_internals.CONFIG_PATHS).fetchall():
        moved = folder.parent / Path(written).name
        if Path(written).parent == former.parent and moved.exists():
            store.execute(mlflow_internals.MOVE_CONFIG_PATH, {"old": written, "new": str(moved)})
