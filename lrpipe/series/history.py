"""Rows in any order, as one array that holds each series on its grid of times."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property, partial

import numpy as np
import polars as pl

from lrpipe import limits
from lrpipe.config.periods import today
from lrpipe.errors import DataError, FitError
from lrpipe.inputs.cells import MICROSECONDS_A_DAY, as_numbers, as_text, as_times, side_by_side
from lrpipe.numeric import Array
from lrpipe.series.plan import SeriesPlan
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import column
from lrpipe.stream.stream import Stream
from lrpipe.wording import quoted

_FIRST, _LAST, _NUMBER = "\x1ffirst", "\x1flast", "\x1fnumber"
_LEAST_FILLED = 0.1  # of the steps between the first time and the last, or the grid is not the data's
_EXAMPLES = 5


@dataclass(frozen=True)
class Survey:
    """What a first pass finds: the times, and when each series has values."""

    times: Array  # distinct and in order
    spans: pl.DataFrame  # each series' keys, and its first and last time that has a value
    later: int  # how many values are dated after `as_of`

    @staticmethod
    def of(rows: Stream, target: str, time: str, series: Sequence[str], as_of: date) -> "Survey":
        return rows.total(partial(_survey, target, time, series, as_of), "Finding the series")

    def __add__(self, other: "Survey") -> "Survey":
        spans = _spans(pl.concat([self.spans, other.spans]))
        return Survey(np.union1d(self.times, other.times), spans, self.later + other.later)


def _spans(rows: pl.DataFrame) -> pl.DataFrame:
    """Return one row for each series, with the earliest of its first times and the latest of its last."""
    ends, keys = (pl.col(_FIRST).min(), pl.col(_LAST).max()), rows.drop(_FIRST, _LAST).columns
    return rows.group_by(keys).agg(ends) if keys else rows.select(ends).drop_nulls()


def _values(frame: pl.DataFrame, target: str, time: str, as_of: date) -> tuple[Array, int]:
    """Return the target, with NaN where it is not known yet, and how many values are dated after `as_of`.

    A run as of today uses them all the same, since it may be that nobody chose that date.
    """
    values, times = as_numbers(column(frame, target)).to_numpy(), column(frame, time)
    if not times.dtype.is_temporal():
        return values, 0
    is_later = as_times(times) >= ((as_of - date(1970, 1, 1)).days + 1) * MICROSECONDS_A_DAY
    count = int((is_later & ~np.isnan(values)).sum())
    return np.where(is_later, np.nan, values) if count and as_of != today() else values, count


def _survey(target: str, time: str, series: Sequence[str], as_of: date, batch: Batch) -> Survey:
    frame = batch.frame
    times, (values, later) = pl.Series(as_times(column(frame, time))), _values(frame, target, time, as_of)
    rows = pl.DataFrame([*(column(frame, name) for name in series), times.alias(_FIRST), times.alias(_LAST)])
    return Survey(times.unique().sort().to_numpy(), _spans(rows.filter(~np.isnan(values))), later)


@dataclass(frozen=True)
class History:
    """Every series' values on the grid. A cell is one step of one series, and a series is its row number in `keys`.

    An array of cells holds all the steps of the first series, from its start, then those of the second, and so on.
    """

    plan: SeriesPlan
    keys: pl.DataFrame
    starts: Array  # the step of each series' first value
    lasts: Array  # and of its last
    ends: Array  # the step from which it is forecast, which is the same for all unless they are staggered
    values: Array  # of cells: NaN for a gap, and for the future
    known: Array  # features × cells
    later: int  # how many values are dated after `as_of`

    @cached_property
    def is_live(self) -> Array:
        """Whether each series is forecast. The others have ended, and are only learned from."""
        return np.asarray(self.ends - self.lasts <= self.plan.longest_gap)

    @property
    def is_staggered(self) -> bool:
        """Whether each series is forecast from its own last value, and not all from the same step."""
        return bool(np.ptp(self.ends))

    @cached_property
    def past_steps(self) -> Array:
        """The number of steps from each series' start to its end, with both of those."""
        return np.asarray(self.ends - self.starts + 1)

    @property
    def usual_steps(self) -> int:
        """The upper quartile of the live series' `past_steps`, which sets how far back a backtest can go."""
        return int(np.quantile(self.past_steps[self.is_live], 0.75))

    @cached_property
    def lengths(self) -> Array:
        """The cells of each series, which for a live one reach to the end of the horizon."""
        return np.where(self.is_live, self.ends + self.plan.horizon, self.lasts) - self.starts + 1

    @cached_property
    def offsets(self) -> Array:
        """The first cell of each series, and then the number of cells."""
        return np.append(0, np.cumsum(self.lengths))

    def __len__(self) -> int:
        return len(self.starts)

    def of_series(self, at: int) -> Array:
        return self.values[self.offsets[at] : self.offsets[at + 1]]

    def origins_at(self, back: int) -> tuple[Array, Array]:
        """Return the series that were under way so many steps before the end, and that origin from each one's start."""
        goes_on = self.lasts > self.ends - back if back else self.is_live
        series = np.flatnonzero((self.past_steps > back) & goes_on)
        return series, self.past_steps[series] - 1 - back

    def labelled(self, series: Array) -> list[pl.Series]:
        """Return the columns that tell the series apart, with a row for each of these series."""
        return [each.gather(series) for each in self.keys]

    def names(self, series: Array) -> list[str]:
        if not self.plan.series:
            return [self.plan.target] * len(series)
        return side_by_side(map(as_text, self.labelled(series))).to_list()

    def cell_name(self, cell: int) -> str:
        series = self.offsets.searchsorted([cell], "right") - 1
        time = as_text(self.plan.grid.times(self.starts[series] + cell - self.offsets[series]))[0]
        return f"{quoted(self.names(series)[0])} at {time}" if self.plan.series else str(time)

    def cells_of(self, frame: pl.DataFrame) -> Array:
        """Return each row's cell, or −1 if it is before its series starts or past the horizon."""
        series = np.zeros(frame.height, np.int64)
        if self.plan.series:
            numbered = self.keys.with_row_index(_NUMBER).cast({_NUMBER: pl.Int64})
            found = frame[self.keys.columns].join(numbered, self.keys.columns, "left", maintain_order="left")
            series = found[_NUMBER].fill_null(-1).to_numpy()
        places = self.plan.grid.steps(as_times(column(frame, self.plan.time))) - self.starts[series]
        return np.where(
            (series >= 0) & (places >= 0) & (places < self.lengths[series]), self.offsets[series] + places, -1
        )


