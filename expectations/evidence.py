"""The measurements of a run that the checks judge."""

from dataclasses import dataclass

import pandas as pd

from ducknorm.transforms.evaluation.scores import Scores
from ducknorm.transforms.kernels.jit import Floats
from ducknorm.transforms.summaries.summary import Summary
from ducknorm.transforms.table_fit import TableFit
from ducknorm.transforms.tally import Tally


@dataclass(frozen=True)
class Side:
    """The computed columns, before or after. Summaries are exact; the samples are seeded.

    Filled values count as missing.
    """

    summary: Summary
    sample: Floats
    """A sample of the rows that the fit learned from, or of all rows if it was reused."""


@dataclass(frozen=True)
class Evidence:
    fit: TableFit
    columns: list[str]
    rows_in: int
    rows_out: int
    before: Side
    after: Side
    stored: Floats
    """For each column, how many values the staged table really holds."""
    tally: Tally
    learned_rows: int
    """0 when the fit was made from other data."""
    learned: Summary | None
    """The output on the rows that the fit learned from."""
    learned_groups: Summary | None
    """The same for each group of each column."""
    other_sample: Floats | None
    """The input on the rows that the fit did not learn from."""
    inverse: bool
    gate_range: bool
    """Whether leaving a promised range blocks, as it does while `out_of_range` is unset."""
    scores: Scores | None
    drift_judged: bool = False
    """Whether the guards have judged drift already, against the earlier batches."""

    def is_filled(self, column: str) -> bool:
        return column in self.fit.fills and not self.inverse

    def frame(self, side: Side) -> pd.DataFrame:
        return pd.DataFrame(side.sample.T, columns=self.columns)
