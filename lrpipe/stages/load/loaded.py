"""The opened data, with all that is settled about its columns."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TypeVar

import numpy as np
import polars as pl

from lrpipe.config.search import candidates, features_of
from lrpipe.config.settings import Config, Feature
from lrpipe.errors import ConfigError, DataError
from lrpipe.inputs.formulas import dated, reads_the_clock
from lrpipe.inputs.kinds import Guess, WrongGuess
from lrpipe.inputs.pandera_schema import PanderaSchema
from lrpipe.inputs.prepare import Prepare
from lrpipe.inputs.rules import Rules
from lrpipe.inputs.source import Data, Source, Workplace, open_source
from lrpipe.inputs.spec import InputSpec, ancestry
from lrpipe.inputs.window import DateWindow
from lrpipe.io.cache import Cache
from lrpipe.numeric import Array
from lrpipe.stages.load.columns import choosing_columns, input_spec, named_columns, needed_in_every_file, spare_columns
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import ROW, files_of
from lrpipe.stream.stream import Stream
from lrpipe.wording import listed

T = TypeVar("T")


@dataclass(frozen=True)
class Loaded:
    config: Config  # with its features listed
    source: Source
    rules: Rules
    spec: InputSpec
    where: str | None  # compiled
    guesses: Mapping[str, Guess]  # empty once every row has had its vote
    totals: Array = field(default_factory=lambda: np.zeros(0, np.int64))  # the ids of rows of totals, to be left out

    @property
    def measures(self) -> list[str]:
        """The columns of numbers that a row of totals would hold sums in, with the target's own first."""
        spec, target = self.spec, self.config.target.column
        inputs = [*spec.only([target]).inputs, *spec.inputs]
        numbers = [name for name in inputs if spec.inputs[name] in ("float", "int") and name not in spec.derived]
        return list(dict.fromkeys(numbers)) or [target]

    @cached_property
    def window(self) -> DateWindow | None:
        return DateWindow.of(self.config.load)

    @property
    def formulas(self) -> list[str]:
        """The SQL of `derive` and `where`, as it is run on the run's date."""
        written = [*(each.compiled for each in self.spec.derived.values()), self.where or ""]
        return [dated(each, self.config.load.as_of) for each in written]

    @property
    def cache(self) -> Cache | None:
        return None if any(map(reads_the_clock, self.formulas)) else self.source.cache

    @cached_property
    def settings(self) -> str:
        """All but the window's days that decides which values a file's rows have, as a part of a key in the cache."""
        load = self.config.load.model_dump(exclude={"path": True, "as_of": True, "window": {"last"}})
        return repr((load, self.spec, self.formulas, self.guesses, self.source.doubts_points(self.spec)))

    def stream(self, names: Iterable[str] | None = None, as_written: Iterable[str] = ()) -> Stream:
        """Return the rows that are in the window and pass `where`, with all of the run's columns or only these."""
        spec = self.spec if names is None else self.spec.only([*names, *choosing_columns(self.config.load)])
        prepare = Prepare(spec, self.where, self.guesses, self.window, self.config.load.as_of)
        rows = self.source.stream(prepare, list(as_written), check_points=names is None)
        return rows.then(partial(_without, pl.Series(self.totals))) if len(self.totals) else rows

    def with_true_kinds(self, read: Callable[["Loaded"], T]) -> T:
        """Return what `read` makes of all the rows. If they disprove a guess, it starts again with the right kinds."""
        try:
            return read(self)
        except WrongGuess:
            return read(_settled(self.config, self.source, self.rules, every_row=True))

    @property
    def files_with_totals(self) -> frozenset[int]:
        return files_of(self.totals)

    def without(self, totals: Array) -> "Loaded":
        return replace(self, totals=totals)


def _without(ids: pl.Series, batch: Batch) -> Batch:
    return batch.only(~batch.frame[ROW].is_in(ids.implode()))


def load(config: Config, data: "Data | None", workplace: Workplace, allow_gaps: bool = False) -> Loaded:
    """Return the data, opened, with a kind for each column.

    With `allow_gaps`, a feature may be absent from some files although the config has no rule for that.
    """
    schema = PanderaSchema.read(config.validation.schema_file) if config.validation.schema_file else None
    rules = Rules.of(config.validation)
    named = [*named_columns(config, rules), *(schema.required if schema else ())]
    every_column = config.takes_other_columns or schema is not None
    names, targets = (ancestry(each, config.load.derive)[0] for each in (named, [config.target.column]))
    source = open_source(config.load, data, workplace, names, targets, every_column)
    if schema:
        rules = schema.rules(source.header, list(config.load.derive), config.validation, source.name)
    if config.takes_other_columns:
        features = dict.fromkeys(spare_columns(config, rules, source), Feature()) | (config.features or {})
        config = config.model_copy(update={"features": features, "other_columns": None})
    inputs = ancestry(named_columns(config, rules), config.load.derive)[0]
    if removed := rules.removed.intersection(inputs):
        problem = f"the schema has strict: filter, which takes away {listed(sorted(removed))}."
        raise ConfigError(problem, "Add what the config uses to the schema.")
    source.head(inputs)  # refuses a column that no file has
    needed = needed_in_every_file(config, rules, features_of(candidates(config)))
    source.require_in_every_file([config.target.column] if allow_gaps else needed)
    try:
        return _settled(config, source, rules, every_row=False)
    except (ConfigError, DataError):  # the first rows may have misled
        return _settled(config, source, rules, every_row=True)


def _settled(config: Config, source: Source, rules: Rules, every_row: bool) -> Loaded:
    spec, where, guesses = input_spec(config, rules, source, every_row)
    return Loaded(config, source, rules, spec, where, {} if every_row else guesses)
