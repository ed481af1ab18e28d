"""How a column is to be normalized, as written in YAML: a name, `{name: options}`, or a list."""

import importlib
import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any

from pydantic import ValidationError, validate_call

from ducknorm.errors import InputError, suggest
from ducknorm.transforms.methods import METHODS
from ducknorm.transforms.methods.base import Method, Promise, Stage
from ducknorm.transforms.summaries.summary import Needs

MAX_STEPS = 16  # each step costs at least one pass over the data
_ONE_SCALE = {"zscore": {"soft_tails": True}}


def _planner(candidates: list[Any] | None = None) -> None:
    """Check the options of `auto` and `monotone`."""
    if candidates == []:
        raise ValueError("candidates is empty; list at least one method")
    if any(Spec.parse(candidate).planner for candidate in candidates or ()):
        raise ValueError("candidates must be plain methods")


PLANNERS: dict[str, Callable[..., Any]] = {"auto": _planner, "monotone": _planner}


@dataclass(frozen=True)
class Spec:
    """A column's steps as canonical JSON text, so that equal specs are fitted together."""

    text: str

    @staticmethod
    def parse(written: Any) -> "Spec":
        """Check the steps and their options. A user's own method is imported here."""
        if isinstance(written, Spec):
            return written
        items = written if isinstance(written, list | tuple) else [written]
        try:
            return _checked(json.dumps([_step(item) for item in items], default=_plain))
        except TypeError as error:
            raise InputError(f"options must be plain numbers, text and lists ({error})") from None

    @staticmethod
    def unchecked(written: Any) -> "Spec":
        """Return a spec that only describes these steps. Nothing is imported."""
        items = written if isinstance(written, list) else [written]
        return Spec(json.dumps([_step(item) for item in items]))

    @staticmethod
    def names_code(written: Any) -> bool:
        """Return whether parsing this would import a user's method."""
        return any(":" in name for name, _ in Spec.unchecked(written).steps)

    @cached_property
    def steps(self) -> list[tuple[str, dict[str, Any]]]:
        return [(name, options) for name, options in json.loads(self.text)]

    @cached_property
    def planner(self) -> str | None:
        return self.steps[0][0] if self.steps[0][0] in PLANNERS else None

    @property
    def candidates(self) -> list[Any]:
        """The methods that the user offers a planner, as written. Empty means the defaults."""
        return self.steps[0][1].get("candidates") or []

    @cached_property
    def label(self) -> str:
        return "+".join(name for name, _ in self.steps)

    @cached_property
    def method(self) -> Method:
        parts = [_build(name, options) for name, options in self.steps]
        if len(parts) == 1:
            return parts[0]
        deciding = [part for part in parts if not part.passes_shift]
        stages: list[Stage] = []
        for stage in (stage for part in parts for stage in part.stages):
            if stages and stages[-1].standardizes and stage.standardizes:
                stages.pop()
            stages.append(stage)
        shiftable = bool(deciding) and deciding[0].shiftable
        linear = all(part.linear for part in parts)
        return Method(tuple(stages), linear=linear, shiftable=shiftable)

    @cached_property
    def promise(self) -> Promise:
        """The last step's promise. A user's method makes none, so a saved fit never imports one."""
        acting = [step for step in self.steps if step[0] != "none"]
        name, options = acting[-1] if acting else self.steps[0]
        return _build(name, options).promise if name in METHODS else Promise()

    def written(self) -> Any:
        """Return the spec as it would be written in YAML."""
        items = [{name: options} if options else name for name, options in self.steps]
        return items[0] if len(items) == 1 else items

    def then(self, *more: Any) -> "Spec":
        return Spec.parse([*({name: options} for name, options in self.steps), *more])

    def on_one_scale(self) -> "Spec":
        """Return the spec as a planner gives it: with mean 0, sd 1 and soft tails."""
        if self.label == "none":
            return self
        steps = self.steps[:-1] if self.steps[-1][0] == "zscore" else self.steps
        return Spec.parse([*({name: options} for name, options in steps), _ONE_SCALE])

    def __reduce__(self) -> tuple[type, tuple[str]]:
        """Pickle only the text: the cached method holds closures, which do not pickle."""
        return Spec, (self.text,)

    def __str__(self) -> str:
        def shown(name: str, options: dict[str, Any]) -> str:
            values = [str(v) if k == "distribution" else f"{k}={v}" for k, v in options.items()]
            return f"{name}({', '.join(values)})" if options and name != "curve" else name

        return " + ".join(shown(*step) for step in self.steps)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"got {type(value).__name__}")


def _step(item: Any) -> tuple[str, dict[str, Any]]:
    name = "none" if item is None else item
    options = None
    if isinstance(item, Mapping) and len(item) == 1:
        ((name, options),) = item.items()
    if not isinstance(name, str) or not isinstance(options, Mapping | None):
        raise InputError(
            f"{item!r} is not a method. Write a name such as zscore, a name with its options such "
            "as {minmax: {range: [-1, 1]}}, or a list of those."
        )
    return name if ":" in name else name.strip().lower(), dict(sorted((options or {}).items()))


@lru_cache(maxsize=4096)
def _checked(text: str) -> Spec:
    spec = Spec(text)
    if not 0 < len(spec.steps) <= MAX_STEPS:
        raise InputError(f"a list of steps needs between 1 and {MAX_STEPS} methods")
    for name, options in spec.steps:
        if name in PLANNERS and len(spec.steps) > 1:
            cause = f"{name} chooses a column's whole method"
            raise InputError(f"{cause}, so it cannot be one of its steps")
        _build(name, options)
    return spec


def _build(name: str, options: dict[str, Any]) -> Any:
    if ":" in name:
        return _users_method(name, options)
    known = METHODS | PLANNERS
    if name not in known:
        raise InputError(f"unknown method {name!r}. {suggest(name, known)}")
    parameters, validated = _validator(known[name])
    for option in options if "parameters" not in parameters else ():
        if option not in parameters:
            raise InputError(f"{name} has no option {option!r}. {suggest(option, parameters)}")
    try:
        return validated(**options)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{name}: option {first['loc'][0]!r}: {first['msg'].lower()}") from None
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None


@cache
def _validator(function: Callable[..., Any]) -> tuple[Sequence[str], Callable[..., Any]]:
    return list(inspect.signature(function).parameters), validate_call(function)


def _users_method(name: str, options: dict[str, Any]) -> Method:
    module, _, attribute = name.partition(":")
    try:
        function = getattr(importlib.import_module(module), attribute)
        inspect.signature(function).bind(None, **options)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"cannot use the method {name!r}: {error}. It must name a function of a summary and "
            "your options, in a module that is installed or on PYTHONPATH."
        ) from None
    needs = Needs(spread=True, smallest=True, ranks=True)
    return Method((Stage(lambda summary: function(summary, **options), needs),))
