"""`load.window`: the days that a run's rows come from."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import TypeVar

import polars as pl

from lrpipe.config.periods import first_of
from lrpipe.config.settings import Load
from lrpipe.errors import LrpipeError
from lrpipe.inputs import formulas
from lrpipe.inputs.cells import as_days, day_range
from lrpipe.inputs.dates import read_dates
from lrpipe.inputs.spec import ancestry
from lrpipe.io.header import folded
from lrpipe.io.pruning import Days
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import column, label

T = TypeVar("T", date, float)


@dataclass(frozen=True)
class DateWindow:
    """Whole days in UTC, from `first` to `last`."""

    column: str
    first: date
    last: date
    load: Load

    @staticmethod
    def of(load: Load) -> "DateWindow | None":
        if load.window is None:
            return None
        first = first_of(load.window.last, load.as_of) if load.window.last else date.min
        return DateWindow(load.window.column, first, load.as_of, load)

    def __str__(self) -> str:
        return f"up to {self.last}" if self.first == date.min else f"from {self.first} to {self.last}"

    def holds(self, times: pl.Series) -> pl.Series:
        """Return a mask of the rows in the window. One with no date stays, to be reported."""
        return as_days(times).is_between(self.first, self.last).fill_null(True)

    def holds_all(self, times: pl.Series) -> bool:
        days = day_range(times)
        return self.overlap(days) == days

    def overlap(self, days: Days | None) -> Days | None:
        """Return the part of some days that is in the window, if any is."""
        return None if days is None or self.rules_out(days) else (max(days[0], self.first), min(days[1], self.last))

    def rules_out(self, days: Days | None) -> bool:
        return days is not None and (days[1] < self.first or days[0] > self.last)

    @property
    def stored_column(self) -> str | None:
        return None if self.column in self.load.derive or self.load.date_format else self.column

    def days_of(self, folders: Sequence[Mapping[str, str | None]]) -> list[Days | None]:
        inputs, derived = ancestry([self.column], self.load.derive)
        spelt = [{folded(name): value for name, value in each.items()} for each in folders]
        known = [at for at, each in enumerate(spelt) if all(each.get(folded(name)) for name in inputs)]
        found: list[Days | None] = [None] * len(folders)
        if known and inputs:
            cells = pl.DataFrame({label(name): [spelt[at][folded(name)] for at in known] for name in inputs})
            for at, *days in zip(known, *self._readings(cells, derived), strict=True):
                found[at] = (min(days), max(days)) if days and all(days) else None
        return found

    def _readings(self, cells: pl.DataFrame, derived: list[str]) -> Iterator[list[date | None]]:
        """Yield the folders' days under each type that their values may yet be given: text, numbers or dates."""
        if not derived:
            yield as_days(read_dates(cells.to_series(), self.load)).to_list()
            return
        as_dates = pl.DataFrame([read_dates(each, self.load).alias(each.name) for each in cells])
        for frame in (cells, cells.cast(pl.Float64, strict=False), as_dates):
            if any(each.null_count() for each in frame):
                continue
            with suppress(LrpipeError):  # the formula does not take these types, so the run will not use them
                for name in derived:
                    sql, _ = formulas.compiled(self.load.derive[name], name, frame.schema)
                    values = formulas.evaluate(frame, formulas.dated(sql, self.last), name, "")
                    frame = frame.with_columns(values.alias(label(name)))
                yield as_days(values).to_list() if values.dtype in (pl.Date, pl.Datetime) else [None] * len(values)


def days_read(window: DateWindow | None, batch: Batch) -> Days | None:
    """Return the first and the last day in the window's column, among all of a batch's rows."""
    if window is None or batch.unfiltered is None:
        return None
    return day_range(column(batch.unfiltered, window.column))


def spanning(one: tuple[T, T] | None, other: tuple[T, T] | None) -> tuple[T, T] | None:
    """Return the range that covers two, either of which may be absent."""
    return (min(one[0], other[0]), max(one[1], other[1])) if one and other else one or other
