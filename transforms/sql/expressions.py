"""Building a column's SQL as named expressions in nested projections."""

from dataclasses import dataclass, field

import numpy as np

from ducknorm.transforms.sql.quoting import PREFIX, number


@dataclass
class Levels:
    """Named expressions in nested projections, where each level may use the ones before it."""

    levels: list[list[str]] = field(default_factory=list)
    count: int = 0

    def define(self, level: int, expression: str) -> str:
        self.levels += [[] for _ in range(level + 1 - len(self.levels))]
        self.count += 1
        alias = f"{PREFIX}{self.count}"
        self.levels[level].append(f"{expression} AS {alias}")
        return alias

    def over(self, source: str) -> str:
        for level in filter(None, self.levels):
            source = "(SELECT *,\n  " + ",\n  ".join(level) + f"\nFROM {source})"
        return source


@dataclass
class Steps:
    """Builds one column's expression, step by step, from the parameters of its `series`.

    With groups, `group` names the column that picks among the series, counting from 1.
    """

    levels: Levels
    series: slice
    group: str | None = None
    depth: int = 0

    def let(self, expression: str) -> str:
        """Name an expression, so that using it twice computes it once."""
        return self.let_all(expression)[0]

    def let_all(self, *expressions: str) -> list[str]:
        self.depth += 1
        return [self.levels.define(self.depth, expression) for expression in expressions]

    def constants(self, values: np.ndarray) -> str:
        kind = "DOUBLE" if values.dtype.kind == "f" else "BIGINT"
        return self.levels.define(0, f"'[{','.join(map(repr, values.tolist()))}]'::{kind}[]")

    def parameter(self, values: np.ndarray) -> str:
        """Return SQL for the current series' entry of `values`."""
        values = values[self.series]
        if self.group is not None and (values != values[0]).any():
            return f"{self.constants(values)}[{self.group}]"
        return number(values[0]) if values.dtype.kind == "f" else f"({values[0]})"
