"""All that a fit needs to know of some rows, in a size that does not depend on how many they are."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np
import polars as pl

from lrpipe.design.basis import Basis, Layout
from lrpipe.design.encoding import Encoded, columns_of
from lrpipe.inputs.levels import in_order, places
from lrpipe.numeric import Array, even_parts
from lrpipe.numeric.metrics import group_sums
from lrpipe.numeric.rows import Rows
from lrpipe.stream.columns import FOLD, HELD_OUT


@dataclass(frozen=True)
class Summary:
    layout: Layout
    gram: Array  # groups × blocks × columns × columns, weighted; the target is the last column
    sums: Array  # groups × blocks × columns, unweighted, so they hold the counts
    log_weights: Array
    extremes: Array  # for each numeric input, its least value and its greatest negated

    def __add__(self, other: "Summary") -> "Summary":
        both = self.layout.joined(other.layout)
        left, right = self.within(both), other.within(both)
        with np.errstate(invalid="ignore", over="ignore"):
            gram, sums = left.gram + right.gram, left.sums + right.sums
        extremes = np.fmin(left.extremes, right.extremes)
        return Summary(left.layout, gram, sums, left.log_weights + right.log_weights, extremes)

    def within(self, wider: Layout) -> "Summary":
        """The same rows, laid out for more levels and groups or for another order."""
        if wider.is_like(self.layout):
            return self
        folds = self.sums.shape[1]
        wider.check_size(folds)
        groups, columns = places(self.layout.groups, wider.groups), self.layout.places_in(wider)
        sums = np.zeros((len(wider.groups), folds, wider.width + 1))
        gram, log_weights = np.zeros((*sums.shape, wider.width + 1)), np.zeros(len(sums))
        if wider.levels == self.layout.levels:
            gram[groups], sums[groups] = self.gram, self.sums
        else:
            gram[np.ix_(groups, np.arange(folds), columns, columns)] = self.gram
            sums[np.ix_(groups, np.arange(folds), columns)] = self.sums
        log_weights[groups] = self.log_weights
        return Summary(wider, gram, sums, log_weights, self.extremes)

    def sorted(self) -> "Summary":
        """With the groups in an order that does not depend on the rows'."""
        groups = self.layout.groups
        ranks = [places(each, in_order(each)) for each in zip(*groups, strict=True)]
        order = np.lexsort(ranks[::-1]).tolist() if ranks else range(len(groups))
        return self.within(replace(self.layout, groups=tuple(groups[at] for at in order)))

    def counts(self, name: str) -> Array:
        """The rows of each of a category's levels."""
        return self.sums[:, :, self.layout.index[name,][1:]].sum(axis=(0, 1))


def by_fold(rows: Rows, labels: Array, folds: int) -> Rows:
    """Keyed by group and block."""
    if folds == 1:
        return rows
    keys = labels.astype(np.int64) if rows.keys is None else rows.keys * folds + labels
    return replace(rows, keys=keys, key_count=rows.key_count * folds)


def summarise(frame: pl.DataFrame, basis: Basis, folds: int) -> Summary:
    """Of the frame's training rows."""
    is_training = frame[FOLD] != HELD_OUT
    columns = columns_of(frame, basis, chosen=None if is_training.all() else is_training)
    columns.layout.check_size(folds)
    labels = frame[FOLD].filter(is_training).to_numpy()
    parts = even_parts(len(labels), columns.layout.tile_rows(folds))
    return reduce(add, (_of(columns.encode(part, with_extremes=True), labels[part], folds) for part in parts))


def _of(encoded: Encoded, labels: Array, folds: int) -> Summary:
    layout, weights, rows = encoded.layout, encoded.weights, by_fold(encoded.rows, labels, folds)
    shape = (len(layout.groups), folds, rows.width)
    with np.errstate(invalid="ignore", over="ignore"):
        gram = rows.gram(weights).reshape(*shape, rows.width)
        sums = gram[:, :, layout.constant].copy() if weights is None else rows.sums().reshape(shape)
    log_weights = np.zeros(shape[0]) if weights is None else group_sums(np.log(weights), encoded.rows.keys, shape[0])
    return Summary(layout, gram, sums, log_weights, encoded.extremes)
