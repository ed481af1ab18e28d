"""Loads a `Config` from a file and overrides, and reports every problem at once."""

import typing
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ducknorm.config import yaml_text
from ducknorm.config.base import Section
from ducknorm.config.config import Config, Origin
from ducknorm.config.extends import read, written_in
from ducknorm.config.schema import Settings
from ducknorm.config.variables import Variables
from ducknorm.errors import InputError, raise_all, suggest


def parse_overrides(assignments: Sequence[str], flag: str = "--set") -> dict[str, Any]:
    """Parse the command line's `key=value` pairs, whose values are YAML."""
    overrides = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals or not key.strip():
            raise InputError(f"{flag} {assignment!r}: write key=value, as in evaluate.folds=10")
        overrides[key.strip()] = yaml_text.parse(value, f"{flag} {key}")[0]
    return overrides


def load(
    path: str | Path, overrides: Mapping[str, Any] | None = None, flag: str = "--set"
) -> Config:
    """Load a YAML file. An override's key may reach into a section, as `evaluate.folds` does."""
    return load_text(read(path), Path(path).absolute(), str(path), overrides, flag)


def load_text(
    text: bytes | str,
    path: Path,
    label: str,
    overrides: Mapping[str, Any] | None = None,
    flag: str = "--set",
    located: bool = True,
) -> Config:
    found = written_in(text, path, label)
    written = found.keys
    overridden = {
        _override(written, key, value): flag.format(key=key)
        for key, value in (overrides or {}).items()
    }
    origin = Origin(label, found.places if located else {}, overridden)
    variables = Variables()
    expanded = variables.expand(written)
    unset = "{}: the environment variable {} is not set. Export it first."
    raise_all([unset.format(origin.locate(*where), name) for where, name in variables.unset])
    try:
        settings = Settings.model_validate(expanded)
        problems = list(settings.conflicts())
    except ValidationError as invalid:
        problems = [(error["loc"], _explain(error)) for error in invalid.errors()]
    messages = [f"{origin.locate(*where)}: {problem}" for where, problem in problems]
    raise_all([variables.hide(message) for message in messages])
    return Config(settings, path, written, origin, variables)


def _override(written: dict[str, Any], key: str, value: Any) -> yaml_text.Path:
    top, _, rest = key.partition(".")
    # A column's name may hold dots, so under `columns` the rest of the key is one name.
    inner = [rest] if top.lower() == "columns" else rest.split(".")
    path = (top.lower(), *filter(None, inner))
    section = written
    for part in path[:-1]:
        if not isinstance(section.get(part), dict):
            section[part] = {}
        section = section[part]
    for known in [known for known in section if known.lower() == path[-1].lower()]:
        del section[known]
    section[path[-1]] = value
    return path


def _explain(error: Mapping[str, Any]) -> str:
    kind, key = error["type"], error["loc"][-1] if error["loc"] else ""
    if kind == "extra_forbidden":
        return f"unknown key {key!r}. {suggest(key, _keys_at(error['loc'][:-1]))}"
    if kind == "missing":
        return f"this key is required. Add `{key}: ...`."
    if kind == "value_error":
        return str(error["ctx"]["error"])
    if kind == "model_type":
        keys = ", ".join(_keys_at(error["loc"]))
        return f"expected a mapping with keys among {keys}, not {error['input']!r}."
    return f"{error['msg'].replace('Input should be', 'expected')}, not {error['input']!r}."


def _keys_at(path: Sequence[str | int]) -> list[str]:
    model: type[Section] = Settings
    for part in path:
        if isinstance(part, str):
            model = _section_in(model.model_fields[model.field_names()[part]].annotation) or model
    return list(model.field_names())


def _section_in(annotation: Any) -> type[Section] | None:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(_section_in, typing.get_args(annotation))), None)
