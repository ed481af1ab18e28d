"""The keys of a pipeline's YAML. Defaults are written here and nowhere else."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    model_validator,
)

from ducknorm.config.base import OneOrMany, Section, Word
from ducknorm.config.checks import CheckEntry
from ducknorm.config.guard import Guard, Level, one_level_for_all
from ducknorm.config.incremental import Incremental
from ducknorm.config.schedule import Schedule
from ducknorm.config.yaml_text import Path
from ducknorm.transforms.evaluation.classes import Task
from ducknorm.transforms.evaluation.models import Model
from ducknorm.transforms.missing_values import parse_codes
from ducknorm.transforms.recipe import FillMissing, FitOptions, OnInvalid, OutOfRange, Policy
from ducknorm.transforms.spec import Spec

UNFIT_FOR_A_NAME = re.compile(r"[^\w .+()-]|^[. ]")

Method = Annotated[Spec, PlainValidator(Spec.parse), PlainSerializer(Spec.written)]


def _or_bare(key: str, section: type[Section]) -> BeforeValidator:
    """Let a bare name stand for `{key: name}`."""
    return BeforeValidator(
        lambda value: value if isinstance(value, dict) else {key: value},
        json_schema_input_type=str | section,
    )


def _name(value: str) -> str:
    value = unicodedata.normalize("NFC", value)
    unmarked = "".join(char for char in value if not unicodedata.category(char).startswith("M"))
    if UNFIT_FOR_A_NAME.search(unmarked) or not 0 < len(value.encode()) <= 120:
        raise ValueError("a name has up to 120 letters, digits, spaces and _ - . + ( )")
    return value


class SourceSettings(Section):
    table: str | None = None
    """A table or view."""
    query: str | None = None
    """One SELECT statement."""
    file: str | None = None
    """Parquet, CSV or JSON Lines. May be a glob."""
    options: dict[str, Any] = {}
    """For the file's reader."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(bool(value) for value in (self.table, self.query, self.file)) != 1:
            raise ValueError("give a table's name, or {query: SELECT ...}, or {file: path}")
        if self.options and not self.file:
            raise ValueError("options belong to a file source. Remove them.")
        return self


