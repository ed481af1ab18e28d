"""YAML text to plain data and back, with line numbers and limits."""

import io
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from ducknorm.errors import InputError

MAX_BYTES = 1 << 20
MAX_DEPTH = 20
MAX_VALUES = 200_000

Path = tuple[str | int, ...]

_HINTS = {
    "alias": 'Put a value that starts with * in quotes, as in "*_usd".',
    "alphabetic or numeric": 'Put a value that starts with * in quotes, as in "*/5 * * * *".',
    "'\\t'": "Indent with spaces, not tabs.",
    "'`'": "Remove the ``` lines around it.",
    "duplicate key": "Remove one of them.",
    "mapping values are not allowed": (
        "Check the indentation, put a # before a title, and quote a value that holds ': '. "
        "In pasted text, retype the space after each colon: it may be a no-break space."
    ),
    "but got '{'": "Inside [ ] or { }, put a value that holds ${VAR} in quotes.",
}


def folded(path: Path) -> Path:
    return tuple(str(part).lower() for part in path)


def parse(text: bytes | str, place: str) -> tuple[Any, dict[Path, int]]:
    """Return the data, and the line of every key and list item."""
    if len(text) > MAX_BYTES:
        raise InputError(
            f"{place} is over the limit of {MAX_BYTES >> 20} MB for a config. Use globs to shorten "
            "it."
        )
    yaml = YAML(typ="rt")
    yaml.max_depth = MAX_DEPTH
    too_deep = (
        f"{place} is nested more than {MAX_DEPTH} levels deep, which is the limit. Flatten it."
    )
    try:
        document = yaml.load(text)
    except MarkedYAMLError as error:
        if "depth" in str(error.problem):
            raise InputError(too_deep) from None
        hints = (hint for sign, hint in _HINTS.items() if sign in str(error.problem))
        hint = next(hints, "Check its brackets, quotes and indentation.")
        line = (error.problem_mark or error.context_mark).line + 1
        problem = str(error.problem).partition(" with value")[0]
        raise InputError(f"{place}:{line}: this is not valid YAML: {problem}. {hint}") from None
    except (YAMLError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{place} is not YAML text ({cause}). Save it as UTF-8.") from None
    lines: dict[Path, int] = {}
    budget = iter(range(MAX_VALUES))

    def plain(node: Any, path: Path) -> Any:
        if len(path) > MAX_DEPTH:
            raise InputError(too_deep)
        if next(budget, None) is None:
            raise InputError(
                f"{place} expands to over {MAX_VALUES:,} values, which is the limit. Use fewer "
                "aliases."
            )
        if not isinstance(node, dict | list):
            kinds = [kind for kind in (bool, int, float, str) if isinstance(node, kind)]
            return kinds[0](node) if kinds else node
        keys = list(node) if isinstance(node, dict) else range(len(node))
        names = [str(key) for key in keys] if isinstance(node, dict) else keys
        places = getattr(getattr(node, "lc", None), "data", None) or {}
        values = []
        for key, name in zip(keys, names, strict=True):
            if key in places:
                lines[*path, name] = places[key][0] + 1
            values.append(plain(node[key], (*path, name)))
        return dict(zip(names, values, strict=True)) if isinstance(node, dict) else values

    return plain(document, ()), lines


def dump(data: Any) -> str:
    yaml, stream = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style = False
    yaml.width = 4096
    yaml.allow_unicode = True
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.representer.ignore_aliases = lambda _: True
    yaml.dump(data, stream)
    return stream.getvalue()
