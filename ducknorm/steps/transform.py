"""Writing the normalized rows where no reader looks."""

from dataclasses import dataclass, replace
from functools import partial

from ducknorm.engines import passes
from ducknorm.steps.match_rows import Matched
from ducknorm.steps.open_workspace import Workspace
from ducknorm.steps.profile_rows import Profile
from ducknorm.transforms.table_fit import TableFit
from ducknorm.warehouse.outputs import Growing, Stamp


@dataclass(frozen=True)
class Staged:
    relation: str
    """SQL for the staged rows."""
    stamp: Stamp
    written: passes.Written
    warnings: list[str]
    whole: str
    """SQL for all rows that the output will have, which are more if the staged ones are a batch."""


def transform(
    workspace: Workspace,
    profile: Profile,
    fit: TableFit,
    run_id: str,
    growing: Growing | None = None,
    alone: Matched | None = None,
) -> Staged:
    """Apply the fit to every profiled row, and stage the result under this run's stamp.

    With `alone`, the rows are only a batch, which is to replace its ranges of the output.
    """
    config, engine, columns = workspace.config, profile.source.engine, profile.columns
    rows = alone.rows_after if alone else profile.source.snapshot.rows
    stamp = Stamp(config.name, run_id, workspace.request.stamped_as, rows, profile.digest, growing)
    sinks = workspace.output.stage(stamp, len(engine.parts), alone.ranges if alone else None)
    if path := sinks[0].path:
        engine.require_shared([path.parent], config.origin.locate("output"))
    row_bytes = profile.survey.row_bytes
    columns = replace(columns, shape=replace(columns.shape, huge_values=row_bytes.has_huge_values))
    most_rows = row_bytes.rows_at_once()
    write = partial(passes.write_transformed, columns=columns, fit=fit, most_rows=most_rows)
    jobs = [partial(write, sink=sink) for sink in sinks]
    written = engine.reduce("transforming", jobs)
    profile.source.snapshot.confirm_unchanged()
    warnings = written.tally.enforce(fit, columns.names, columns.inverse)
    return Staged(
        workspace.output.staged(), stamp, written, warnings, workspace.output.to_be_published()
    )
