"""What the passes read, compute and write."""

from dataclasses import dataclass

from ducknorm.transforms.recipe import Recipe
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
    offsets: dict[str, int]
    sampler: Sampler
    warnings: list[str]
    recipe: Recipe | None = None
    """What to learn, unless an existing fit is to be applied."""
    inverse: bool = False

    @property
    def positions(self) -> list[int]:
        """Where the normalized columns are in a batch."""
        return [i for i, column in enumerate(self.names) if column in self.computed]
