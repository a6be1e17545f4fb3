"""Rules for a column's values, in pandera's words."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from lrpipe.config.base import Scalar, Section, Text, refuse

Kind = Literal["float", "int", "long", "str", "bool", "date", "datetime"]

_KINDS: dict[str, Kind] = {
    r"float\d*|double|decimal.*": "float",
    r"long|uint64|u?int128": "long",
    r"u?int\d*|integer": "int",
    r"str|string.*|utf8|object|category|categorical.*|enum.*": "str",
    r"bool|boolean": "bool",
    r"date(32|64)?": "date",
    r"datetime.*|timestamp": "datetime",
}
_SHORT_NAMES = {
    "eq": "equal_to",
    "ne": "not_equal_to",
    "gt": "greater_than",
    "ge": "greater_than_or_equal_to",
    "lt": "less_than",
    "le": "less_than_or_equal_to",
    "between": "in_range",
}


def kind_named(dtype: str) -> Kind | None:
    """Return the kind that a type's name in pandas, Polars or the config stands for, if any."""
    word = re.sub(r"\[.*", "", dtype.lower())
    return next((kind for pattern, kind in _KINDS.items() if re.fullmatch(pattern, word)), None)


def _kind(value: Any) -> Any:
    return kind_named(str(value)) or value


def _from_pair(value: Any) -> Any:
    """Return `[low, high]` as the mapping that `Range` takes, and any other value unchanged."""
    if isinstance(value, list | tuple) and len(value) == 2:
        return {"min_value": value[0], "max_value": value[1]}
    return value


class Range(Section):
    min_value: Scalar
    max_value: Scalar
    include_min: bool = True
    include_max: bool = True


class Length(Section):
    min_value: int | None = Field(default=None, ge=0, lt=2**31)
    max_value: int | None = Field(default=None, ge=0, lt=2**31)
    exact_value: int | None = Field(default=None, ge=0, lt=2**31)

    @model_validator(mode="after")
    def _needs_a_bound(self) -> "Length":
        if not self.changed():
            raise refuse("give min_value, max_value or exact_value")
        return self


class Rule(Section):
    dtype: Annotated[Kind, BeforeValidator(_kind, json_schema_input_type=Kind | str)] | None = None
    """The type, or pandera's name for it, such as `Float64`. `long` holds 30 digits. Default: read from the data."""
    nullable: bool | None = None
    """Whether a value may be missing. Default: only in a feature that has a `missing` rule."""
    unique: bool = False
    """No value may repeat, across all files. The first copy is valid, and nulls are not compared."""
    equal_to: Scalar | None = None
    """The only allowed value."""
    not_equal_to: Scalar | None = None
    """A forbidden value."""
    greater_than: Scalar | None = None
    """An exclusive lower bound: a number or an ISO date."""
    greater_than_or_equal_to: Scalar | None = None
    """An inclusive lower bound."""
    less_than: Scalar | None = None
    """An exclusive upper bound."""
    less_than_or_equal_to: Scalar | None = None
    """An inclusive upper bound."""
    in_range: Annotated[Range, BeforeValidator(_from_pair, json_schema_input_type=Range | list[Scalar])] | None = None
    """`[low, high]`, or `min_value`, `max_value`, `include_min` and `include_max`."""
    isin: tuple[Scalar, ...] | None = None
    """The allowed values."""
    notin: tuple[Scalar, ...] | None = None
    """Forbidden values."""
    str_matches: Text | None = None
    """A regular expression that the whole value must match."""
    str_contains: Text | None = None
    """A regular expression that must match somewhere in the value."""
    str_startswith: Text | None = None
    """Text that the value must start with."""
    str_endswith: Text | None = None
    """Text that the value must end with."""
    str_length: Length | None = None
    """`min_value`, `max_value` or `exact_value`, in characters."""

    @model_validator(mode="before")
    @classmethod
    def _long_names(cls, value: Any) -> Any:
        """Return the rule with short names, such as `ge`, spelt out."""
        if not isinstance(value, dict):
            return value
        return {_SHORT_NAMES.get(name, name): argument for name, argument in value.items()}

    def checks(self) -> dict[str, Any]:
        """Return the checks on values that are set, by pandera's name, each with its argument."""
        return {name: getattr(self, name) for name in self.changed() if name not in _NOT_CHECKS}

    def kind(self) -> Kind | None:
        """Return the kind that the rule asks for, if any: its `dtype`, or else text if it has a `str_` check."""
        if self.dtype:
            return self.dtype
        if any(name.startswith("str_") for name in self.checks()):
            return "str"
        return None


_NOT_CHECKS = ("dtype", "nullable", "unique")
CHECK_NAMES = (*(name for name in Rule.model_fields if name not in _NOT_CHECKS), *_SHORT_NAMES)
