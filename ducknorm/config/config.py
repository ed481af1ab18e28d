"""A loaded pipeline: its settings, and where they came from."""

import inspect
import os
import sys
import unicodedata
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ducknorm.config import yaml_text
from ducknorm.config.digest import digest_of, stable_dump
from ducknorm.config.schema import UNFIT_FOR_A_NAME, OutputSettings, Settings
from ducknorm.config.variables import Variables
from ducknorm.errors import InputError
from ducknorm.runtime.state import State
from ducknorm.transforms.sql.export import split_table_name
from ducknorm.transforms.sql.quoting import shown_name

_LEARNING = {
    "target",
    "normalize",
    "keep",
    "columns",
    "normalize_target",
    "fit_where",
    "by",
    "fill_missing",
    "evaluate",
}
_OPERATING = {"schedule", "dask", "lock_timeout", "data_docs", "keep_previous"}


@dataclass(frozen=True)
class Origin:
    """Names the place of a setting in error messages."""

    label: str
    places: dict[yaml_text.Path, str] = field(default_factory=dict)
    """The file and line of each key, by its path in lower case."""
    overridden: dict[yaml_text.Path, str] = field(default_factory=dict)

    def locate(self, *path: str | int) -> str:
        keys = ".".join(str(part) for part in path if isinstance(part, str))
        for known, flag in self.overridden.items():
            if path[: len(known)] == known:
                return f"{flag} {keys}" if flag == "--set" else flag
        for end in range(len(path), 0, -1):
            if place := self.places.get(yaml_text.folded(path[:end])):
                is_inherited = not place.startswith(f"{self.label}:")
                return f"{place}: {keys}" + f" (for {self.label})" * is_inherited
        return f"{self.label}: {keys}" if keys else self.label


@dataclass(frozen=True)
class Config:
    settings: Settings = field(repr=False)
    path: Path
    written: dict[str, Any]
    """The keys as the file has them, with overrides applied and `${VAR}` unexpanded."""
    origin: Origin
    variables: Variables

    @property
    def name(self) -> str:
        stem = unicodedata.normalize("NFC", self.path.stem)
        return self.settings.name or UNFIT_FOR_A_NAME.sub("_", stem)

    @property
    def state(self) -> State:
        return State.beside(self.path)

    @property
    def database(self) -> Path | None:
        return self.resolve(self.settings.database) if self.settings.database else None

    @property
    def output(self) -> OutputSettings:
        *schema, table = split_table_name(self.settings.source.table or "_") or ["_"]
        return self.settings.output or OutputSettings(
            table=shown_name(*schema, f"{table}_normalized")
        )

    @cached_property
    def fit_text(self) -> bytes:
        """The contents of the file that `fit` names."""
        path = self.resolve(self.settings.fit or "")
        try:
            return path.read_bytes()
        except OSError as error:
            remedy = "Write it with `ducknorm export --format json`, beside the YAML."
            message = f"cannot read {path}: {error.strerror}. {remedy}"
            raise InputError(self.problem(message, "fit")) from None

    def resolve(self, path: str) -> Path:
        return Path(os.path.normpath(self.path.parent / Path(path).expanduser()))

    def problem(self, message: str, *path: str | int) -> str:
        return f"{self.origin.locate(*path)}: {message}"

    def written_as(self, key: str) -> Any:
        """Return a setting for a digest, in which a `${VAR}` counts by name and not by value."""
        if self.variables.occur_in(self.written.get(key)):
            return self.written[key]
        return stable_dump(self.settings, include={key}).get(key)

    def changed(self, **settings: Any) -> "Config":
        """The config to log for a variant of this one."""
        return replace(self, written=self.written | settings)

    def filled(self) -> dict[str, Any]:
        """Every setting, with defaults filled in and `${VAR}` unexpanded."""
        defaults = self.settings.model_dump(mode="json", exclude_none=True)
        defaults |= {"name": self.name, "output": self.output.model_dump(exclude_none=True)}
        given = {key: value for key, value in self.written.items() if value is not None}
        filled = self.variables.hide_in(defaults) | given
        evaluate = {key.lower(): value for key, value in filled["evaluate"].items()}
        filled["evaluate"] = defaults["evaluate"] | evaluate
        return {key: filled[key] for key in Settings.model_fields if key in filled}

    def digest(self) -> str:
        """A digest of everything that can change the output or the verdict."""
        values = stable_dump(self.settings, exclude=_OPERATING)
        values |= {"name": self.name, "output": stable_dump(self.output)}
        if self.settings.fit:
            values["fit"] = self.fit_text
        return digest_of([values, self._users_code()])

    def learning_digest(self) -> str:
        """A digest of the settings that shape the fit. A `${VAR}` counts by name, not by value."""
        values = stable_dump(self.settings, include=_LEARNING)
        for key in _LEARNING:
            if self.variables.occur_in(self.written.get(key)):
                values[key] = self.written[key]
        return digest_of(values)

    def _users_code(self) -> list[str]:
        """The source of each module that a `module:function` method comes from."""
        settings = self.settings
        specs = [settings.normalize, settings.normalize_target, *settings.columns.values()]
        methods = [name for spec in specs for name, _ in spec.steps]
        modules = sorted({name.partition(":")[0] for name in methods if ":" in name})
        try:
            return [inspect.getsource(sys.modules[module]) for module in modules]
        except (OSError, TypeError):  # defined in a notebook: assume that it has changed
            return [os.urandom(8).hex()]
