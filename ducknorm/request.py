"""What was asked for, beyond the YAML."""

from dataclasses import dataclass, field
from typing import Any, Literal

from ducknorm.config.config import Config


@dataclass(frozen=True)
class Request:
    config: Config
    """With any overrides applied. For `apply`, its source and output are the ones to use."""
    command: Literal["run", "apply"] = "run"
    overrides: dict[str, Any] = field(default_factory=dict)
    from_run: str | None = None
    publish: bool = False
    rechoose: bool = False
    force: bool = False
    version: int | None = None
    inverse: bool = False

    @property
    def trial(self) -> bool:
        return bool(self.overrides or self.from_run) and not self.publish
