"""Which columns a run reads and derives, and of what kinds. A model carries its part of this."""

from collections.abc import Iterable, Mapping

from lrpipe.config.base import Section
from lrpipe.config.rules import Kind
from lrpipe.config.settings import Dialect
from lrpipe.inputs import formulas


class Derived(Section):
    sql: str  # as it was written
    compiled: str  # as it is run
    kind: Kind


class InputSpec(Section):
    dialect: Dialect
    inputs: dict[str, Kind]
    derived: dict[str, Derived] = {}
    compared: tuple[str, ...] = ()  # inputs whose values meet the config's: in a formula, a rule or as labels
    defaults: dict[str, str] = {}  # what a schema puts in place of a missing value

    @property
    def kinds(self) -> dict[str, Kind]:
        return self.inputs | {name: each.kind for name, each in self.derived.items()}

    def formulas(self, name: str | None) -> dict[str, str]:
        """Return the SQL that makes a column."""
        return {name: each.sql for name, each in self.only([name] if name else []).derived.items()}

    def behind(self, condition: str) -> list[str]:
        """Return the columns that a condition depends on."""
        return list(self.only(formulas.inputs_of(condition, "load.where")).kinds)

    def only(self, names: Iterable[str]) -> "InputSpec":
        """Return the part that makes these columns."""
        inputs, derived = ancestry(names, {name: each.sql for name, each in self.derived.items()})
        return InputSpec(
            dialect=self.dialect,
            inputs={name: self.inputs[name] for name in inputs},
            derived={name: self.derived[name] for name in derived},
            compared=tuple(name for name in self.compared if name in inputs),
            defaults={name: value for name, value in self.defaults.items() if name in inputs or name in derived},
        )

    def portable(self, names: Iterable[str]) -> "InputSpec":
        """Return that part for a model to carry, without the settings that only describe one file's layout."""
        separator = None if self.dialect.separator in (",", ";", "\t", "|") else self.dialect.separator
        layout = {"separator": separator, "skip_lines": 0, "skip_footer": 0, "sheet": None}
        return self.only(names).model_copy(update={"dialect": self.dialect.model_copy(update=layout)})


def ancestry(names: Iterable[str], derive: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """Return the columns to read and the ones to derive, in order, to end up with `names`."""
    needed, derived = dict.fromkeys(names), []
    for name in reversed(list(derive)):
        if name in needed:
            derived.append(name)
            del needed[name]
            needed |= dict.fromkeys(formulas.inputs_of(derive[name], f"load.derive.{name}"))
    return list(needed), derived[::-1]
