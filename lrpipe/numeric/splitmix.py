"""Random choices that depend on a row's number or key alone, and on no library's version."""

from fractions import Fraction

import numpy as np

from lrpipe.numeric import Array


def splitmix64(values: Array, seed: int = 0) -> Array:
    """The SplitMix64 finaliser, at a point of its sequence that the seed chooses."""
    state = values.astype(np.uint64)
    spare = np.empty_like(state)
    state *= np.uint64(0x9E3779B97F4A7C15)
    state += np.uint64((seed * 0xD1342543DE82EF95 + 0x2545F4914F6CDD1D) % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state ^= np.right_shift(state, np.uint64(shift), out=spare)
        state *= np.uint64(factor)
    state ^= np.right_shift(state, np.uint64(31), out=spare)
    return state


def draw_positions(start: int, count: int, share: float, seed: int) -> tuple[Array, int]:
    """Draw one position from each run of 1/share.

    Returns a mask over `count` positions from `start`, and how many were drawn before `start`.
    """
    drawn = np.zeros(count, bool)
    top, bottom = Fraction(share).limit_denominator(10**6).as_integer_ratio()
    if top == 0:
        return drawn, 0
    first = start * top // bottom
    runs = np.arange(first, (start + count) * top // bottom + 2)
    edges = -(-runs * bottom // top)
    chosen = edges[:-1] + (splitmix64(runs[:-1], seed) % np.diff(edges).astype(np.uint64)).astype(np.int64) - start
    drawn[chosen[(chosen >= 0) & (chosen < count)]] = True
    return drawn, first + int(chosen[0] < 0)


def assign_folds(ranks: Array, hands: int, seed: int) -> Array:
    """Deal consecutive ranks into hands of equal size, starting each round at a random hand."""
    return (ranks + (splitmix64(ranks // hands, seed + 1) >> np.uint64(2)).astype(np.int64)) % hands


def lowest(values: Array, count: int) -> Array:
    """The places of the `count` lowest values, in their original order."""
    return np.arange(len(values)) if len(values) <= count else np.sort(np.argpartition(values, count)[:count])
