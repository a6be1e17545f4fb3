"""All that a fit needs to know of some rows, in a size that does not depend on how many they are."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np
import polars as pl

from lrpipe.design.basis import Basis, Layout
from lrpipe.design.centring import Centring, Moments, move
from lrpipe.design.encoding import Columns, Encoded, training_columns
from lrpipe.inputs.levels import groups_in_order, places
from lrpipe.numeric import Array, even_parts, ratio
from lrpipe.numeric.metrics import group_sums
from lrpipe.numeric.rows import Rows, tiles
from lrpipe.stream.columns import FOLD, HELD_OUT


class TooLargeToHold(Exception):
    """The summaries would outgrow their share of memory, so the rows must be summarised a part at a time."""


@dataclass(frozen=True)
class Summary:
    layout: Layout
    centring: Centring
    gram: Array  # groups × folds × columns × columns, weighted; the target is the last column
    sums: Array  # groups × folds × columns, unweighted, so they hold the counts
    log_weights: Array  # the sum of their logarithms, for each group
    extremes: Array  # numbers × 2: the least value of each numeric input and the target, and the greatest negated
    unweighted: Moments | None = None  # if there are weights: the numeric inputs without them, as 1 × inputs

    @property
    def folds(self) -> int:
        return int(self.sums.shape[1])

    def __add__(self, other: "Summary") -> "Summary":
        """Return the summary of both sets of rows, whatever the levels, groups and centres of each."""
        if not self.layout.basis.is_like(other.layout.basis) or self.folds != other.folds:
            raise ValueError("summaries of unlike designs cannot be added")
        layout = self.layout.joined(other.layout)
        left, right = self.within(layout), other.within(layout)
        with np.errstate(invalid="ignore", over="ignore"):  # what overflows is refused before the fit
            if not left._is_centred_on(right.centring):
                own, theirs = left.moments(), right.moments()
                both = own + theirs
                centring = left.centring if both.suit(left.centring) else both.centring(layout.basis)
                left, right = left._centred_on(centring, own), right._centred_on(centring, theirs)
            gram, sums = left.gram + right.gram, left.sums + right.sums
            unweighted = left.unweighted + right.unweighted if left.unweighted and right.unweighted else None
        extremes = np.fmin(left.extremes, right.extremes)
        log_weights = left.log_weights + right.log_weights
        return Summary(left.layout, left.centring, gram, sums, log_weights, extremes, unweighted)

    def settled(self) -> "Summary":
        """Return the same rows with the groups in sorted order and centred on their means, however the rows came."""
        ordered = self.within(replace(self.layout, groups=groups_in_order(self.layout.groups)))
        with np.errstate(invalid="ignore", over="ignore"):
            moments = ordered.moments()
            return ordered._centred_on(moments.centring(self.layout.basis), moments)

    def part(self, groups: slice) -> "Summary":
        """Return the summary of some of the groups. Its extremes are still those of them all."""
        layout = replace(self.layout, groups=self.layout.groups[groups])
        centring = Centring(self.centring.centres[groups], self.centring.scales[groups])
        return Summary(layout, centring, self.gram[groups], self.sums[groups], self.log_weights[groups], self.extremes)

    def moments(self) -> Moments:
        """Return the weighted mean and SD of each number, in each group."""
        layout, constant = self.layout, self.layout.constant
        firsts = layout.numbers
        weight = np.repeat(self.gram[:, :, constant, constant].sum(axis=1)[:, None], len(firsts), axis=1)
        for at, each in enumerate(layout.basis.dense):
            if each.has_flag:
                flag = firsts[at] + each.degree
                has_values = (self.sums[:, :, constant] - self.sums[:, :, flag]).any(axis=1)
                weight[:, at] = (weight[:, at] - self.gram[:, :, flag, flag].sum(axis=1)) * has_values
        mean = ratio(self.gram[:, :, constant, firsts].sum(axis=1), weight, 0.0)
        square = ratio(self.gram[:, :, firsts, firsts].sum(axis=1), weight, 0.0)
        sd = np.sqrt(np.maximum(square - mean**2, 0.0))
        return Moments(weight, self.centring.centres, mean * self.centring.scales, sd * self.centring.scales)

    def counts(self, name: str) -> Array:
        """Return the number of rows of each of a category's levels."""
        return self.sums[:, :, self.layout.index[name,][1:]].sum(axis=(0, 1))

    def _is_centred_on(self, centring: Centring) -> bool:
        own = self.centring
        return np.array_equal(own.centres, centring.centres) and np.array_equal(own.scales, centring.scales)

    def _centred_on(self, centring: Centring, moments: Moments) -> "Summary":
        if self._is_centred_on(centring):
            return self
        # A column of zeros stays so under any stretch, and a huge one must not turn it into NaN.
        is_zero = (moments.sd == 0) & (moments.offset == 0)
        stretch = np.where(is_zero, 1.0, self.centring.scales / centring.scales)
        shift = np.where(moments.weight > 0, (self.centring.centres - centring.centres) / centring.scales, 0.0)
        # Each axis of columns is moved in turn, with the groups last so that the innermost loops are long.
        gram, sums = np.empty_like(self.gram), self.sums.T.copy()
        move(sums[:, None], self.layout, stretch, shift)
        for some in tiles(len(gram), gram[0].size // 2, fewest=64):
            table = self.gram[some].transpose(2, 3, 1, 0).copy()
            move(table, self.layout, stretch[some], shift[some])
            move(table.swapaxes(0, 1), self.layout, stretch[some], shift[some])
            gram[some] = table.transpose(3, 2, 0, 1)
        return replace(self, centring=centring, gram=gram, sums=sums.T.copy())

    def within(self, wider: Layout) -> "Summary":
        """Return the same rows, laid out for more levels and groups or for another order."""
        if wider.is_like(self.layout):
            return self
        wider.check_size(self.folds)
        groups, columns = places(self.layout.groups, wider.groups), self.layout.places_in(wider)
        assert groups.min() >= 0
        sums = np.zeros((len(wider.groups), self.folds, wider.width + 1))
        gram, log_weights = np.zeros((*sums.shape, wider.width + 1)), np.zeros(len(sums))
        if wider.levels == self.layout.levels:
            gram[groups], sums[groups] = self.gram, self.sums
        else:
            gram[np.ix_(groups, np.arange(self.folds), columns, columns)] = self.gram
            sums[np.ix_(groups, np.arange(self.folds), columns)] = self.sums
        log_weights[groups] = self.log_weights
        shape = (len(sums), len(self.extremes))
        centring = Centring(np.zeros(shape), np.ones(shape))
        centring.centres[groups], centring.scales[groups] = self.centring.centres, self.centring.scales
        return Summary(wider, centring, gram, sums, log_weights, self.extremes, self.unweighted)


def by_fold(rows: Rows, labels: Array, folds: int) -> Rows:
    """Return the rows keyed by group and fold, given each row's fold."""
    if folds == 1:
        return rows
    keys = labels.astype(np.int64) if rows.keys is None else rows.keys * folds + labels
    return replace(rows, keys=keys, key_count=rows.key_count * folds)


def summarise(
    frame: pl.DataFrame, basis: Basis, folds: int, check: Callable[[Layout, int], None] = Layout.check_size
) -> Summary:
    """Return the summary of a frame's training rows, around their own centres."""
    is_training = frame[FOLD] != HELD_OUT
    columns = training_columns(frame, basis, is_training)
    check(columns.layout, folds)
    labels = frame[FOLD].filter(is_training).to_numpy()
    parts = even_parts(len(labels), columns.layout.tile_rows(folds))
    summary = reduce(add, (_of(columns.encode(part, with_extremes=True), labels[part], folds) for part in parts))
    return replace(summary, unweighted=_unweighted(columns)) if basis.weights else summary


def _unweighted(columns: Columns) -> Moments:
    found = np.zeros((4, 1, len(columns.layout.basis.dense)))
    for at in range(found.shape[2]):
        values = columns.values(slice(None), at)
        if len(values := values[~np.isnan(values)]):
            with np.errstate(invalid="ignore", over="ignore"):
                deviations = values - values[0]
                found[:, 0, at] = len(values), values[0], deviations.mean(), deviations.std()
    return Moments(*found)


def _of(encoded: Encoded, labels: Array, folds: int) -> Summary:
    layout, weights, rows = encoded.layout, encoded.weights, by_fold(encoded.rows, labels, folds)
    shape = (len(layout.groups), folds, rows.width)
    with np.errstate(invalid="ignore", over="ignore"):
        gram = rows.gram(weights).reshape(*shape, rows.width)
        sums = gram[:, :, layout.constant].copy() if weights is None else rows.sums().reshape(shape)
    log_weights = np.zeros(shape[0]) if weights is None else group_sums(np.log(weights), encoded.rows.keys, shape[0])
    return Summary(layout, encoded.centring, gram, sums, log_weights, encoded.extremes)
