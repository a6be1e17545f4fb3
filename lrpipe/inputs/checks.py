"""A column's rules as Polars tests: the quick screen in front of pandera, and all that scoring needs."""

import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from lrpipe.config.rules import Kind, Length, Range, Rule
from lrpipe.config.settings import Dialect
from lrpipe.errors import ConfigError
from lrpipe.inputs.cells import convert
from lrpipe.stream.batch import faults_in
from lrpipe.stream.columns import column
from lrpipe.wording import first_line, listed, quoted

NOUNS: dict[str, str] = {
    "float": "a number",
    "int": "a whole number",
    "str": "text",
    "bool": "true or false",
    "date": "a date",
    "datetime": "a date or time",
}


def _in_range(values: Any, bounds: dict[str, Any]) -> Any:
    above = operator.ge if bounds["include_min"] else operator.gt
    below = operator.le if bounds["include_max"] else operator.lt
    return above(values, bounds["min_value"]) & below(values, bounds["max_value"])


def _has_length(values: pl.Series, bounds: dict[str, Any]) -> pl.Series:
    low, high = (bounds.get("exact_value", bounds.get(end)) for end in ("min_value", "max_value"))
    return values.str.len_chars().is_between(low or 0, 2**31 if high is None else high)


# These hold for a column if they hold for its least and greatest values.
_RANGES: dict[str, Callable[[Any, Any], Any]] = {
    "equal_to": operator.eq,
    "greater_than": operator.gt,
    "greater_than_or_equal_to": operator.ge,
    "less_than": operator.lt,
    "less_than_or_equal_to": operator.le,
    "in_range": _in_range,
}
_TESTS: dict[str, Callable[[Any, Any], Any]] = _RANGES | {
    "not_equal_to": operator.ne,
    "isin": lambda values, allowed: values.is_in(allowed),
    "notin": lambda values, forbidden: ~values.is_in(forbidden),
    "str_matches": lambda values, pattern: values.str.contains(pattern),
    "str_contains": lambda values, pattern: values.str.contains(pattern),
    "str_startswith": lambda values, start: values.str.starts_with(start),
    "str_endswith": lambda values, end: values.str.ends_with(end),
    "str_length": _has_length,
}


def _holds_within(check: str, argument: Any, low: Any, high: Any) -> bool:
    return check in _RANGES and _RANGES[check](low, argument) and _RANGES[check](high, argument)


@dataclass(frozen=True)
class Checks:
    """One column's rule, with its arguments in the column's type."""

    name: str
    kind: Kind
    nullable: bool
    arguments: Mapping[str, Any]

    def hold_within(self, bounds: tuple[float, float]) -> bool:
        """Whether every value within these bounds passes."""
        return all(_holds_within(name, argument, *bounds) for name, argument in self.arguments.items())

    def failing(self, frame: pl.DataFrame) -> Iterator[tuple[str, pl.Series]]:
        """Each check that some value fails, with a mask of those values."""
        values = column(frame, self.name)
        gaps = values.null_count()
        if gaps and not self.nullable:
            yield "not_nullable", values.is_null()
        for name, argument in self.arguments.items() if gaps < frame.height else ():
            if name not in _RANGES or not _holds_within(name, argument, values.min(), values.max()):
                passes = _TESTS[name](values, argument)
                if not passes.all():
                    yield name, ~passes.fill_null(True)

    def faults(self, frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
        for check, mask in self.failing(frame):
            yield faults_in(frame, mask, self.name, check, column(frame, self.name))

    def complaint(self, check: str) -> str:
        """What is wrong with a value that fails, to follow the value."""
        argument = self.arguments.get(check)
        if isinstance(argument, dict):
            argument = " to ".join(str(value) for key, value in argument.items() if key.endswith("value"))
        elif isinstance(argument, list):
            argument = listed(argument)
        argument = argument if not isinstance(argument, float) else f"{argument:.15g}"
        return {
            "dtype": f"is not {NOUNS[self.kind]}",
            "finite": "is not finite",
            "not_nullable": "is missing",
            "unique": "repeats an earlier row's",
        }.get(check, f"fails {check}: {argument}")

    def reasons(self, check: str, values: pl.Series) -> pl.Series:
        shown = ('"' + values.str.slice(0, 80) + '" ').fill_null("")
        return f"{self.name} " + shown + self.complaint(check)


def checks_for(name: str, rule: Rule, kind: Kind) -> Checks:
    arguments = {}
    for check, value in rule.checks().items():
        key = f"validate.columns.{name}.{check}"
        if check.startswith("str_"):
            arguments[check] = _text_argument(key, check, value, kind)
        elif isinstance(value, Range):
            ends = _typed(key, [value.min_value, value.max_value], kind)
            arguments[check] = value.model_dump() | dict(zip(("min_value", "max_value"), ends, strict=True))
            if ends[0] > ends[1] or (ends[0] == ends[1] and not (value.include_min and value.include_max)):
                raise ConfigError(f"{key}: the range is empty.", "Put the lower bound first.")
        elif isinstance(value, tuple):
            arguments[check] = _typed(key, list(value), kind)
        elif kind == "str" and check in _RANGES and check != "equal_to" and not isinstance(value, str):
            raise ConfigError(f"{key}: the column holds text, not numbers.", "Set its dtype, or remove the check.")
        else:
            arguments[check] = _typed(key, [value], kind)[0]
    return Checks(name, kind, bool(rule.nullable), arguments)


def _text_argument(key: str, check: str, value: str | Length, kind: Kind) -> Any:
    if kind != "str":
        raise ConfigError(f"{key}: applies to text, and the column's type is {kind}.", "Set dtype: str.")
    if isinstance(value, Length):
        return value.model_dump(exclude_none=True)
    argument = f"^(?:{value})$" if check == "str_matches" else value
    try:
        _TESTS[check](pl.Series(["text"]), argument)
    except pl.exceptions.PolarsError as error:
        problem = f"{key}: {quoted(value)} is not a valid pattern ({first_line(error).rstrip(':')})."
        raise ConfigError(problem, "Correct it. Look-around and back-references are not available.") from None
    return argument


def _typed(key: str, values: list[Any], kind: Kind) -> list[Any]:
    cells = pl.Series([str(value) for value in values], dtype=pl.String)
    typed, _ = convert(cells, kind, Dialect())
    if kind == "int" and typed.null_count() and not key.endswith(("isin", "notin")):
        typed, _ = convert(cells, "float", Dialect())  # whole numbers can be greater than 0.5
    if typed.null_count():
        problem = f"{key}: {quoted(cells.filter(typed.is_null())[0])} is not {NOUNS[kind]}, as the column's values are."
        raise ConfigError(problem, "Correct it, or set the column's dtype.")
    return typed.to_list()
