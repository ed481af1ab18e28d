"""What the passes read, compute and write."""

from dataclasses import dataclass, field

from ducknorm.transforms.recipe import Policy, Recipe
from ducknorm.transforms.sampling import Sampler
from ducknorm.warehouse.batches import Layout
from ducknorm.warehouse.writing import Shape


@dataclass(frozen=True)
class Columns:
    layout: Layout
    shape: Shape
    names: list[str]
    """What a fit calls each row of a batch. Rows that it does not know are only read."""
    computed: dict[str, str]
    """From the fit's name for each normalized column to the output's, in the order of `names`."""
    guarded: dict[str, int]
    """The source's normalized columns and its numeric target, and where each is in a batch."""
    offsets: dict[str, int]
    policy: Policy
    sampler: Sampler
    warnings: list[str]
    recipe: Recipe | None = None
    """What to learn, unless an existing fit is to be applied."""
    inverse: bool = False
    scoring: Recipe | None = None
    """The target, and the rest of what R² needs."""
    sampled: dict[str, str] = field(default_factory=dict)
    """SQL for what R² needs of a row besides, by its key among a batch's extras."""

    @property
    def positions(self) -> list[int]:
        """Where the normalized columns are in a batch."""
        return [i for i, column in enumerate(self.names) if column in self.computed]
