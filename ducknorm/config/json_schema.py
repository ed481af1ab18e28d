"""The config's JSON Schema, with which editors complete and check a pipeline."""

import inspect
import json
from typing import Any

from pydantic import TypeAdapter

from ducknorm.config.schema import Settings
from ducknorm.transforms.methods import METHODS
from ducknorm.transforms.spec import PLANNERS

SCHEMA_FILE = "ducknorm.schema.json"


def json_schema() -> str:
    schema = Settings.model_json_schema()
    known = METHODS | PLANNERS
    step = {
        "anyOf": [
            {"enum": list(known)},
            {"type": "string", "pattern": ":"},
            {
                "type": "object",
                "maxProperties": 1,
                "properties": {name: _options(function) for name, function in known.items()},
                "patternProperties": {":": {}},
                "additionalProperties": False,
            },
        ]
    }
    one = {"$ref": "#/$defs/Step"}
    schema["$defs"] |= {"Step": step, "Method": {"anyOf": [one, {"type": "array", "items": one}]}}
    method, keys = {"$ref": "#/$defs/Method"}, schema["properties"]
    keys["normalize"] |= method
    keys["normalize_target"] |= method
    keys["columns"]["additionalProperties"] = method
    # In YAML an expectation is written under its own name.
    del schema["$defs"]["Expectation"], schema["$defs"]["CheckEntry"]["properties"]["expectation"]
    schema["$defs"]["CheckEntry"]["patternProperties"] = {"^expect_": {}}
    schema["anyOf"] = [{"required": schema.pop("required")}, {"required": ["extends"]}]
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(header | schema | {"title": "ducknorm pipeline"}, indent=1) + "\n"


def _options(function: Any) -> dict[str, Any]:
    arguments = TypeAdapter(function).json_schema()
    if arguments["type"] != "object":
        arguments = {"additionalProperties": False}
    return arguments | {"type": ["object", "null"], "description": inspect.getdoc(function)}
