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

_TOTAL = (
    r"(?i)\b(sub-?|grand ?)?(total[se]?|totaal|totalt|totaux|sum|summe|gesamt\w*|insgesamt|ergebnis|razem|suma)\b"
    r"|^\s*\(?all\)?\s*$|合計|合计|総計|总计|小計|итого"
)
_BESIDE_A_TOTAL = r"(?i)^\s*(mean|average|avg|median|count|min(imum)?|max(imum)?)\b"
_LOOSELY = 0.005  # how far off a labelled total may be, since its parts were rounded or have been corrected
_STANDS_OUT = 2.5  # a series that doubles also ends in the sum of the rest, but at only twice the largest of them
_ODDS = 50  # against a sum's coming out right by chance


def labelled_rows(texts: Sequence[pl.Series], height: int) -> tuple[Array, Array]:
    """Return masks of the rows with a word such as Total, and of those with one such as Mean."""
    totals, others = np.zeros(height, bool), np.zeros(height, bool)
    for cells in texts:
        totals |= cells.str.contains(_TOTAL).fill_null(False).to_numpy()
        others |= cells.str.contains(_BESIDE_A_TOTAL).fill_null(False).to_numpy()
    return totals, others


def rows_of_totals(values: Array, is_labelled: Array, is_statistic: Array, files: int) -> Array:
    """Return a mask of one file's rows of totals, and of rows such as means that follow them.

    `values` is columns × rows, with the target first and 0 where a cell is missing. Among many `files`, a coincidence
    is that much likelier.
    """
    found = np.zeros(values.shape[1], bool)
    with np.errstate(over="ignore", invalid="ignore"):
        if is_labelled.any() and any(_labelled_rows_add_up(each, is_labelled) for each in values):
            found |= is_labelled
        rest = np.flatnonzero(~found)
        found[rest[_unlabelled_totals(values[:, rest], _ODDS * files)]] = True
    for at in np.flatnonzero(is_statistic[1:]) + 1:
        found[at] |= found[at - 1]
    return found


def _labelled_rows_add_up(values: Array, is_labelled: Array) -> bool:
    """Whether, in one column, the labelled rows are sums of the others, and not just a company named Total."""
    sums, parts = values[is_labelled], values[~is_labelled]
    if len(parts) < 2 or np.abs(sums).mean() <= np.abs(parts).mean():
        return False
    if np.median(np.abs(sums)) <= min(np.abs(parts).max(), _ODDS * _step(values)):  # small counts add up by chance
        return False
    running = np.cumsum(np.where(is_labelled, 0.0, values))
    whole, before = running[-1], running[is_labelled]
    if any(math.isclose(sums.sum(), levels * whole, rel_tol=1e-4) for levels in (1, 2, 3)):  # in any order
        return True
    # Each should be the sum of the rows from some other labelled row, or from an end of the table, up to itself.
    edges, slack = np.sort(np.r_[0.0, before, whole]), _LOOSELY * np.abs(sums)
    adds_up = np.abs(sums) > _STANDS_OUT * np.abs(parts).max()
    adds_up |= (np.abs(whole - sums) <= slack) | (np.abs(whole - 2 * sums) <= slack)
    for edge in (before - sums, before + sums):
        adds_up |= np.searchsorted(edges, edge - slack) < np.searchsorted(edges, edge + slack, side="right")
    return bool((adds_up & (sums != 0)).mean() >= 0.75)


def _unlabelled_totals(values: Array, odds: float) -> Array:
    """Return the places of totals that stand below their rows, or above them, or of one that stands anywhere."""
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
    return np.zeros(0, np.int64)


def _runs_with_totals(values: Array) -> list[tuple[int, int]]:
    """Return the start and the total's place of each run in an unbroken series of them. A grand total starts at 0."""
    runs, start, subtotals = list[tuple[int, int]](), 0, 0.0
    while (length := first_total(values[start:], 1.0 if runs else _STANDS_OUT)) is not None:
        runs.append((start, start + length))
        start, subtotals = start + length + 1, subtotals + values[start + length]
        if start < len(values) and _is_sum(values[start], subtotals):
            return [*runs, (0, start)]
    return runs


def first_total(values: Array, stands_out: float = _STANDS_OUT) -> int | None:
    """Return the place of the first value that is the sum of two or more before it, and is larger than any of them."""
    size = 64
    while True:
        some = values[:size]
        largest = np.maximum.accumulate(np.abs(some))
        found = _is_sum(some[2:], np.cumsum(some)[1:-1]) & (np.abs(some[2:]) > stands_out * largest[1:-1])
        if found.any():
            return int(found.argmax()) + 2
        if size >= len(values):
            return None
        size *= 8


def _is_sum(value: Array, total: Array | float) -> Array:
    """A whole number may be a sum that was rounded."""
    rounding = np.where(value == np.rint(value), np.minimum(0.5, np.abs(total) / 200), 0.0)
    return np.abs(value - total) <= np.maximum(1e-5 * np.abs(value), rounding)


def _odds(values: Array, runs: list[tuple[int, int]]) -> float:
    """Return how many values the totals could have had in one column, if they add up there, and otherwise 1."""
    own = [(start, end) for at, (start, end) in enumerate(runs) if start or not at][:20]
    if not all(_is_sum(values[end], values[start:end].sum()) for start, end in own):
        return 1.0
    totals = np.abs(values[[end for _, end in own]])
    step = _step(values[: own[-1][1] + 1])
    return float(np.prod(np.maximum(ratio(totals, np.maximum(step, 2e-5 * totals), 1.0), 1.0)))


def _step(values: Array) -> float:
    """Return the largest number of which all the values are multiples, such as 0.01 for prices."""
    return float(np.gcd.reduce(np.rint(np.minimum(np.abs(values), 1e12) * 1e6).astype(np.int64)) / 1e6)


@dataclass(frozen=True)
class TotalsScreen:
    """Little enough about a file's targets to keep for every file, and enough to tell which need a closer look."""

    rows: int
    total: float
    extreme: float  # the value that is furthest from 0
    opens_with_a_run: bool

    @staticmethod
    def of(batch: Batch, target: str) -> "TotalsScreen":
        assert batch.unfiltered is not None
        targets = as_numbers(column(batch.unfiltered, target)).drop_nulls().to_numpy()
        with np.errstate(over="ignore", invalid="ignore"):
            extreme = max(targets.min(initial=0.0), targets.max(initial=0.0), key=abs)
            runs = _runs_with_totals(targets) if batch.start == 0 else []
            opens = bool(runs) and (len(targets) <= 1000 or _odds(targets, runs) >= _ODDS)
            return TotalsScreen(batch.size, float(targets.sum()), float(extreme), opens)

    def __add__(self, later: "TotalsScreen") -> "TotalsScreen":
        extreme = max(self.extreme, later.extreme, key=abs)
        return TotalsScreen(self.rows + later.rows, self.total + later.total, extreme, self.opens_with_a_run)

    @property
    def is_suspect(self) -> bool:
        """A grand total is half of all the values together, or a third or a quarter where there are subtotals."""
        has_grand_total = any(math.isclose(self.total, share * self.extreme, rel_tol=_LOOSELY) for share in (2, 3, 4))
        return self.opens_with_a_run or (has_grand_total and self.extreme != 0)