def history_of(plan: SeriesPlan, survey: Survey, rows: Stream, as_read: Stream, as_of: date, name: str) -> History:
    """Return the history. `as_read` has the same rows with their lines, and is read only to name a duplicate."""
    outline = _outline(plan, survey, name)
    size = int(outline.offsets[-1])
    history = replace(outline, values=np.full(size, np.nan), known=np.full((len(plan.known), size), np.nan))
    is_taken, count = np.zeros(size, bool), 0
    for cells, values, known in rows.map(partial(_placed, outline, as_of), "Lining up the series"):
        history.values[cells] = values
        history.known[:, cells] = known
        is_taken[cells] = True
        count += len(cells)
    if repeats := count - int(is_taken.sum()):
        raise _duplicates(outline, as_read, repeats)
    if max(np.fmax.reduce(history.values), -np.fmin.reduce(history.values)) > 1e140:
        raise FitError(
            f"the values of {quoted(plan.target)} are too large to multiply.",
            "Rescale them in load.derive, or list a placeholder such as 1e308 in load.null_values.",
        )
    if plan.gaps == "zero":
        for at, steps in enumerate(history.past_steps):
            np.nan_to_num(history.of_series(at)[:steps], copy=False)
    return history


def _outline(plan: SeriesPlan, survey: Survey, name: str) -> History:
    """Return the history without its cells, which is small enough to send with each task."""
    spans, grid = survey.spans.sort(survey.spans.columns), plan.grid
    if spans.is_empty():
        raise DataError(
            f"{name} has no value of {quoted(plan.target)} to forecast from.", "Check load.as_of and load.where."
        )
    _check_spacing(plan, survey.times, name)
    starts, lasts = grid.steps(spans[_FIRST].to_numpy()), grid.steps(spans[_LAST].to_numpy())
    ends = np.full(len(lasts), lasts.max())
    if plan.gaps == "zero":
        lasts = ends
    elif (ends - lasts > plan.longest_gap).mean() > 0.5:  # so many cannot all have ended: each has its own clock
        ends = lasts
    keys = spans.drop(_FIRST, _LAST) if plan.series else pl.DataFrame()
    outline = History(plan, keys, starts, lasts, ends, np.zeros(0), np.zeros(0), survey.later)
    size = int(outline.offsets[-1]) * (1 + len(plan.known))
    if size > limits.HISTORY_CELLS:
        raise DataError(
            f"{name}: in steps of {grid.name}, its {len(starts):,} series and any features would hold "
            f"{size:,} values; the limit is {limits.HISTORY_CELLS:,}.",
            "Leave out old rows with load.where, or forecast some of the series at a time.",
        )
    return outline


