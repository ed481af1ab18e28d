"""What was asked for, beyond the YAML."""

from dataclasses import dataclass, field
from typing import Any, Literal

from ducknorm.config.config import Config
from ducknorm.errors import InputError


@dataclass(frozen=True)
class Request:
    config: Config
    """With any overrides applied. For `apply`, its source and output are the ones to use."""
    command: Literal["run", "apply", "rollback"] = "run"
    overrides: dict[str, Any] = field(default_factory=dict)
    from_run: str | None = None
    publish: bool = False
    rechoose: bool = False
    force: bool = False
    refit: bool = False
    accept: bool = False
    adopt: bool = False
    watching: bool = False
    version: int | None = None
    """The model version to use. A run that is given one pins it."""
    inverse: bool = False
    inverse_target: bool = False
    """Narrows `inverse` to predictions of the target."""
    pipeline: Config | None = None
    """For `apply`, the config as it is written."""

    def __post_init__(self) -> None:
        pins = self.command == "run" and self.version is not None
        if self.config.settings.fit and (self.refit or self.rechoose or pins):
            message = (
                "the fit comes from this file, so --refit, --rechoose and rollback --to cannot "
                "change it. Replace the file, or remove this key."
            )
            raise InputError(self.config.problem(message, "fit"))

    @property
    def trial(self) -> bool:
        return bool(self.overrides or self.from_run or self.watching) and not self.publish

    @property
    def stamped_as(self) -> Literal["run", "apply"]:
        """The command that the output's stamp names."""
        return "apply" if self.command == "apply" else "run"

    @property
    def insists(self) -> bool:
        """Whether the run is to go ahead even if nothing has changed."""
        asked = self.force, self.refit, self.rechoose, self.trial, self.from_run, self.version
        return any(asked) or self.command != "run"
