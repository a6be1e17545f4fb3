"""Split: mark each row as held out, or with its block of the training rows.

A row's side depends on its position in its file, its key or its time, and on nothing about the batch.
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
    settings: Split
    edges: tuple[float, ...] = ()  # for a time split: the last time of each training block

    def __call__(self, batch: Batch) -> Batch:
        method = {"random": self._random, "group": self._group, "time": self._time, "column": self._labels}
        blocks = method[self.settings.method](batch).astype(np.int8)
        return replace(batch, frame=batch.frame.hstack([pl.Series(FOLD, blocks)]))

    def _seed(self, batch: Batch) -> int:
        """Salted by the file, so that files of one shape do not all hold out the same positions."""
        return self.settings.seed + batch.origin.seed

    def _folds(self, ranks: Array, batch: Batch) -> Array | int:
        return assign_folds(ranks, self.settings.folds, self._seed(batch)) if self.settings.folds else 0

    def _random(self, batch: Batch) -> Array:
        held, before = draw_positions(batch.start, batch.size, self.settings.test, self._seed(batch))
        blocks = held * np.int8(HELD_OUT)
        if self.settings.folds:
            blocks[~held] = self._folds(batch.start - before + np.arange(batch.size - held.sum()), batch)
        return blocks if batch.frame.height == batch.size else blocks[batch.offsets(batch.frame)]

    def _group(self, batch: Batch) -> Array:
        keys = column(batch.frame, self.settings.column or "")
        draws = splitmix64(_key_numbers(keys), self.settings.seed)
        folds = (splitmix64(draws) % np.uint64(self.settings.folds or 1)).astype(np.int8)
        return np.where(draws < np.uint64(self.settings.test * 2**64), HELD_OUT, folds)

    def _time(self, batch: Batch) -> Array:
        blocks = np.searchsorted(self.edges, as_times(column(batch.frame, self.settings.column or "")))
        return np.where(blocks == len(self.edges), HELD_OUT, blocks)

    def _labels(self, batch: Batch) -> Array:
        name, offsets = self.settings.column or "", batch.offsets(batch.frame)
        labels, codes = factorise(column(batch.frame, name))
        words = labels.str.to_lowercase().to_numpy()
        if len(other := np.flatnonzero(~np.isin(words, ["train", "test"])[codes])):
            found = labels[int(codes[other[0]])]
            problem = f"{batch.place(offsets[other[0]], name)}: {quoted(found)} is neither train nor test."
            raise DataError(problem, "Relabel such rows in load.derive, or leave them out with load.where.")
        return np.where((words == "test")[codes], HELD_OUT, self._folds(batch.start + offsets, batch))


def _key_numbers(keys: pl.Series) -> Array:
    """One integer for each key, the same whether the key is stored as 7, 7.0 or "007", and in any letter case."""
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
    """A time split by share, or with folds, first reads its column to find where to cut."""
    if settings.method != "time":
        return Splitter(settings)
    end = _after(settings, kind) if settings.after is not None else np.inf
    if settings.after is not None and not settings.folds:
        return Splitter(settings, (end,))
    spread = read([settings.column or ""]).total(partial(_spread, settings, end), "Finding the cut in time")
    if not spread.size:
        return Splitter(settings, (end,))
    is_by_share = settings.after is None and settings.test
    training = spread.nearest_gap(spread.size - round(spread.size * settings.test)) if is_by_share else spread.size
    blocks = settings.blocks
    edges = [spread.nth(max(training * (at + 1) // blocks - 1, 0)) for at in range(blocks)]
    return Splitter(settings, (*edges[:-1], edges[-1] if training < spread.size else end))


def _spread(settings: Split, end: float, batch: Batch) -> Quantiles:
    values = as_times(column(batch.frame, settings.column or "").drop_nulls())
    return Quantiles.of(values[values <= end])


def _after(settings: Split, kind: Kind | None) -> float:
    text, is_date = str(settings.after), kind in ("date", "datetime")
    value, _ = convert(pl.Series([text]), "datetime" if is_date else "float", Dialect())
    if value.null_count():
        needed = "a date, such as 2024-12-31" if is_date else "a number"
        raise ConfigError(
            f"split.after: {quoted(text)} does not suit column {quoted(settings.column)}.", f"Give {needed}."
        )
    rest_of_day = MICROSECONDS_A_DAY - 1 if is_date and ":" not in text else 0
    return float(value.to_physical()[0] + rest_of_day)
