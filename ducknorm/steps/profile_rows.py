"""The first pass over the source: what is in it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from ducknorm.config.config import Config
from ducknorm.engines import passes
from ducknorm.engines.columns import Columns
from ducknorm.errors import InputError, raise_all
from ducknorm.steps.open_source import Source, open_source, read_only
from ducknorm.steps.resolve_columns import resolve_columns
from ducknorm.transforms.fit_table import Summarize, first_summaries
from ducknorm.transforms.fitter import Summaries
from ducknorm.transforms.kernels.jit import Floats, Ints
from ducknorm.transforms.recipe import Kind, Recipe
from ducknorm.transforms.sampling import Samples
from ducknorm.transforms.summaries.watch import Watcher
from ducknorm.transforms.tally import invalid_message


@dataclass(frozen=True)
class Profile:
    source: Source
    columns: Columns
    survey: passes.Survey
    earlier_rows: int
    """How many rows the last published source had."""

    @property
    def recipe(self) -> Recipe:
        assert self.columns.recipe is not None
        return self.columns.recipe

    @property
    def digest(self) -> str:
        return self._digest(self.source.snapshot.rows, self.survey.digest)

    @property
    def prefix_digest(self) -> str:
        """The digest that the source would have if it ended after `earlier_rows`."""
        return self._digest(self.earlier_rows, self.survey.prefix_digest)

    @property
    def split_digest(self) -> str | None:
        """Tells apart the rows that a fit learns from, where the source alone does not."""
        config = self.source.config
        matters = self.source.snapshot.is_split_stored and config.settings.refit == "always"
        return str(self.survey.split_digest % 2**64) if matters and self.columns.recipe else None

    def _digest(self, rows: int, total: int) -> str:
        text = json.dumps([self.source.snapshot.types, rows, total % 2**64])
        return hashlib.sha256(text.encode()).hexdigest()[:32]

    @cached_property
    def samples(self) -> Samples:
        columns = self.columns
        assert columns.scoring is not None
        return columns.sampler.finish(self.survey.drawn, columns.scoring, columns.layout.grouping)

    @property
    def warnings(self) -> list[str]:
        return self.columns.warnings + (self.samples.warnings if self.columns.recipe else [])


def profile_rows(
    source: Source,
    columns: Columns,
    earlier_rows: int,
    summarized: bool = True,
    places: Ints | None = None,
) -> Profile:
    """Count, digest, sample and summarize the rows. Values that no method takes are refused."""
    config, recipe = source.config, columns.recipe
    summarize = first_summaries(recipe, columns.layout.grouping) if recipe and summarized else None
    survey = source.engine.each(
        "reading",
        passes.survey,
        columns=columns,
        row_hash=source.snapshot.row_hash,
        watcher=Watcher(source.snapshot.rows, earlier_rows, len(columns.names), places),
        summarize=summarize,
    )
    invalid, examples = survey.moments.invalid, survey.moments.invalid_example
    problems = [
        invalid_message(columns.names[i], invalid[i], examples[i], "a normalizer")
        for i in columns.positions
        if invalid[i] and columns.policy.on_invalid == "error"
    ]
    raise_all(problems)
    profile = Profile(source, columns, survey, earlier_rows)
    if recipe and recipe.needs_target() == "monotone" and not profile.samples.scored:
        message = f"monotone has nothing to fit against. {profile.warnings[-1]}"
        raise InputError(config.problem(message, "target"))
    return profile


class ProfiledSource:
    """A profiled table as the source of a fit."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.kinds: Mapping[str, Kind] = profile.source.snapshot.kinds
        self.offsets = profile.columns.offsets
        self.grouping = profile.columns.layout.grouping
        self.summaries = profile.survey.summaries

    def scan(self, summarize: Summarize) -> Summaries:
        layout = self.profile.columns.layout
        job = passes.summarize_learned
        return self.profile.source.engine.each("fitting", job, layout=layout, summarize=summarize)

    def samples(self) -> Samples:
        return self.profile.samples

    def drift_sample(self) -> Floats:
        return self.profile.samples.learned.batch.values


class SampledSource(ProfiledSource):
    """Only the profile's sample, for commands that try fits out after closing the database."""

    def __init__(self, profile: Profile) -> None:
        super().__init__(profile)
        self.summaries = None

    def scan(self, summarize: Summarize) -> Summaries:
        return summarize(self.profile.samples.learned.batch)


def profile_read_only(config: Config) -> Profile:
    """Profile a pipeline's source on this machine, and let go of the database."""
    with read_only(config) as warehouse:
        source = open_source(warehouse, config)
        return profile_rows(source, resolve_columns(source, None), 0, summarized=False)
