"""The base of every typed spec, and the value types that they share."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from archlab.errors import InputError, suggest

_SUFFIXES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "b": 10**9}


def not_bool(value: object) -> object:
    if isinstance(value, bool):
        raise InputError(f"{str(value).lower()} is not a number")
    return value


def _expand_suffix(value: object) -> object:
    if isinstance(value, str) and (match := re.fullmatch(r"(\d+\.?\d*) ?([kmgb]?)", value.strip().lower())):
        return Decimal(match[1]) * _SUFFIXES[match[2]]
    return not_bool(value)


Int = Annotated[int, BeforeValidator(not_bool)]
Float = Annotated[float, BeforeValidator(not_bool)]
# 1500000, 1.5e6 or "1.5M"
Count = Annotated[int, Field(gt=0), BeforeValidator(_expand_suffix, json_schema_input_type=int | str)]


class Spec(BaseModel):
    """A frozen set of settings. `parse` builds one from what a user wrote."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @classmethod
    def parse(cls, values: object) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise explain(error) from None

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        if isinstance(values, Mapping) and cls.model_config["extra"] == "forbid":
            for key in values:
                if key not in cls.model_fields:
                    raise InputError(f"unknown key {key!r}; {suggest(key, cls.model_fields)}", key)
        return values


def explain(error: ValidationError) -> InputError:
    """Pydantic's first complaint, as the place, the value and the rule."""
    first = error.errors()[0]
    cause = first.get("ctx", {}).get("error")
    if isinstance(cause, InputError):
        return type(cause)(cause.message, *first["loc"], *cause.where)
    if first["type"] == "missing":
        return InputError("this key is required", *first["loc"])
    rule = first["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if first["type"] in ("model_type", "dict_type"):
        rule = "it should be a mapping of keys to values"
    return InputError(f"{first['input']!r:.80} is not valid: {rule}", *first["loc"])
