"""Matching the user's checks with a table's columns. Loads no Great Expectations."""

from collections.abc import Mapping, Sequence
from typing import Any

from ducknorm.config.checks import Between, CheckEntry, Normality
from ducknorm.config.config import Config
from ducknorm.transforms.names import Names
from ducknorm.transforms.recipe import NUMERIC, Kind, target_output


class CheckColumns:
    """The columns that the checks under `key` may name. Problems collect in `names.problems`.

    `kinds` has the source's columns, and `outputs` the output's name for each fitted one.
    New rows often have no target yet, so when `lenient`, checks may name an absent target.
    """

    def __init__(
        self,
        config: Config,
        kinds: Mapping[str, Kind],
        outputs: Mapping[str, str],
        lenient: bool,
        key: str,
    ) -> None:
        target = config.settings.target or ""
        lacks_target = lenient and target and not Names(kinds).find(target)
        self.absent = {target, target_output(target)} if lacks_target else set()
        self.normalized = list(outputs.values())
        self.names = Names([*kinds, *self.normalized, *sorted(self.absent)], config.origin.locate)
        self.entries: list[CheckEntry] = getattr(config.settings, key)
        self.between: list[tuple[str, Between]] = []
        self.normality: list[tuple[str, Normality]] = []
        numeric = self.normalized + [column for column, kind in kinds.items() if kind in NUMERIC]
        fitted = {output: column for column, output in outputs.items()}
        for i, entry in enumerate(self.entries):
            if between := entry.between:
                fault = "is not numeric. Use expect_column_values_to_be_between for it"
                columns = self._selected(between.columns, numeric, fault, key, i, "between")
                self.between += [(column, between) for column in columns]
            if normality := entry.normality:
                fault = "is not normalized. Use expect_column_values_to_be_normal for it"
                path = key, i, "normality"
                columns = self._selected(normality.columns, self.normalized, fault, *path)
                self.normality += [(fitted[column], normality) for column in columns]

    def _selected(
        self, selectors: Sequence[str], allowed: Sequence[str], fault: str, *path: Any
    ) -> list[str]:
        chosen: dict[str, None] = {} if selectors else dict.fromkeys(self.normalized)
        for selector in selectors:
            matches = self.names.select(selector, *path)
            if matches and not set(matches) & {*allowed, *self.absent}:
                self.names.complain(path, f"{selector!r} {fault}.")
            chosen |= dict.fromkeys(match for match in matches if match in allowed)
        return list(chosen)
