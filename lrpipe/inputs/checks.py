"""A column's rules as Polars tests: the quick screen in front of pandera, and all that scoring needs."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from lrpipe.config.rules import Kind, Length, Range, Rule
from lrpipe.config.settings import Dialect
from lrpipe.errors import ConfigError
from lrpipe.inputs.cells import NOUNS, convert
from lrpipe.wording import first_line, listed, quoted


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
    "isin": lambda values, allowed: values.is_in(pl.Series(allowed, dtype=values.dtype).implode()),
    "notin": lambda values, forbidden: ~values.is_in(pl.Series(forbidden, dtype=values.dtype).implode()),
    "str_matches": lambda values, pattern: values.str.contains(pattern),
    "str_contains": lambda values, pattern: values.str.contains(pattern),
    "str_startswith": lambda values, start: values.str.starts_with(start),
    "str_endswith": lambda values, end: values.str.ends_with(end),
    "str_length": _has_length,
}


@dataclass(frozen=True)
class Check:
    name: str
    argument: Any  # in the column's type

    def failing(self, values: pl.Series) -> pl.Series | None:
        """Return a mask of the values that fail, or None if they all pass. A null passes."""
        if values.null_count() == len(values):
            return None
        if self.name in _RANGES and self.holds_within(values.min(), values.max()):
            return None
        passes = _TESTS[self.name](values, self.argument)
        return None if passes.all() else ~passes.fill_null(True)

    def holds_within(self, low: Any, high: Any) -> bool:
        """Return whether every value from `low` to `high` is sure to pass."""
        test = _RANGES.get(self.name)
        return bool(test and test(low, self.argument) and test(high, self.argument))

    @property
    def complaint(self) -> str:
        """What is wrong with a value that fails, to follow the value."""
        if self is NOT_NULL:
            return "is missing"
        argument = self.argument
        if isinstance(argument, dict):
            argument = " to ".join(str(value) for key, value in argument.items() if key.endswith("value"))
        elif isinstance(argument, list):
            argument = listed(argument)
        return f"fails {self.name}: {f'{argument:.15g}' if isinstance(argument, float) else argument}"


NOT_NULL = Check("not_nullable", None)


@dataclass(frozen=True)
class ColumnChecks:
    nullable: bool
    checks: tuple[Check, ...]

    def hold_within(self, bounds: tuple[float, float]) -> bool:
        return all(check.holds_within(*bounds) for check in self.checks)

    def failing(self, values: pl.Series) -> Iterator[tuple[Check, pl.Series]]:
        """Yield each check that some value fails, with a mask of those values."""
        if values.null_count() and not self.nullable:
            yield NOT_NULL, values.is_null()
        for check in self.checks:
            if (mask := check.failing(values)) is not None:
                yield check, mask


def checks_for(name: str, rules: Sequence[Rule], kind: Kind) -> ColumnChecks:
    """Return the tests of all of a column's rules."""
    pairs = (pair for rule in rules for pair in rule.checks().items())
    checks = (Check(check, _argument(f"validate.columns.{name}.{check}", check, value, kind)) for check, value in pairs)
    return ColumnChecks(all(rule.nullable for rule in rules), tuple(checks))


def _argument(key: str, check: str, value: Any, kind: Kind) -> Any:
    if check.startswith("str_"):
        return _text_argument(key, check, value, kind)
    if isinstance(value, Range):
        low, high = _typed(key, [value.min_value, value.max_value], kind)
        if low > high or (low == high and not (value.include_min and value.include_max)):
            raise ConfigError(f"{key}: the range is empty.", "Put the lower bound first.")
        return value.model_dump() | {"min_value": low, "max_value": high}
    if isinstance(value, tuple):
        return _typed(key, list(value), kind)
    if kind == "str" and check in _RANGES and check != "equal_to" and not isinstance(value, str):
        raise ConfigError(f"{key}: the column holds text, not numbers.", "Set its dtype, or remove the check.")
    return _typed(key, [value], kind)[0]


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
    if kind in ("int", "long") and typed.null_count() and not key.endswith(("isin", "notin")):
        typed, _ = convert(cells, "float", Dialect())  # whole numbers can be greater than 0.5
    if typed.null_count():
        problem = f"{key}: {quoted(cells.filter(typed.is_null())[0])} is not {NOUNS[kind]}, as the column's values are."
        raise ConfigError(problem, "Correct it, or set the column's dtype.")
    return typed.to_list()
