"""What the `validate` section asks of the data's columns, whether it lists them or names a pandera schema."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from lrpipe.config.rules import Rule
from lrpipe.config.settings import Validate


@dataclass(frozen=True)
class Unique:
    """Columns whose combination may not repeat."""

    names: tuple[str, ...]
    valid_copy: Literal["first", "last"] | None = "first"
    nulls_repeat: bool = False


@dataclass(frozen=True)
class FileCheck:
    """One check of a pandera schema, as pandera itself read it."""

    column: str | None  # None for the index, which is the row's position in its file
    check: Any
    library: Literal["polars", "pandas"]  # the one that the schema was written for
    is_float32: bool
    rule: Rule | None  # the same check in the config's words, if it has any


@dataclass(frozen=True)
class Rules:
    columns: Mapping[str, Rule]
    unique: tuple[Unique, ...]
    file_checks: Sequence[FileCheck] = ()
    defaults: Mapping[str, str] = field(default_factory=dict)
    removed: frozenset[str] = frozenset()  # the columns that `strict: filter` takes away

    @staticmethod
    def of(settings: Validate) -> "Rules":
        unique = [Unique((name,)) for name, rule in settings.columns.items() if rule.unique]
        if settings.unique:
            unique.append(Unique(settings.unique))
        return Rules(settings.columns, tuple(dict.fromkeys(unique)))

    @property
    def unique_names(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.unique for name in each.names))

    @property
    def checked_names(self) -> set[str]:
        """The columns whose values some check looks at."""
        from_file = (each.column for each in self.file_checks if each.column)
        return {*(name for name, rule in self.columns.items() if rule.checks()), *from_file}
