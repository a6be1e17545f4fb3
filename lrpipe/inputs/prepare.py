"""From rows as they were read to typed, derived and filtered ones. Training and scoring share this step."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property

import polars as pl

from lrpipe.config.periods import today
from lrpipe.config.rules import Kind
from lrpipe.config.settings import Dialect
from lrpipe.errors import DataError
from lrpipe.inputs import formulas
from lrpipe.inputs.cells import NOUNS, as_text, convert, tidied
from lrpipe.inputs.faults import faults_in
from lrpipe.inputs.kinds import LONG, Guess
from lrpipe.inputs.spec import InputSpec
from lrpipe.inputs.spellings import first_needing_a_setting
from lrpipe.inputs.window import DateWindow
from lrpipe.io.header import folded
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import ROW, column, is_scalar, label
from lrpipe.stream.partition import Bounds
from lrpipe.wording import quoted

Faults = list[pl.DataFrame]


@dataclass(frozen=True)
class Prepare:
    spec: InputSpec
    where: str | None = None  # as `formulas.compiled` returns it
    guesses: Mapping[str, Guess] = field(default_factory=dict)  # the kinds that each batch must bear out
    window: DateWindow | None = None
    as_of: date = field(default_factory=today)

    def __call__(self, batch: Batch) -> Batch:
        faults: Faults = []
        frame, bounds = batch.frame[self._labels], self._still_true(batch.raw.bounds if batch.raw else {})
        for at, (name, kind) in enumerate(self.spec.inputs.items(), 1):
            if name not in bounds:
                values = self._read(batch, name, frame.to_series(at), kind, faults)
                frame.replace_column(at, values if name in self.spec.derived else self._filled(name, values, kind))
        for name, derived in self.spec.derived.items():
            cells = formulas.evaluate(
                frame, formulas.dated(derived.compiled, self.as_of), f"load.derive.{name}", batch.origin.name
            )
            values = _typed(batch, name, _scalars(batch, name, cells), derived.kind, Dialect(), faults)
            frame = frame.with_columns(self._filled(name, values, derived.kind))
        batch = replace(batch, frame=frame, unfiltered=frame, bounds=bounds, faults=pl.concat([batch.faults, *faults]))
        if self.window and not self.window.holds_all(times := column(frame, self.window.column)):
            batch = batch.only(self.window.holds(times))
        return self._filtered(batch, self.where) if self.where else batch

    @cached_property
    def _labels(self) -> list[str]:
        return [ROW, *map(label, self.spec.inputs)]

    @cached_property
    def _passed_on(self) -> list[str]:
        """The columns that need no work if they were read as floats, all of them finite."""
        floats = [name for name, kind in self.spec.inputs.items() if kind == "float" and name not in self.spec.derived]
        return [] if self.spec.dialect.null_values else floats

    def _still_true(self, bounds: Bounds) -> Bounds:
        known = ((name, bounds[name]) for name in self._passed_on if name in bounds)
        return {name: ends for name, ends in known if ends[0] > -LONG and ends[1] < LONG}

    def _read(self, batch: Batch, name: str, cells: pl.Series, kind: Kind, faults: Faults) -> pl.Series:
        """Return an input's values, and add its bad cells to `faults`."""
        dialect, guess, cells = self.spec.dialect, self.guesses.get(name), _scalars(batch, name, cells)
        is_untyped = guess is not None and folded(name) in batch.origin.untyped
        if kind == "str":
            text = as_text(cells)
            distinct = text.unique()
            if guess:
                guess.check_text(cells, distinct if cells.dtype == pl.String else cells, is_untyped, dialect)
            return tidied(text, distinct, dialect).alias(label(name))
        if cells.dtype == pl.Float32 and (name in self.spec.compared or dialect.null_values):
            cells = cells.cast(pl.String).cast(pl.Float64)  # or its 0.2 would be 0.20000000298, which is not <= 0.2
        return _typed(batch, name, cells, kind, dialect, faults, guess, is_untyped)

    def _filled(self, name: str, values: pl.Series, kind: Kind) -> pl.Series:
        if name not in self.spec.defaults:
            return values
        return values.fill_null(convert(pl.Series([self.spec.defaults[name]]), kind, Dialect())[0][0])

    def _filtered(self, batch: Batch, where: str) -> Batch:
        frame, faults = batch.frame, batch.faults
        keep = formulas.evaluate(frame, formulas.dated(where, self.as_of), "load.where", batch.origin.name)
        if faults.height:  # a bad cell was made null, so the condition cannot judge its row, which stays to be reported
            unjudged = faults.filter(pl.col("column").is_in(self.spec.behind(where)))
            keep |= frame[ROW].is_in(unjudged[ROW].implode())
        return batch.only(keep)


def _scalars(batch: Batch, name: str, cells: pl.Series) -> pl.Series:
    if not is_scalar(cells.dtype):
        problem = f"{batch.origin.name}, column {quoted(name)}: its values are of type {cells.dtype}."
        raise DataError(problem, "Use columns of numbers, text, booleans or dates.")
    return cells


def _typed(
    batch: Batch,
    name: str,
    cells: pl.Series,
    kind: Kind,
    dialect: Dialect,
    faults: Faults,
    guess: Guess | None = None,
    is_untyped: bool = False,
) -> pl.Series:
    """Return cells as values of a kind. NaN is a missing value. A bad or infinite cell is a fault, and becomes null."""
    values, bad = convert(cells, kind, dialect)
    if guess:
        guess.check_values(cells, values, is_untyped, dialect)
    if bad is not None:
        _refuse_if_a_setting_would_read(batch, name, cells, bad, kind, dialect)
        faults.append(faults_in(batch.frame, bad, cells, name, "dtype", f"is not {NOUNS[kind]}"))
    if kind == "float" and not math.isfinite(values.sum()):
        faults.append(faults_in(batch.frame, values.is_infinite(), values, name, "finite", "is not finite"))
        values = values.set(~values.is_finite(), None)
    return values.alias(label(name))


def _refuse_if_a_setting_would_read(
    batch: Batch, name: str, cells: pl.Series, bad: pl.Series, kind: Kind, dialect: Dialect
) -> None:
    """Such a cell is never dropped, since that would drop, say, every price over 999."""
    if cells.dtype != pl.String or kind == "bool":
        return
    if found := first_needing_a_setting(cells.filter(bad), kind, dialect):
        offset, advice = bad.arg_true()[found[0]], found[1]
        noun = "an ISO date" if kind in ("date", "datetime") else "a plain number"
        raise DataError(
            f"{batch.place(batch.offsets(batch.frame)[offset], name)}: {quoted(cells[offset])} is not {noun}.", advice
        )
