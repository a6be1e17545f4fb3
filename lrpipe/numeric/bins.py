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
    excess = float(ratio(counts @ means**2, noise, 0.0)) - (df + 4 * (2 * df) ** 0.5 + 6)
    return excess, shrunk(means, counts, noise)


def shrunk(gaps: Array, counts: Array, noise: Array | float) -> Array:
    """Return bins' gaps from the whole, each pulled toward 0 by as much as chance explains of it.

    The first axis runs over the bins. A gap's variance by chance is `noise` over its bin's count.
    """
    between = (counts * gaps**2).sum(axis=0)
    signal = np.maximum(between - (np.count_nonzero(counts) - 1) * noise, 0.0) / counts.sum() * counts
    return gaps * ratio(signal, signal + noise, 0.0)
