"""Finding what the pipeline published before. The stamp is the truth; MLflow is mended from it."""

from contextlib import suppress
from dataclasses import dataclass

from ducknorm.config.config import Config
from ducknorm.errors import DucknormError, InputError
from ducknorm.steps.open_source import read_only
from ducknorm.steps.open_workspace import Workspace, open_output
from ducknorm.tracking.logged_run import RESTORED_BY, SOURCE_DIGEST, LoggedRun
from ducknorm.tracking.ownership import other_owner
from ducknorm.tracking.store import Store, if_present
from ducknorm.tracking.version_description import describe_version
from ducknorm.warehouse.connection import Warehouse


@dataclass(frozen=True)
class Published:
    last: LoggedRun | None
    """The run that made the pipeline's output, even if that has since been dropped."""
    in_output: bool
    """Whether the output has this pipeline's stamp. If so, a `last` of None has been lost."""
    notes: list[str]
    rows: int
    source_digest: str | None
    """Of the source as it was last published."""


def find_published(workspace: Workspace) -> Published:
    """Find the last published run, after finishing what a killed run left undone."""
    request, store = workspace.request, workspace.store
    config = request.pipeline or request.config
    publishes = request.command != "apply" and not request.trial
    owner = other_owner(store, config)
    if owner and publishes and not request.adopt:
        message = (
            f"the name {config.name!r} belongs to another database or output folder in this MLflow "
            f"store ({owner}). Give this pipeline its own `name`, or move the name here, with its "
            "fit and alias, by `ducknorm run --adopt`."
        )
        raise InputError(config.problem(message, "name"))
    run_id = _stamped_run(workspace.warehouse, config)
    if not owner or publishes:
        _finish_killed(store, run_id, workspace.stamp.run_id if workspace.stamp else None)
    last = LoggedRun.find(store, run_id) if run_id else LoggedRun.last_published(store)
    if last is None:
        stamp = workspace.stamp
        source = (stamp.rows, stamp.source_digest) if stamp else (0, None)
        return Published(None, bool(run_id), [], *source)
    notes = _moved_alias(store, last, publishes) if run_id and not owner else []
    if run_id and publishes:
        _make_current(last)
    return Published(last, bool(run_id), notes, last.rows, last.tag(SOURCE_DIGEST))


def mend_after_kill(config: Config) -> None:
    """Bring MLflow in line with the output, for a command that only reads records."""
    state = config.state
    if state.tracks_locally and not state.mlflow_database.exists():
        return
    store = Store(state, config.name, relocate=False)
    if not any(store.runs("attributes.status = 'RUNNING'")):
        return
    # A lock that is held means that the run is alive, and will end its own record.
    with suppress(DucknormError), state.exclusive(config.name, 0, lambda message: None):
        if not other_owner(store, config):
            with read_only(config) as warehouse:
                run_id = _stamped_run(warehouse, config)
                _finish_killed(store, run_id, run_id)


def _stamped_run(warehouse: Warehouse, config: Config) -> str | None:
    _, stamp = open_output(warehouse, config, trial=False).existing()
    is_own = stamp and (stamp.pipeline, stamp.command) == (config.name, "run")
    return stamp.run_id if stamp and is_own else None


def _finish_killed(store: Store, run_id: str | None, applied_run_id: str | None) -> None:
    """Complete a publishing or rollback that reached the output, and end the other open runs."""
    if last := LoggedRun.find(store, run_id):
        rollback = LoggedRun.find(store, last.tag(RESTORED_BY))
        for run, status in ((last, "published"), (rollback, "rolled_back")):
            if run and run.is_open:
                _make_current(last)
                store.end_run(run.id, status)
    store.close_abandoned(applied_run_id)


def _make_current(last: LoggedRun) -> None:
    if last.store.run(last.model_run):
        with if_present():  # someone may have deleted its model; this run then logs a new one
            describe_version(last.store, last.store.make_current(last.run))


def _moved_alias(store: Store, last: LoggedRun, restores: bool) -> list[str]:
    current = store.version(None)
    if not current or current.run_id == last.model_run:
        return []
    fate = "it was moved back" if restores else "the next published run will move it back"
    return [
        f"The alias `current` was set to version {current.version} by hand, but the output holds "
        f"another fit, so {fate}. To go back to that version, output and all, use "
        f"`ducknorm rollback --to {current.version}`."
    ]
