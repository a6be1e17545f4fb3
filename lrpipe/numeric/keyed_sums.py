"""Sums for each of very many keys, such as levels or clusters, held only for the keys that occur."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lrpipe.numeric import Array
from lrpipe.numeric.rows import Rows


def compact(keys: Array) -> tuple[Array, Array]:
    """Return the distinct keys in order, and each key's place among them."""
    if keys.dtype == np.int64 and len(keys):
        low = int(keys.min())
        if int(keys.max()) - low < 16 * len(keys):  # whole numbers that lie close together need no sort
            steps = keys - low
            is_present = np.zeros(steps.max() + 1, bool)
            is_present[steps] = True
            distinct, places = np.flatnonzero(is_present), np.empty(len(is_present), np.int64)
            places[distinct] = np.arange(len(distinct))
            return distinct + low, places.take(steps)
    return np.unique(keys, return_inverse=True)


@dataclass(frozen=True)
class KeyedSums:
    keys: Array  # distinct, and in order
    sums: Array  # columns × keys

    @staticmethod
    def of(keys: Array, rows: Rows, weights: Array | None) -> "KeyedSums":
        """Return the weighted sum of each column, over the rows of each key."""
        distinct, places = compact(keys)
        return KeyedSums(distinct, rows.sums_by(places, len(distinct), weights))

    @staticmethod
    def merged(parts: Sequence["KeyedSums"]) -> "KeyedSums":
        if len(parts) == 1:
            return parts[0]
        distinct, places = compact(np.concatenate([each.keys for each in parts]))
        sums = np.empty((len(parts[0].sums), len(distinct)))
        for at, total in enumerate(sums):
            total[:] = np.bincount(places, np.concatenate([each.sums[at] for each in parts]), len(distinct))
        return KeyedSums(distinct, sums)

    def __getitem__(self, part: slice) -> "KeyedSums":
        return KeyedSums(self.keys[part], self.sums[:, part])
