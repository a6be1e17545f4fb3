"""Random choices that depend on a row's number or key alone, and on no library's version."""

from fractions import Fraction

import numpy as np

from lrpipe.numeric import Array


def splitmix64(values: Array, seed: int = 0) -> Array:
    """Return a 64-bit hash of each integer: the SplitMix64 finaliser, at a point in its sequence set by the seed."""
    state = values.astype(np.uint64)
    scratch = np.empty_like(state)
    state *= np.uint64(0x9E3779B97F4A7C15)
    state += np.uint64((seed * 0xD1342543DE82EF95 + 0x2545F4914F6CDD1D) % 2**64)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state ^= np.right_shift(state, np.uint64(shift), out=scratch)
        state *= np.uint64(multiplier)
    state ^= np.right_shift(state, np.uint64(31), out=scratch)
    return state


def as_shares(hashes: Array) -> Array:
    """Return 64-bit hashes as numbers that are spread evenly from 0 to 1."""
    return np.asarray((hashes >> np.uint64(11)).view(np.int64) * 2.0**-53)


def draw_positions(start: int, count: int, share: float, seed: int) -> tuple[Array, int]:
    """Return a mask of the drawn positions among `count` from `start`, and how many were drawn before `start`.

    One position is drawn from each run of 1/share positions, so any stretch of rows has nearly its exact share.
    """
    drawn = np.zeros(count, bool)
    numerator, denominator = Fraction(share).limit_denominator(10**6).as_integer_ratio()
    if numerator == 0:
        return drawn, 0
    first = start * numerator // denominator
    runs = np.arange(first, (start + count) * numerator // denominator + 2)
    edges = (runs * denominator + numerator - 1) // numerator  # run k starts at ⌈k / share⌉
    within_run = splitmix64(runs[:-1], seed) % np.diff(edges).astype(np.uint64)
    chosen = edges[:-1] + within_run.astype(np.int64) - start
    drawn[chosen[(chosen >= 0) & (chosen < count)]] = True
    drawn_before = first + 1 if chosen[0] < 0 else first  # the first run may begin before `start`
    return drawn, drawn_before


def assign_folds(ranks: Array, folds: int, seed: int) -> Array:
    """Return a fold for each rank. Each run of `folds` ranks has every fold once, starting from a random one."""
    rotation = splitmix64(ranks // folds, seed + 1) >> np.uint64(2)  # two bits fewer, so that the sum fits an int64
    return (ranks + rotation.astype(np.int64)) % folds


def lowest(values: Array, count: int) -> Array:
    """Return the indices of the `count` lowest values, in their original order."""
    if len(values) <= count:
        return np.arange(len(values))
    return np.sort(np.argpartition(values, count)[:count])
