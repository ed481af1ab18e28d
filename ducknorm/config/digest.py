"""Digests of settings, which stay the same when a release adds a key with a default."""

import hashlib
import json
from typing import Any

from pydantic import TypeAdapter

from ducknorm.config import checks, schema
from ducknorm.config.base import Section

# Stored digests spell these keys out even at their defaults. Never add to them, or remove one.
_FORMAT_1_KEYS: dict[type, str] = {
    schema.Settings: "database source target name output normalize keep columns normalize_target "
    "fit_where by out_of_range on_invalid evaluate checks refit",
    schema.SourceSettings: "table query file options",
    schema.OutputSettings: "table file",
    schema.Evaluate: "model folds order_by group_by",
    checks.CheckEntry: "between normality r2 expectation",
    checks.Between: "severity columns min max",
    checks.Normality: "severity columns test min_p max_abs",
    checks.R2: "severity max_drop min",
    checks.Expectation: "severity name arguments",
}


def digest_of(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True, default=str).encode()).hexdigest()[:32]


def stable_dump(section: Section, **selection: Any) -> dict[str, Any]:
    """The section as JSON data, in which a key newer than format 1 is left out at its default."""
    return _pruned(section, section.model_dump(mode="json", **selection))


def _pruned(value: Any, dumped: Any) -> Any:
    if isinstance(value, Section):
        names = value.field_names()
        keys = [key for key in dumped if _is_spelled_out(value, names.get(key, key))]
        return {key: _pruned(getattr(value, names.get(key, key)), dumped[key]) for key in keys}
    if isinstance(value, dict):
        return dict(zip(dumped, map(_pruned, value.values(), dumped.values()), strict=True))
    return list(map(_pruned, value, dumped)) if isinstance(value, list | tuple) else dumped


def _is_spelled_out(section: Section, key: str) -> bool:
    if any(key in _FORMAT_1_KEYS.get(kind, "").split() for kind in type(section).__mro__):
        return True
    field = type(section).model_fields[key]
    default = field.get_default(call_default_factory=True)
    if field.validate_default:
        default = TypeAdapter(field.rebuild_annotation()).validate_python(default)
    return getattr(section, key) != default
