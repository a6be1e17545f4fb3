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
        use_attribute_docstrings=True,
        serialize_by_alias=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _prepare(cls, value: Any) -> Any:
        """An empty key means its default. An unknown key carries its suggestion to the error."""
        if value is None:
            return {}
        if not isinstance(value, dict):
            return value
        known = [field.alias or name for name, field in cls.model_fields.items()]
        return {
            key: item if key in known else suggestion(str(key), known) or f" Use: {', '.join(known)}."
            for key, item in value.items()
            if item is not None or key not in known
        }

    def changed(self) -> list[str]:
        """The settings that differ from their defaults."""
        fields = type(self).model_fields
        return [name for name, field in fields.items() if getattr(self, name) != field.default]


def refuse(message: str) -> PydanticCustomError:
    return PydanticCustomError("setting", "{message}", {"message": message})


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _as_text(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return value.isoformat() if isinstance(value, date) else value


def tidy(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip())


Text = Annotated[str, BeforeValidator(_as_text)]
Name = Annotated[Text, AfterValidator(tidy), Field(min_length=1)]
Names = Annotated[tuple[Name, ...], BeforeValidator(as_list, json_schema_input_type=str | list[str])]
Scalar = Annotated[int | float | str, BeforeValidator(_as_text, json_schema_input_type=bool | float | str)]
