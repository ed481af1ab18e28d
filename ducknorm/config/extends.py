"""A config's keys as written, merged over those of the file that it extends."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ducknorm.config import yaml_text
from ducknorm.config.variables import Variables
from ducknorm.errors import InputError

_MOST_FILES = 20
_PATHS = (("database",), ("fit",), ("source", "file"), ("output", "file"))
_METHODS = ("normalize", "normalize_target")
_ALTERNATIVES = {
    "source": ({"table"}, {"query"}, {"file", "options"}),
    "output": ({"table"}, {"file"}),
    "schedule": ({"cron"}, {"interval"}),
    "evaluate": ({"order_by"}, {"group_by"}),
}
"""Keys of a section that rule each other out. Giving one kind drops the inherited others."""


@dataclass(frozen=True)
class Written:
    keys: dict[str, Any]
    places: dict[yaml_text.Path, str]
    """The file and line of each key and list item, by its path in lower case."""


def read(path: str | Path, place: str | None = None) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(yaml_text.MAX_BYTES + 1)
    except OSError as error:
        problem = f"cannot read the config {path}: {error.strerror}"
        if place:
            raise InputError(
                f"{place}: {problem}. It is relative to the file that names it."
            ) from None
        raise InputError(f"{problem}. Check the path, or write one with `ducknorm init`.") from None


def written_in(text: bytes | str, path: Path, label: str, heirs: Sequence[Path] = ()) -> Written:
    """Parse a config. `heirs` are the files that extend it, the pipeline's own first."""
    data, lines = yaml_text.parse(text, label)
    if not isinstance(data, dict):
        raise InputError(
            f"{label} is not a pipeline. It needs keys such as `database:` and `source:`."
        )
    keys = {key.lower(): value for key, value in data.items()}
    if len(keys) < len(data):
        raise InputError(f"{label}: a key is given twice, in different letter case. Remove one.")
    if heirs:
        _rebase(keys, path.parent, heirs[0].parent)
    places = {yaml_text.folded(where): f"{label}:{line}" for where, line in lines.items()}
    if (parent := keys.pop("extends", None)) is None:
        return Written(keys, places)
    base = _base(parent, f"{places['extends',]}: extends", label, [*heirs, path])
    inherited = dict(base.places)
    merged = _merged(base.keys, keys, (), inherited)
    return Written(merged, inherited | places)


def files_of(path: Path) -> list[Path]:
    """Return a config's file and those that it extends, as far as they can be followed."""
    files = [path.absolute()]
    with suppress(InputError):
        while len(files) < _MOST_FILES:
            data = yaml_text.parse(read(files[-1]), "")[0]
            keys = {key.lower(): data[key] for key in data} if isinstance(data, dict) else {}
            files.append(Path(os.path.normpath(files[-1].parent / _named(keys.get("extends"), ""))))
    return files


def _named(written: Any, place: str) -> str:
    """Return the path that `extends` names."""
    if not isinstance(written, str):
        raise InputError(f"{place}: name one YAML file, as in `extends: ../base.yaml`.")
    variables = Variables()
    relative = os.path.expanduser(variables.expand(written))
    for _, name in variables.unset:
        raise InputError(f"{place}: the environment variable {name} is not set. Export it first.")
    return relative


def _base(written: Any, place: str, label: str, heirs: list[Path]) -> Written:
    relative = _named(written, place)
    path = Path(os.path.normpath(heirs[-1].parent / relative))
    if path.resolve() in [heir.resolve() for heir in heirs]:
        chain = " → ".join(each.name for each in (*heirs, path))
        raise InputError(f"{place}: these files extend each other in a circle: {chain}. Break it.")
    if len(heirs) >= _MOST_FILES:
        raise InputError(f"{place}: the limit is a chain of {_MOST_FILES} files. Merge some.")
    shown = os.path.normpath(os.path.join(os.path.dirname(label), relative))
    return written_in(read(path, place), path, shown, heirs)


def _rebase(keys: dict[str, Any], folder: Path, pipelines_folder: Path) -> None:
    """Rewrite the relative paths of a file in `folder`, so that they lead to the same places."""
    prefix = os.path.relpath(folder, pipelines_folder)
    for *outer, last in _PATHS if prefix != "." else ():
        section = keys.get(outer[0]) if outer else keys
        if not isinstance(section, dict):
            continue
        for key, value in section.items():
            is_path = key.lower() == last and isinstance(value, str)
            if is_path and not Path(Variables().expand(value)).expanduser().is_absolute():
                section[key] = f"{prefix}/{value}"


def _merged(
    base: dict[str, Any],
    own: dict[str, Any],
    path: yaml_text.Path,
    places: dict[yaml_text.Path, str],
) -> dict[str, Any]:
    """Merge two mappings, and take what is replaced out of the base's `places`."""
    given = {key.lower() for key in own}
    kinds = _ALTERNATIVES.get(str(path[0]), ()) if len(path) == 1 else ()
    ruled_out = {key for kind in kinds if not kind & given for key in kind}
    ruled_out = ruled_out if any(kind & given for kind in kinds) else set()
    inherited = {key.lower(): value for key, value in base.items()}
    merged = {key: value for key, value in base.items() if key.lower() not in given | ruled_out}
    for key, value in own.items():
        where, below = (*path, key.lower()), inherited.get(key.lower())
        is_method = where[0] in _METHODS or path == ("columns",)
        if isinstance(value, dict) and isinstance(below, dict) and not is_method:
            merged[key] = _merged(below, value, where, places)
        elif value is not None or path != ("columns",):
            merged[key] = value
            for replaced in (
                [each for each in places if each[: len(where)] == where] if below else ()
            ):
                del places[replaced]
    return merged
