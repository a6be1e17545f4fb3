"""A pandera YAML schema. pandera reads it, and what it says of the whole table is applied here as pandera would."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from importlib import import_module
from typing import Any, Literal

import polars as pl
import yaml
from pydantic import ValidationError

from lrpipe.config.rules import Kind, Rule, kind_named
from lrpipe.config.settings import Validate
from lrpipe.errors import ConfigError, DataError
from lrpipe.inputs.rules import FileCheck, Rules, Unique
from lrpipe.io.header import Header, is_row_label
from lrpipe.wording import first_line, listed, quoted

_VALID_COPY: dict[str, Literal["first", "last"]] = {"exclude_first": "first", "exclude_last": "last"}


@dataclass(frozen=True)
class PanderaSchema:
    schema: Any
    library: Literal["polars", "pandas"]

    @staticmethod
    def read(text: str) -> "PanderaSchema":
        try:
            content = yaml.safe_load(text)
            library: Literal["polars", "pandas"] = (
                "polars" if content.get("schema_type") == "polars_dataframe" else "pandas"
            )
            return PanderaSchema(import_module(f"pandera.io.{library}_io").deserialize_schema(content), library)
        except Exception as error:  # pandera lets through whatever a check or a type raises
            problem = f"validate.schema: pandera cannot read it ({first_line(error)})."
            raise ConfigError(problem, "Correct it, or save it again with to_yaml.") from error

    @property
    def required(self) -> list[str]:
        """The columns that the data must have."""
        if self.schema.add_missing_columns:
            return []
        return [str(name) for name, column in self.schema.columns.items() if column.required and not column.regex]

    def rules(self, header: Sequence[str], derived: Sequence[str], settings: Validate, table: str) -> Rules:
        """Return what the schema asks of each of the data's columns, beside the config's own `unique`."""
        names = [*header, *(name for name in derived if name not in header)]
        pairs = list(self._columns(names, table))
        strangers = self._check_layout([name for name, _ in pairs], header, table)
        pairs += self._index_columns(header)
        columns: dict[str, Rule] = {}
        checks, unique, defaults = list[FileCheck](), list[Unique](), {}
        for name, column in pairs:
            dtype = self.schema.dtype or column.dtype
            own = [*self._dtype_checks(dtype), *column.checks]
            nullable = column.nullable and columns.get(name, Rule(nullable=True)).nullable
            columns[name] = Rule(dtype=_kind(dtype, own), nullable=nullable, unique=column.unique)
            checks += [self._file_check(name, check, dtype) for check in own]
            if column.unique:
                unique.append(self._unique([name], column.report_duplicates))
            if column.default is not None and column.default == column.default:
                defaults[name] = str(column.default)
        for name in [name for name in header if name not in strangers] if self.schema.checks else []:
            columns.setdefault(name, Rule(nullable=True))
            checks += [self._file_check(name, check, None) for check in self.schema.checks]
        checks += self._position_checks(header)
        unique += self._unique_sets(names) + list(Rules.of(settings).unique)
        return Rules(columns, tuple(dict.fromkeys(unique)), checks, defaults, frozenset(strangers))

    def _columns(self, names: Sequence[str], table: str) -> Iterator[tuple[str, Any]]:
        """Yield each of the data's columns that the schema describes, with the description."""
        if not self.schema.columns and self.schema.dtype:
            yield from ((name, self._library.Column(self.schema.dtype)) for name in names)
        header = Header(names)
        explicit = {str(name) for name, column in self.schema.columns.items() if not column.regex}
        exempt = explicit if self.library == "polars" else set()  # from patterns
        for key, column in self.schema.columns.items():
            if not column.regex:
                can_be_added = self.schema.add_missing_columns and (column.nullable or column.default is not None)
                if header.places(str(key)) or (column.required and not can_be_added):
                    yield str(key), column
                continue
            matches = re.compile(key).fullmatch if self.library == "polars" else re.compile(key).match
            found = [name for name in names if matches(name) and name not in exempt]
            if not found and column.required:
                problem = f"{table}: no column matches the schema's pattern {quoted(key)}."
                raise DataError(problem, f"Its columns are {listed(names, 20)}. Correct the pattern.")
            yield from ((name, column) for name in found)

    def _check_layout(self, described: Sequence[str], header: Sequence[str], table: str) -> list[str]:
        """Apply `strict` and `ordered`, and return the columns that `strict: filter` takes away."""
        find = Header(header).places
        places = [at for name in dict.fromkeys(described) for at in find(name)]
        indexes = {index.name for index in self._indexes}
        strangers = [
            name
            for at, name in enumerate(header)
            if at not in places and name not in indexes and not is_row_label(name)
        ]
        if strangers and self.schema.strict is True:
            problem = f"{table}: the schema is strict, and does not have {listed(strangers)}."
            raise DataError(problem, "Add them to the schema, or set its strict to false or filter.")
        if self.schema.ordered and places != sorted(places):
            problem = f"{table}: the schema is ordered, and needs the columns in the order {listed(described, 20)}."
            raise DataError(problem, "Reorder them, or set the schema's ordered to false.")
        return strangers if self.schema.strict == "filter" else []

    @property
    def _library(self) -> Any:
        return import_module(f"pandera.{self.library}")

    @property
    def _indexes(self) -> list[Any]:
        index = self.schema.index
        return [] if index is None else getattr(index, "indexes", [index])

    def _index_columns(self, header: Sequence[str]) -> list[tuple[str, Any]]:
        """Return the columns that stand for the index: those with its names, or those that pandas saved it as."""
        saved = filter(is_row_label, header)
        named = [(str(index.name) if index.name else next(saved, None), index) for index in self._indexes]
        return [(name, index) for name, index in named if name]

    def _position_checks(self, header: Sequence[str]) -> list[FileCheck]:
        """Return the checks of an index that no column stands for. pandas would number the rows from 0."""
        if len(self._index_columns(header)) == len(self._indexes):
            return []
        index, *others = self._indexes
        if others or _kind(index.dtype, []) not in ("int", "long", None):
            problem = f"validate.schema: its index, of type {index.dtype}, has no name and is not in the data."
            raise ConfigError(problem, "Give the index the name of its column, or remove it from the schema.")
        return [replace(self._file_check("", check, None), column=None, rule=None) for check in index.checks]

    def _unique(self, names: Sequence[Any], report: str) -> Unique:
        valid_copy = _VALID_COPY.get(report) if self.library == "pandas" else None  # on Polars, every copy fails
        return Unique(tuple(map(str, names)), valid_copy, nulls_repeat=True)

    def _unique_sets(self, names: Sequence[str]) -> list[Unique]:
        given = self.schema.unique or []
        sets = given if any(isinstance(each, list) for each in given) else [given]
        present = [[name for name in each if Header(names).places(str(name))] for each in sets]
        return [self._unique(each, self.schema.report_duplicates) for each in present if each]

    def _dtype_checks(self, dtype: Any) -> list[Any]:
        """Return checks for what a type allows beyond its kind: an enum's values, or the range of a small integer."""
        stored = getattr(dtype, "type", None)
        if isinstance(stored, pl.Enum):
            return [self._library.Check.isin(stored.categories.to_list())]
        size = re.fullmatch(r"(u?)int(8|16|32|64)(\[\w+\])?", str(dtype).lower())
        if not size or size.group(1, 2) == ("", "64"):
            return []
        low = 0 if size[1] else -(2 ** (int(size[2]) - 1))
        return [self._library.Check.in_range(low, low + 2 ** int(size[2]) - 1)]

    def _file_check(self, name: str, check: Any, dtype: Any) -> FileCheck:
        return FileCheck(name, check, self.library, str(dtype).lower() == "float32", self._as_rule(check))

    def _as_rule(self, check: Any) -> Rule | None:
        name, argument = str(check.name), argument_of(check)
        if name == "str_matches":  # in a schema, a pattern need match only the start
            anchored = "^" + argument.removeprefix("^") if self.library == "polars" else f"^(?:{argument})"
            name, argument = "str_contains", anchored
        try:
            return Rule.model_validate({name: argument, "nullable": True}) if check.ignore_na else None
        except ValidationError:
            return None


def _kind(dtype: Any, checks: Sequence[Any]) -> Kind | None:
    """Return the kind that a type is read as, or None where only the data can tell."""
    if str(dtype) in ("category", "object"):  # either may hold numbers
        values = [value for check in checks if check.name != "str_length" for value in values_in(check)]
        if any(isinstance(value, int | float | date) for value in values):
            return None
    return kind_named(str(dtype))


def argument_of(check: Any) -> Any:
    """Return a pandera check's argument, or a mapping of them where it has several."""
    arguments = {key: value for key, value in check.statistics.items() if value is not None and key != "options"}
    return arguments if check.name in ("in_range", "str_length") else next(iter(arguments.values()), None)


def values_in(check: Any) -> list[Any]:
    """Return every value that a pandera check compares with."""
    argument = argument_of(check)
    if isinstance(argument, dict):
        return [value for key, value in argument.items() if key.endswith("value")]
    return list(argument) if isinstance(argument, list | tuple | set | frozenset) else [argument]
