"""Rows that are sums of other rows, each of which would pass for one enormous observation.

A row is a total if it is labelled so and adds up, or if it adds up more exactly than chance would allow.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from lrpipe.inputs.cells import as_numbers
from lrpipe.numeric import Array, ratio
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import column

_WORDS = "total[se]?|totaal|totalt|totaux|sum|summe|gesamt[a-z]*|insgesamt|ergebnis|razem|suma"
_WORDS += "|合計|合计|総計|总计|小計|итого"
_HAS_TOTAL = rf"(?i)(^|[^a-z])(sub|grand)?({_WORDS})([^a-z]|$)|^[ (]*all[ )]*$"
_IS_TOTAL = rf"(?i)^[^a-z0-9]*((sub|grand)[- ]?)?({_WORDS})[^a-z0-9]*$"
_IS_MEAN = r"(?i)^ *(mean|average|avg)[ .:]*$"
_IS_STATISTIC = (
    r"(?i)^ *(mean|average|avg|median|count|min(imum)?|max(imum)?|st(an)?d(ard)?[ .]*dev(iation)?|sd)[ .:]*$"
)
_LOOSELY = 0.005  # how far off a labelled total may be, since its parts were rounded or have been corrected
_STANDS_OUT = 2.5  # a series that doubles also ends in the sum of the rest, but at only twice the largest of them
_ODDS = 50  # against a sum's coming out right by chance
_CLOSING_ROWS = 12  # the most in a block of totals under a table

Runs = list[tuple[int, int]]  # the first row of each run of rows, and the place of its total


@dataclass(frozen=True)
class Labels:
    """Masks of the rows with certain words in their text."""

    has_total: Array  # such as "North Total", but also "Total loss"
    is_total: Array  # with no other word
    is_mean: Array
    is_statistic: Array

    @staticmethod
    def of(texts: Sequence[pl.Series], height: int) -> "Labels":
        masks = np.zeros((4, height), bool)
        if texts:
            cells = pl.concat([each.alias("") for each in texts])
            for mask, pattern in zip(masks, (_HAS_TOTAL, _IS_TOTAL, _IS_MEAN, _IS_STATISTIC), strict=True):
                mask[:] = cells.str.contains(pattern).fill_null(False).to_numpy().reshape(len(texts), -1).any(axis=0)
        return Labels(*masks)


def rows_of_totals(values: Array, labels: Labels, files: int) -> Array:
    """Return a mask of a table's rows of totals, and of rows such as means that stand beside them.

    `values` is columns × rows, with 0 where a cell is missing. Among many `files`, a coincidence is that much likelier.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        found = _labelled_totals(values[:, ~labels.is_statistic], labels, among=~labels.is_statistic)
        for first in range(len(values)):  # a row of totals may hold the target's average, and sums elsewhere
            rest = np.flatnonzero(~found)
            odds = _ODDS * files * (100 if first else 1)
            found[rest[_unlabelled_totals(np.roll(values[:, rest], -first, axis=0), odds)]] = True
        found |= _labelled_mean(values[:, ~found], labels.is_mean, among=~found)
    statistics = np.flatnonzero(labels.is_statistic)
    for at in statistics[statistics > 0]:
        found[at] |= found[at - 1]
    for at in statistics[statistics < len(found) - 1][::-1]:
        found[at] |= found[at + 1]
    return found


def _labelled_totals(values: Array, labels: Labels, among: Array) -> Array:
    """Return a mask of the labelled rows, if they are totals. `values` has only the rows `among`."""
    for mask in (labels.has_total, labels.is_total):
        if mask.any() and any(_add_up(each, mask[among]) for each in values):
            return mask & among
    # A bare "Total" that opens or closes the table and dwarfs its rows is one, even if it is out of date.
    lone, first = np.flatnonzero(labels.is_total[among]), np.abs(values[0])
    is_at_an_end = len(lone) == 1 and lone[0] in (0, len(first) - 1)
    return (
        labels.is_total
        & among
        & (is_at_an_end and first[lone[0]] > _STANDS_OUT * np.delete(first, lone).max(initial=0))
    )


def _labelled_mean(values: Array, is_mean: Array, among: Array) -> Array:
    """Return a mask of the one row labelled as a mean, if it holds that of the others in every column."""
    lone = np.flatnonzero(is_mean[among])
    if len(lone) != 1 or values.shape[1] < 4:
        return np.zeros(len(among), bool)
    means, own = np.delete(values, lone, axis=1).mean(axis=1), values[:, lone[0]]
    return is_mean & among & bool(own[0] and (np.isclose(own, means, rtol=_LOOSELY) | (own == 0)).all())


def _add_up(values: Array, is_labelled: Array) -> bool:
    """Return whether, in one column, the labelled rows are sums of the others, and not just a company named Total."""
    sums, parts = values[is_labelled], values[~is_labelled]
    if len(parts) < 2 or not len(sums) or np.abs(sums).mean() <= np.abs(parts).mean():
        return False
    if np.median(np.abs(sums)) <= min(np.abs(parts).max(), _ODDS * _step(values)):  # small counts add up by chance
        return False
    running = np.cumsum(np.where(is_labelled, 0.0, values))
    whole, before = running[-1], running[is_labelled]
    if any(math.isclose(sums.sum(), levels * whole, rel_tol=1e-4) for levels in (1, 2, 3)):  # in any order
        return True
    # Each should be the sum of the rows from some other labelled row, or from an end of the table, up to itself.
    edges, slack = np.sort(np.r_[0.0, before, whole]), _LOOSELY * np.abs(sums)
    adds_up = (np.abs(whole - sums) <= slack) | (np.abs(whole - 2 * sums) <= slack)
    for edge in (before - sums, before + sums):
        adds_up |= np.searchsorted(edges, edge - slack) < np.searchsorted(edges, edge + slack, side="right")
    return bool((adds_up & (sums != 0)).mean() >= 0.75)


