"""The step that marks each row with its fold.

A row's fold depends on its position in its file, its key or its time, and on nothing about the batch.
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import xxhash

from lrpipe.config.settings import Split
from lrpipe.errors import DataError
from lrpipe.inputs.cells import as_times
from lrpipe.inputs.levels import factorise
from lrpipe.numeric import Array
from lrpipe.numeric.splitmix import assign_folds, draw_positions, splitmix64
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import FOLD, HELD_OUT, column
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
        draws = splitmix64(key_numbers(keys), self.settings.seed)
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


def key_numbers(keys: pl.Series) -> Array:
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
