"""The base class of the schema's sections, and the field types that they share."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator


def _as_list(value: Any) -> Any:
    return [] if value is None else value if isinstance(value, list) else [value]


Word = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
"""Lets a keyword be typed in any case."""

OneOrMany = Annotated[list[str], BeforeValidator(_as_list, json_schema_input_type=str | list[str])]


class Section(BaseModel):
    """A YAML mapping that refuses unknown keys, ignores their case, and drops empty ones."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        serialize_by_alias=True,
    )

    @classmethod
    def field_names(cls) -> dict[str, str]:
        """Return each key's attribute. They differ where a key is a Python keyword."""
        return {field.alias or name: name for name, field in cls.model_fields.items()}

    @model_validator(mode="before")
    @classmethod
    def _fold_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        folded = {str(key).lower(): value for key, value in data.items()}
        if len(folded) < len(data):
            raise ValueError("a key is given twice, in different letter case. Remove one.")
        unset = {key for key in cls.field_names() if folded.get(key) is None}
        return {key: value for key, value in folded.items() if key not in unset}
