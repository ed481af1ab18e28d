"""What MLflow knows of a run, as plain values for `history` and `diff`."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from mlflow.entities import Run

from ducknorm.config.config import Config
from ducknorm.errors import InputError
from ducknorm.result import ResultJson, failed_checks
from ducknorm.tracking.store import COMMAND, MODEL_RUN, STATUS, USES_A_VERSION, Store, status_tag


def existing_store(config: Config) -> Store:
    """Open the pipeline's store for reading. It is never created."""
    if not config.state.has_store:
        raise InputError(
            f"the pipeline {config.name!r} has no runs: there is no MLflow store in "
            f"{config.state.folder}. Run it first, or set DUCKNORM_HOME or MLFLOW_TRACKING_URI "
            "as its runs do."
        )
    return Store(config.state, config.name, relocate=False)


@dataclass(frozen=True)
class RunFacts:
    name: str
    run_id: str
    started: str
    """In ISO 8601, and UTC."""
    command: str
    status: str
    version: int | None
    current: bool
    """Whether that version has the alias."""
    rows: int | None
    r2_before: float | None
    r2_after: float | None
    pinned: bool
    accepted: bool
    problem: str | None
    """The first check that blocked or warned, or the error of a run that failed."""

    @classmethod
    def of(cls, store: Store, run: Run) -> Self:
        tags, metrics = run.data.tags, run.data.metrics
        # A run has no status until it ends, or until the next run finds it killed.
        # The first release tagged an `apply` as published.
        status = status_tag(tags.get(STATUS, "unfinished"), tags.get(COMMAND))
        has_findings = status == "rejected" or (
            status in ("published", "applied") and metrics.get("checks_warned")
        )
        result = store.result_of(run.info.run_id) if has_findings else None
        version = store.version_from(model_run(run)) if status in USES_A_VERSION else None
        current = store.version(None) if version else None
        rows = metrics.get("rows", result["rows"] if result else None)
        started = datetime.fromtimestamp(run.info.start_time / 1000, UTC)
        return cls(
            name=store.name,
            run_id=run.info.run_id,
            started=started.isoformat(timespec="seconds"),
            command=tags.get(COMMAND, "run"),
            status=status,
            version=int(version.version) if version else None,
            current=bool(version and current and current.version == version.version),
            rows=None if rows is None else int(rows),
            r2_before=metrics.get("r2_before"),
            r2_after=metrics.get("r2_after"),
            pinned="ducknorm.pinned" in tags,
            accepted="ducknorm.accepted" in tags,
            problem=_problem(run, status, result),
        )


def model_run(run: Run) -> str:
    """Return the id of the run that logged the fit that this one used."""
    return run.data.tags.get(MODEL_RUN, run.info.run_id)


def _problem(run: Run, status: str, result: ResultJson | None) -> str | None:
    if status == "error":
        return run.data.tags.get("mlflow.note.content", "").strip().partition("\n")[0] or None
    failed = failed_checks(result) if result else []
    kind = "only a trial: " if result and result.get("trial") else ""
    return next(
        (f"{kind}{check}" if check.blocks else f"warning: {check}" for check in failed), None
    )
