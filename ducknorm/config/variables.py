"""Expands `${VAR}` and `${VAR:-default}`, and hides a value wherever text is shown or stored."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ducknorm.config.yaml_text import Path
from ducknorm.runtime import environment

_REFERENCE = re.compile(r"\$\{(\w+)(?::-([^{}]*))?\}")
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)[^/\s]*@")
_SHORT = 6  # a shorter value is hidden only where it stands as a word of its own
_KEYWORDS = (
    "status",
    "severity",
    "cause",
)  # programs read these, and they hold no text of the user's


def map_text(data: Any, change: Callable[[str, Path], str], path: Path = ()) -> Any:
    """The same nested data, with every text value changed."""
    if isinstance(data, dict):
        return {key: map_text(value, change, (*path, key)) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [map_text(value, change, (*path, i)) for i, value in enumerate(data)]
    return change(data, path) if isinstance(data, str) else data


def without_password(text: str) -> str:
    return _URL_PASSWORD.sub(r"\1***@", text)


def _pattern(value: str) -> str:
    as_a_word = rf"(?<![^\W_])(?<!\d[.,]){re.escape(value)}(?![^\W_]|[.,]\d)"
    return re.escape(value) if len(value) >= _SHORT else as_a_word


@dataclass
class Variables:
    used: dict[str, str] = field(default_factory=dict, repr=False)
    unset: list[tuple[Path, str]] = field(default_factory=list)
    overriding: set[str] = field(default_factory=set)
    """Those that are set although they have a default, so that another shell would differ."""

    def expand(self, data: Any) -> Any:
        def value(name: str, default: str | None, path: Path) -> str:
            found = environment.variable(name)
            if not found and default is not None:
                return default  # it stands in the file, so it is no secret
            if default is not None:
                self.overriding.add(name)
            if found is None:
                self.unset.append((path, name))
            return self.used.setdefault(name, found or "")

        def expanded(text: str, path: Path) -> str:
            return _REFERENCE.sub(lambda match: value(match[1], match[2], path), text)

        return map_text(data, expanded)

    def hide(self, text: str) -> str:
        """`text` with each variable's value replaced by `${VAR}`, and no password in any URL."""
        forms = {
            form: name
            for name, value in self.used.items()
            for form in (value, repr(value)[1:-1])
            if form.strip()
        }
        patterns = [_pattern(form) for form in sorted(forms, key=len, reverse=True)]
        if patterns:
            text = re.sub("|".join(patterns), lambda match: f"${{{forms[match[0]]}}}", text)
        return without_password(text)

    def hide_in(self, data: Any) -> Any:
        def hidden(text: str, path: Path) -> str:
            return text if path and path[-1] in _KEYWORDS else self.hide(text)

        return map_text(data, hidden) if self.used else data

    def occur_in(self, data: Any) -> bool:
        return bool(_REFERENCE.search(str(data)))
