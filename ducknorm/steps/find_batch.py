"""Under `incremental`: finding the rows to redo, or the reason why all must be."""

import datetime as dt
from dataclasses import asdict, dataclass, replace

from ducknorm.config.config import Config
from ducknorm.config.digest import digest_of
from ducknorm.errors import InputError, counted
from ducknorm.runtime.progress import say
from ducknorm.steps.choose_basis import Basis, Reuse
from ducknorm.steps.find_published import Published
from ducknorm.steps.match_rows import Matched, match_rows
from ducknorm.steps.open_source import Source, growing_column
from ducknorm.steps.open_workspace import Workspace
from ducknorm.tracking.logged_run import OUTPUT_DIGEST, REUSED
from ducknorm.transforms.names import Names
from ducknorm.transforms.table_fit import TableFit
from ducknorm.warehouse import catalog
from ducknorm.warehouse.changes import Changes, Growth
from ducknorm.warehouse.connection import blaming
from ducknorm.warehouse.outputs import Growing


@dataclass(frozen=True)
class Batch:
    """How a source differs from a growing output."""

    changes: Changes
    matched: Matched | None
    """None if the published fit cannot be applied to the rows."""
    rebuild: str | None
    """Why every row must be written again, if it must."""
    is_edited: bool = False

    @property
    def notes(self) -> list[str]:
        if self.rebuild:
            return [f"Every row was written again, because {self.rebuild}."]
        notes = ["The output had been edited, so all rows that the source has were redone."]
        notes = notes if self.is_edited else []
        if expired := self.changes.expired_rows:
            before = f"{self.changes.ranges.column} {self.changes.expired_before}"
            notes.append(
                f"The output keeps {counted(expired, 'row')} from before {before}, as expired."
            )
        return notes

    @property
    def alone(self) -> Matched | None:
        """The rows to write, unless that is all of them."""
        return None if self.rebuild else self.matched


def find_batch(
    workspace: Workspace, source: Source, published: Published, basis: Basis
) -> Batch | None:
    """Compare the source with an output that grew under `incremental`. None if it cannot be."""
    config, stamp = workspace.config, workspace.stamp
    column = growing_column(source)
    assert stamp and stamp.growing
    say("finding the new rows")
    workspace.warehouse.set(parquet_metadata_cache=True)  # many small queries follow
    connection, output = workspace.warehouse.connection, workspace.output.published()
    earlier = Names(source.snapshot.types).find(stamp.growing.column)
    if not earlier or not Names(catalog.column_types(connection, output)).find(earlier):
        return None
    if basis.reuse is Reuse.FIT_UNLESS_DRIFTED:
        basis = replace(basis, reuse=Reuse.FIT)  # until the batch shows otherwise
    rebuild = _why_rebuild(workspace, source, basis, column)
    is_edited = not rebuild and _is_edited(workspace, published)
    growth = Growth(
        connection, source.snapshot.relation, output, earlier, source.snapshot.types[earlier]
    )
    incremental = config.settings.incremental
    lookback: float | dt.timedelta = (
        incremental.lookback if incremental and column == earlier else 0
    )
    with blaming(config.origin.locate("source"), "Correct the source."):
        changes = growth.changes(lookback, stamp.growing.expired_before, redo_all=is_edited)
    fit = basis.frozen_fit if not rebuild else published.last and published.last.fit
    try:
        matched = match_rows(workspace, source, changes, fit, basis.task) if fit else None
    except InputError:
        if not rebuild:
            raise
        matched = None
    return Batch(changes, matched, rebuild, is_edited)


def growing_stamp(source: Source, basis: Basis, batch: Batch | None, run_id: str) -> Growing | None:
    """Return what this run's stamp must say for the next run to add a batch."""
    if not (column := growing_column(source)):
        return None
    expired_before = batch.changes.expired_before if batch and batch.alone else None
    return Growing(column, _basis_digest(source, basis, run_id), expired_before)


def _basis_digest(source: Source, basis: Basis, run_id: str) -> str:
    """Digest what gives the output's rows their values: the fit, its policies and the source."""
    config, fit = source.config, basis.frozen_fit
    learned_by: object = run_id
    if config.settings.fit and fit:  # the file's own policies hold where the YAML sets none
        learned_by = [config.fit_text, asdict(fit.policy), fit.missing_values]
    elif fit and basis.earlier:
        learned_by = basis.earlier.tag(REUSED) or basis.earlier.model_run
    return digest_of(
        [learned_by, _policies(config), config.written_as("source"), source.snapshot.types]
    )


def _policies(config: Config) -> list[object]:
    settings = config.settings
    return [settings.policy.out_of_range, settings.on_invalid, settings.missing_values]


def _why_rebuild(
    workspace: Workspace, source: Source, basis: Basis, column: str | None
) -> str | None:
    request, stamp, fit = workspace.request, workspace.stamp, basis.frozen_fit
    assert stamp and stamp.growing
    if not column:
        return "`incremental` is no longer set"
    if column != stamp.growing.column:
        return "`incremental` names another column"
    if not fit:
        return "the fit is new"
    if request.force:
        return "--force was given"
    if not _has_columns(workspace, source, fit):
        return "the source and the output no longer have the same columns"
    if _basis_digest(source, basis, "") != stamp.growing.basis:
        return "the fit, its policies, the source's definition or a column's type has changed"
    return None


def _has_columns(workspace: Workspace, source: Source, fit: TableFit) -> bool:
    """Tell whether the output has the columns that a batch would have."""
    present = Names(source.snapshot.types)
    expected = source.snapshot.types | {present.find(c) or c: "DOUBLE" for c in fit.columns}
    found = catalog.column_types(workspace.warehouse.connection, workspace.output.published())
    # Parquet has types of its own.
    return list(found) == list(expected) and (
        found == expected or not workspace.config.output.table
    )


def _is_edited(workspace: Workspace, published: Published) -> bool:
    logged = published.last and published.last.tag(OUTPUT_DIGEST)
    return bool(logged) and logged != workspace.output.fingerprint(staged=False)