class OutputSettings(Section):
    table: str | None = None
    file: str | None = None
    """A Parquet file."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.table) == bool(self.file):
            raise ValueError("give a table's name, or {file: out.parquet}")
        if self.file and not self.file.lower().endswith((".parquet", ".pq")):
            raise ValueError("an output file is Parquet, so end its name with .parquet")
        return self


class Evaluate(Section):
    model: Annotated[Model, Word] = "ridge"
    folds: int = Field(default=5, ge=2, le=50)
    order_by: str | None = None
    """Train on earlier rows and test on later ones."""
    group_by: str | None = None
    """Keep the rows of each group in one fold."""
    task: Annotated[Task, Word] | None = None
    """Unset, a target of text, booleans or two different numbers is classes."""
    with_: OneOrMany = Field(default=[], alias="with")
    """Names or globs of kept or categorical columns that your model also sees."""

    @model_validator(mode="after")
    def _one_scheme(self) -> Self:
        if self.order_by and self.group_by:
            raise ValueError("give order_by or group_by, not both")
        return self


class Settings(Section):
    """One ducknorm pipeline."""

    extends: str | None = None
    """A YAML file whose keys are the defaults. Mappings merge, and the rest is replaced."""
    database: str | None = None
    """A DuckDB file. Paths are relative to the YAML file."""
    source: Annotated[SourceSettings, _or_bare("table", SourceSettings)]
    """A table or view, {query: SELECT ...}, or {file: path}."""
    target: str | None = None
    """The column that R² is computed for. It is never changed."""
    name: Annotated[str, AfterValidator(_name)] | None = None
    """Of the experiment, model and deployment. The default is the YAML file's stem."""
    output: Annotated[OutputSettings, _or_bare("table", OutputSettings)] | None = None
    """A table, or {file: out.parquet}. The default is <table>_normalized."""
    normalize: Method = Field("auto", validate_default=True)
    """The method for every numeric column that is not named under columns or keep."""
    keep: OneOrMany = []
    """Names or globs of columns to pass through."""
    columns: dict[str, Method] = {}
    """From a name or glob to a method, {method: options}, or a list of steps."""
    normalize_target: Method = Field("none", validate_default=True)
    """Adds <target>_normalized."""
    fit_where: str | None = None
    """A SQL condition for the rows to learn from. All rows are transformed."""
    by: OneOrMany = []
    """One fit for each group of these columns."""
    missing_values: Annotated[
        dict[str, list[int | float]],
        BeforeValidator(parse_codes, json_schema_input_type=list[float] | dict[str, list[float]]),
    ] = {}
    """Numbers that mean missing, such as [-999]; or a mapping from names or globs to such lists."""
    fill_missing: Annotated[FillMissing, Word] | None = None
    """Gives a feature's missing values the median of its fitted rows. Unset leaves NULLs."""
    out_of_range: Annotated[OutOfRange, Word] | None = None
    """For values outside the fitted range. Unset is extend, with a gate on promised ranges."""
    on_invalid: Annotated[OnInvalid, Word] = "error"
    """For infinities, and values outside a method's domain."""
    evaluate: Evaluate = Evaluate()
    """The model and folds behind R² and auto."""
    checks: list[CheckEntry] = []
    """Your own checks, on top of the built-in ones."""
    source_checks: list[CheckEntry] = []
    """Like checks, but on the source's own values."""
    guard: Annotated[
        Guard, BeforeValidator(one_level_for_all, json_schema_input_type=bool | Level | Guard)
    ] = Guard()
    """Judges the source against what the pipeline published before."""
    fit: str | None = None
    """An exported fit to use. Nothing is then learned, and no stored state is needed."""
    keep_previous: bool = True
    """Keep the output before this one, for `ducknorm rollback`."""
    incremental: Annotated[Incremental, _or_bare("column", Incremental)] | None = None
    """After the first run, process only the rows that are new by this column. Freezes the fit."""
    refit: Annotated[Literal["always", "on_drift", "never"], Word] = "always"
    """When a run learns again instead of using the published fit."""
    schedule: Schedule | None = None
    """When `ducknorm serve` runs the pipeline."""
    dask: str | None = None
    """A Dask scheduler's address, or local."""
    lock_timeout: float = Field(60, ge=0, le=86400)
    """Seconds to wait for a locked database, or for another run of this pipeline."""
    data_docs: bool = False
    """Also log Great Expectations' Data Docs, whose pages load scripts from the internet."""

    @model_validator(mode="before")
    @classmethod
    def _frozen_if_incremental(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        given = {str(key).lower() for key, value in data.items() if value is not None}
        return (
            data | {"refit": "never"} if "incremental" in given and "refit" not in given else data
        )

    @property
    def policy(self) -> Policy:
        return Policy(self.out_of_range or "extend", self.on_invalid)

    @property
    def target_spec(self) -> Spec | None:
        return None if self.normalize_target.label == "none" else self.normalize_target

    @property
    def fit_options(self) -> FitOptions:
        return FitOptions(
            normalize=self.normalize,
            columns=self.columns,
            keep=self.keep,
            by=self.by,
            target=self.target,
            target_spec=self.target_spec,
            policy=self.policy,
            model=self.evaluate.model,
            missing_values=self.missing_values,
            fill_missing=self.fill_missing,
            order_by=self.evaluate.order_by,
            group_by=self.evaluate.group_by,
            task=self.evaluate.task,
            context=self.evaluate.with_,
            grows_by=self.incremental.column if self.incremental else None,
        )

    def conflicts(self) -> Iterator[tuple[Path, str]]:
        """The place and message of each setting that is valid alone, but not with the others."""
        source, output = self.source, self.output
        if self.extends:
            yield ("extends",), "this can only be set in the YAML file itself."
        if not self.database and (source.table or (output and output.table)):
            remedy = "Add `database: warehouse.duckdb`, or use {file: path}."
            yield ("source" if source.table else "output",), f"a table needs a database. {remedy}"
        if not source.table and not output:
            remedy = "Add `output: {file: out.parquet}` or a table."
            yield ("source",), f"a query or file source needs an output. {remedy}"
        if self.normalize_target.planner == "monotone":
            yield ("normalize_target",), "monotone is for features. Use auto or a plain method."
        if self.dask and not (source.file and output and output.file):
            message = (
                "Dask workers cannot share a DuckDB database. Use Parquet files that every worker "
                "can reach, as both `source: {file: ...}` and `output: {file: ...}`."
            )
            yield ("dask",), message
        if self.fit and self.refit == "on_drift":
            yield ("refit",), "with `fit`, nothing is ever learned. Remove one of the two keys."
        if self.incremental and self.refit == "always":
            message = (
                "with `incremental`, old rows keep their values, so the fit cannot change on every "
                "run. Remove this key, and use `ducknorm run --refit` when you want a new fit."
            )
            yield ("refit",), message
        for i, entry in enumerate(self.source_checks):
            if entry.r2:
                yield ("source_checks", i), "r2 judges the normalized table. Move it under checks."
        if not self.target:
            for path in self._needing_a_target():
                yield path, "this needs a target. Add `target: <column>`."

    def _needing_a_target(self) -> Iterator[Path]:
        yield from (("checks", i) for i, entry in enumerate(self.checks) if entry.r2)
        if self.target_spec:
            yield ("normalize_target",)
        if any(spec.planner == "monotone" for spec in (self.normalize, *self.columns.values())):
            yield ("normalize",)
