"""Bins of nearly equal size, and how much of a variable they explain."""

import numpy as np

from lrpipe.numeric import Array, ratio


def even_bins(values: Array, count: int) -> tuple[Array, Array]:
    """Return each value's bin among about `count`, and each bin's median."""
    ordered = np.sort(values)
    cuts = np.unique(ordered[np.arange(1, count) * len(values) // count])
    # A value that fills a bin by itself is kept apart from those on either side.
    starts, ends = np.searchsorted(ordered, cuts), np.searchsorted(ordered, cuts, side="right")
    edges = np.unique([0, *starts, *ends[ends - starts > len(values) / count], len(values)])
    return np.searchsorted(ordered[edges[1:-1]], values, side="right"), ordered[(edges[:-1] + edges[1:]) // 2]


def between_bins(keys: Array, size: int, deviations: Array, design_effect: float = 1.0) -> tuple[float, Array]:
    """Return how far the χ² between the bins is beyond chance, and their means, each shrunk by its own noise."""
    counts, noise = np.bincount(keys, minlength=size), deviations @ deviations / len(keys) * design_effect
    means, df = ratio(np.bincount(keys, deviations, size), counts, 0.0), np.count_nonzero(counts) - 1
    between = counts @ means**2
    signal = max(between - df * noise, 0.0) / len(keys) * counts
    return float(ratio(between, noise, 0.0)) - (df + 4 * (2 * df) ** 0.5 + 6), means * ratio(
        signal, signal + noise, 0.0
    )
