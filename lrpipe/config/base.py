"""What every section of the config shares."""

import unicodedata
from datetime import date
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import PydanticCustomError

from lrpipe.wording import suggestion


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        serialize_by_alias=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _prepare(cls, value: Any) -> Any:
        """Return the section without its empty keys, which so take their defaults.

        An unknown key's value is replaced with a suggestion, because pydantic passes that value on to its error.
        """
        if value is None:
            return {}
        if not isinstance(value, dict):
            return value
        known = [field.alias or name for name, field in cls.model_fields.items()]
        prepared = {}
        for key, item in value.items():
            if key not in known:
                prepared[key] = suggestion(str(key), known) or f" Use: {', '.join(known)}."
            elif item is not None:
                prepared[key] = item
        return prepared

    def changed(self) -> list[str]:
        """Return the names of the settings that differ from their defaults."""
        fields = type(self).model_fields
        return [name for name, field in fields.items() if getattr(self, name) != field.default]


def refuse(message: str) -> PydanticCustomError:
    """Return the error for a validator to raise, with this message word for word."""
    return PydanticCustomError("setting", "{message}", {"message": message})


def as_list(value: Any) -> Any:
    """Return a list or a tuple as it is, and any other value as a list of one."""
    return value if isinstance(value, list | tuple) else [value]


def _as_text(value: Any) -> Any:
    """Return a boolean or a date as YAML spells it, and any other value unchanged."""
    if isinstance(value, bool):
        return str(value).lower()
    return value.isoformat() if isinstance(value, date) else value


def tidy(name: str) -> str:
    """Return the name without surrounding spaces and in Unicode's composed form, so that equal names match."""
    return unicodedata.normalize("NFC", name.strip())


Text = Annotated[str, BeforeValidator(_as_text)]
Name = Annotated[Text, AfterValidator(tidy), Field(min_length=1)]
Names = Annotated[tuple[Name, ...], BeforeValidator(as_list, json_schema_input_type=str | list[str])]
Scalar = Annotated[int | float | str, BeforeValidator(_as_text, json_schema_input_type=bool | float | str)]