def _check_spacing(plan: SeriesPlan, times: Array, name: str) -> None:
    grid, where = plan.grid, f"{name}, column {quoted(plan.time)}"
    advice = "Correct it, add the rows up to even steps first, or set forecast.every, as in 1d, 1w or 1mo."
    is_dated = grid.kind != "numbers"
    spelt = as_text(pl.Series(times.astype(np.int64)).cast(pl.Datetime("us")) if is_dated else pl.Series(times))
    if not plan.is_spacing_given and not (fits := grid.fits(times)).all():
        raise DataError(
            f"{where}: the times are {grid.name} apart, but {spelt[int(fits.argmin())]} is off that grid.", advice
        )
    steps = grid.steps(times)
    if len(steps) < _LEAST_FILLED * (steps[-1] - steps[0]) and plan.gaps != "zero":
        at = int(np.diff(steps).argmax())
        raise DataError(
            f"{where}: few of the steps of {grid.name} have a row. The longest gap is {spelt[at]} to {spelt[at + 1]}.",
            advice,
        )


def _placed(history: History, as_of: date, batch: Batch) -> tuple[Array, Array, Array]:
    """Return the cells of a batch's rows, their targets, and their features as features × rows."""
    plan, cells = history.plan, history.cells_of(batch.frame)
    frame = batch.frame if (cells >= 0).all() else batch.frame.filter(cells >= 0)
    known = np.reshape([each.values(column(frame, each.name)) for each in plan.known], (len(plan.known), frame.height))
    return cells[cells >= 0], _values(frame, plan.target, plan.time, as_of)[0], known


def _duplicates(history: History, rows: Stream, count: int) -> DataError:
    """Return the error for rows that share a cell. One pass finds such cells, and another finds their lines."""

    def each_batch() -> Iterator[tuple[Batch, Array]]:
        return ((batch, history.cells_of(batch.frame)) for batch in rows.batches())

    copies = np.zeros(history.offsets[-1] + 1, np.int32)  # the last, at −1, counts the rows that have no cell
    for _, cells in each_batch():
        np.add.at(copies, cells, 1)
    places: dict[int, list[str]] = {cell: [] for cell in np.flatnonzero(copies[:-1] > 1)[:_EXAMPLES].tolist()}
    for batch, cells in each_batch():
        offsets = batch.offsets(batch.frame)
        for at in np.flatnonzero(np.isin(cells, list(places)))[: 20 * _EXAMPLES]:
            places[cells[at]].append(batch.place(offsets[at]))
    lines = [
        f"{history.cell_name(cell)} has {copies[cell]:,} rows: {'; '.join(each[:3])}." for cell, each in places.items()
    ]
    return DataError(
        "\n".join([f"each series may have one row for each time, and {count:,} are repeats.", *lines]),
        "Remove them or add them up. If they belong to different series, list those columns in forecast.series.",
    )


def check_future(history: History, name: str) -> None:
    """Refuse a history that lacks a feature's value for a step that is to be forecast."""
    horizon, live = history.plan.horizon, np.flatnonzero(history.is_live)
    cells = (history.offsets[live + 1, None] - np.arange(horizon, 0, -1)).ravel()
    lines = []
    for feature, values in zip(history.plan.known, history.known, strict=True):
        if feature.fill is None and len(missing := cells[np.isnan(values[cells])]):
            first = ", ".join(map(history.cell_name, missing[:3].tolist()))
            lines.append(
                f"{quoted(feature.name)} is missing for {len(missing):,} of {len(cells):,} forecasts, such as {first}."
            )
    if lines:
        raise DataError(
            "\n".join(f"{name}: {line}" for line in lines),
            f"Add rows for those times, with the features filled in and {quoted(history.plan.target)} empty. A feature "
            "that is not known in advance cannot be one.",
        )
