"""Split: give each row its fold of the training rows, or hold it out.

A row's fold depends on its position in its file, its key or its time, and on nothing about the batch.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
import xxhash

from lrpipe.config.rules import Kind
from lrpipe.config.settings import Dialect, Split
from lrpipe.errors import ConfigError, DataError
from lrpipe.inputs.cells import MICROSECONDS_A_DAY, as_times, convert
from lrpipe.inputs.levels import factorise
from lrpipe.numeric import Array
from lrpipe.numeric.quantiles import Quantiles
from lrpipe.numeric.splitmix import assign_folds, draw_positions, splitmix64
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import FOLD, HELD_OUT, column
from lrpipe.stream.stream import Stream
from lrpipe.wording import quoted


@dataclass(frozen=True)
class Splitter:
    """The step that adds the FOLD column to a batch. Without cross-validation, every training row is in fold 0."""

    settings: Split
    edges: tuple[float, ...] = ()  # for a time split: the last time of each fold

    def __call__(self, batch: Batch) -> Batch:
        method = {"random": self._random, "group": self._group, "time": self._time, "column": self._labels}
        folds = method[self.settings.method](batch).astype(np.int8)
        return replace(batch, frame=batch.frame.hstack([pl.Series(FOLD, folds)]))

    def _seed(self, batch: Batch) -> int:
        """Return the seed, salted by the file so that files of one shape do not all hold out the same positions."""
        return self.settings.seed + batch.origin.seed

    def _folds(self, ranks: Array, batch: Batch) -> Array | int:
        """Return the fold for each rank, or 0 for all of them if there is no cross-validation."""
        return assign_folds(ranks, self.settings.folds, self._seed(batch)) if self.settings.folds else 0

    def _random(self, batch: Batch) -> Array:
        """Return each row's fold, or HELD_OUT, drawn by its position in its file."""
        held, held_before = draw_positions(batch.start, batch.size, self.settings.test, self._seed(batch))
        folds = held * np.int8(HELD_OUT)  # HELD_OUT or 0, and faster than np.where
        if self.settings.folds:
            training_ranks = batch.start - held_before + np.arange(batch.size - held.sum())
            folds[~held] = self._folds(training_ranks, batch)
        if batch.frame.height == batch.size:
            return folds
        return folds[batch.offsets(batch.frame)]  # the draw covers every row read, and some were left out since

    def _group(self, batch: Batch) -> Array:
        """Return each row's fold, or HELD_OUT, drawn by its key so that a group stays together."""
        keys = column(batch.frame, self.settings.column or "")
        draws = splitmix64(_key_numbers(keys), self.settings.seed)
        folds = (splitmix64(draws) % np.uint64(self.settings.folds or 1)).astype(np.int8)
        return np.where(draws < np.uint64(self.settings.test * 2**64), HELD_OUT, folds)

    def _time(self, batch: Batch) -> Array:
        """Return each row's fold by its time, or HELD_OUT if it is after the last edge."""
        folds = np.searchsorted(self.edges, as_times(column(batch.frame, self.settings.column or "")))
        return np.where(folds == len(self.edges), HELD_OUT, folds)

    def _labels(self, batch: Batch) -> Array:
        """Return HELD_OUT for each row labelled test, and a fold for each row labelled train."""
        name, offsets = self.settings.column or "", batch.offsets(batch.frame)
        labels, codes = factorise(column(batch.frame, name))
        words = labels.str.to_lowercase().to_numpy()
        is_known = np.isin(words, ["train", "test"])
        other = np.flatnonzero(~is_known[codes])
        if len(other):
            found = labels[int(codes[other[0]])]
            problem = f"{batch.place(offsets[other[0]], name)}: {quoted(found)} is neither train nor test."
            raise DataError(problem, "Relabel such rows in load.derive, or leave them out with load.where.")
        return np.where((words == "test")[codes], HELD_OUT, self._folds(batch.start + offsets, batch))


def _key_numbers(keys: pl.Series) -> Array:
    """Return one integer for each key, the same whether it is stored as 7, 7.0 or "007", and in any letter case."""
    if keys.dtype == pl.Int64:
        return keys.to_numpy()
    labels, codes = factorise(keys)
    whole = labels.str.replace(r"^(-?\d+)\.0$", "${1}").cast(pl.Int64, strict=False)
    is_whole = whole.is_not_null().to_numpy()
    numbers = whole.fill_null(0).to_numpy().astype(np.uint64)
    words = labels.filter(~is_whole).str.to_lowercase().cast(pl.Binary).to_list()
    numbers[~is_whole] = np.fromiter(map(xxhash.xxh64_intdigest, words), np.uint64, len(words))
    return numbers[codes]


def splitter(settings: Split, kind: Kind | None, read: Callable[[list[str]], Stream]) -> Splitter:
    """Return the step that splits. A time split by share, or with folds, first reads its column to find the cuts."""
    if settings.method != "time":
        return Splitter(settings)
    end = _after(settings, kind) if settings.after is not None else np.inf
    if settings.after is not None and not settings.folds:
        return Splitter(settings, (end,))
    times = read([settings.column or ""]).total(partial(_times_until, settings, end), "Finding the cut in time")
    if not times.size:
        return Splitter(settings, (end,))
    training_rows = times.size
    if settings.after is None and settings.test:
        training_rows = times.nearest_gap(times.size - round(times.size * settings.test))
    folds = settings.training_folds
    edges = []
    for fold in range(folds):
        rows_so_far = training_rows * (fold + 1) // folds
        edges.append(times.nth(max(rows_so_far - 1, 0)))
    if training_rows >= times.size:  # no share is held out, so the last fold runs to the end
        edges[-1] = end
    return Splitter(settings, tuple(edges))


def _times_until(settings: Split, end: float, batch: Batch) -> Quantiles:
    """Return the histogram of the batch's times up to and including `end`."""
    values = as_times(column(batch.frame, settings.column or "").drop_nulls())
    return Quantiles.of(values[values <= end])


def _after(settings: Split, kind: Kind | None) -> float:
    """Return `split.after` on the scale of `as_times`. A date with no time means the end of that day."""
    text, is_date = str(settings.after), kind in ("date", "datetime")
    value, _ = convert(pl.Series([text]), "datetime" if is_date else "float", Dialect())
    if value.null_count():
        needed = "a date, such as 2024-12-31" if is_date else "a number"
        raise ConfigError(
            f"split.after: {quoted(text)} does not suit column {quoted(settings.column)}.", f"Give {needed}."
        )
    rest_of_day = MICROSECONDS_A_DAY - 1 if is_date and ":" not in text else 0
    return float(value.to_physical()[0] + rest_of_day)