def _unlabelled_totals(values: Array, odds: float) -> Array:
    """Return the places of the totals in the first column: below their rows, above them, anywhere, or in a block."""
    count = values.shape[1]
    if count < 4:
        return np.zeros(0, np.int64)
    largest = int(np.abs(values[0]).argmax())
    to_the_end = np.r_[:largest, largest + 1 : count, largest]
    for order in (np.arange(count), np.arange(count)[::-1], to_the_end):
        runs = _runs_with_totals(values[0, order])
        is_whole = len(runs) > 1 or (runs and runs[0][-1] >= count - 3)  # a row or two of averages may follow
        if is_whole and math.prod(_odds(each, runs) for each in values[:, order]) >= odds:
            return order[[end for _, end in runs]]
    return _closing_block(values[0], odds)


def _closing_block(values: Array, odds: float) -> Array:
    """Return the places of the last rows, if they are subtotals of the rest and then their grand total."""
    for size in range(3, min(_CLOSING_ROWS, len(values) // 2) + 1):
        parts, subtotals, grand = values[:-size], values[-size:-1], values[-1]
        if _is_sum(grand, parts.sum()) and _is_sum(grand, subtotals.sum()) and abs(grand) > odds * _step(values) > 0:
            return np.arange(len(values) - size, len(values))
    return np.zeros(0, np.int64)


def _runs_with_totals(values: Array) -> Runs:
    """Return an unbroken series of runs that each end in their total. A grand total after them is a run from 0.

    The sum of two or three rows does not stand out, so such runs count only if they fill the table.
    """
    runs = _series_of_runs(values, first_stands_out=_STANDS_OUT)
    short = [] if len(runs) > 1 else _series_of_runs(values, first_stands_out=1.0)
    return short if len(short) >= 4 and short[-1][1] >= len(values) - 3 else runs


def _series_of_runs(values: Array, first_stands_out: float) -> Runs:
    runs, start, subtotals = Runs(), 0, 0.0
    while (length := _first_total(values[start:], 1.0 if runs else first_stands_out)) is not None:
        runs.append((start, start + length))
        start, subtotals = start + length + 1, subtotals + values[start + length]
        if start < len(values) and _is_sum(values[start], subtotals):
            return [*runs, (0, start)]
    return runs


def _first_total(values: Array, stands_out: float) -> int | None:
    """Return the place of the first value that is the sum of two or more before it, and is larger than any of them."""
    size = 64
    while True:
        some = values[:size]
        largest = np.maximum.accumulate(np.abs(some))
        standing_out = 2 + np.flatnonzero(np.abs(some[2:]) > stands_out * largest[1:-1])
        if len(standing_out):
            sums_before = np.cumsum(some[: standing_out[-1]])[standing_out - 1]
            if len(found := standing_out[_is_sum(some[standing_out], sums_before)]):
                return int(found[0])
        if size >= len(values):
            return None
        size *= 8


def _is_sum(value: Array, total: Array | float) -> Array:
    """Return whether each value is the total. A whole number may be a sum that was rounded."""
    rounding = np.where(value == np.rint(value), np.minimum(0.5, np.abs(total) / 200), 0.0)
    return np.abs(value - total) <= np.maximum(1e-5 * np.abs(value), rounding)


def _odds(values: Array, runs: Runs) -> float:
    """Return how many values the totals could have had in one column, if they add up there, and otherwise 1."""
    own = [(start, end) for at, (start, end) in enumerate(runs) if start or not at][:20]
    if not all(_is_sum(values[end], values[start:end].sum()) for start, end in own):
        return 1.0
    totals = np.unique(np.abs(values[[end for _, end in own]]))  # a pattern that repeats is one coincidence
    step = _step(values[: own[-1][1] + 1])
    return float(np.prod(np.maximum(ratio(totals, np.maximum(step, 2e-5 * totals), 1.0), 1.0)))


def _step(values: Array) -> float:
    """Return the largest number of which all the values are multiples, such as 0.01 for prices."""
    return float(np.gcd.reduce(np.rint(np.minimum(np.abs(values), 1e12) * 1e6).astype(np.int64)) / 1e6)


@dataclass(frozen=True)
class TotalsScreen:
    """Little enough about one column of a file to keep for every file, and enough to tell which need a closer look."""

    rows: int
    total: float
    extreme: float  # the value that is furthest from 0
    opens_with_a_run: bool

    @staticmethod
    def of(batch: Batch, name: str) -> "TotalsScreen":
        assert batch.unfiltered is not None
        values = as_numbers(column(batch.unfiltered, name)).drop_nulls().to_numpy()
        with np.errstate(over="ignore", invalid="ignore"):
            extreme = max(values.min(initial=0.0), values.max(initial=0.0), key=abs)
            runs = _runs_with_totals(values) if batch.start == 0 else []
            opens = bool(runs) and (len(values) <= 1000 or _odds(values, runs) >= _ODDS)
            return TotalsScreen(batch.size, float(values.sum()), float(extreme), opens)

    def __add__(self, later: "TotalsScreen") -> "TotalsScreen":
        extreme = max(self.extreme, later.extreme, key=abs)
        return TotalsScreen(self.rows + later.rows, self.total + later.total, extreme, self.opens_with_a_run)

    @property
    def is_suspect(self) -> bool:
        """A grand total is half of all the values together, or a third or a quarter where there are subtotals."""
        has_grand_total = any(math.isclose(self.total, share * self.extreme, rel_tol=_LOOSELY) for share in (2, 3, 4))
        return self.opens_with_a_run or (has_grand_total and self.extreme != 0)
