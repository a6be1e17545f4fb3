"""Cubic splines on given knots."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from lrpipe.numeric import Array
from lrpipe.numeric.rows import tiles

_ROWS_FOR_A_KNOT = 10


def spread_out(values: Array, counts: Array, most: int) -> Array:
    """Return from 2 to `most` knots at even quantiles of some ascending values, with one at each end.

    No value counts for more than one knot's share, so a heap of zeros leaves the other knots to the other values.
    If those are few, so are the knots, or the curve could pass through every one of them.
    """
    distinct, starts = np.unique(values, return_index=True)
    if len(distinct) < 2:
        return np.array([0.0, 1.0])
    counts = np.add.reduceat(counts, starts).astype(float)
    most = min(most, 2 + int(counts.sum() - counts.max()) // _ROWS_FOR_A_KNOT)
    if len(distinct) <= most:
        return distinct
    for _ in range(20):
        counts = np.minimum(counts, counts.sum() / most)
    middles = np.cumsum(counts) - counts / 2
    places = np.interp(np.linspace(middles[0], middles[-1], most), middles, np.arange(len(distinct)))
    return np.unique(distinct[np.round(places + 1e-9).astype(int)])


@dataclass(frozen=True)
class Splines:
    """Some cubic splines, which are flat beyond their knots.

    Each interval has a ramp u that rises from 0 to 1 across it. A spline is its value at the first knot plus a cubic
    in each ramp, so evaluating it needs no search for a row's interval.
    """

    knots: Array
    starts: Array  # each spline's value at the first knot
    ramps: Array  # splines × (3 · intervals): the coefficients of every u, then of every u², then of every u³

    def at(self, x: Array) -> Array:
        """Return splines × values, with 0 for a value that is NaN."""
        result, lefts = np.empty((len(self.ramps), len(x))), self.knots[:-1, None]
        steepness = 1 / np.diff(self.knots)[:, None]
        for tile in tiles(len(x), 2 * self.ramps.shape[1]):
            powers = np.empty((3, len(lefts), len(x[tile])))
            u = np.subtract(x[tile], lefts, out=powers[0])
            u *= steepness
            np.clip(u, 0.0, 1.0, out=u)
            np.multiply(u, u, out=powers[1])
            np.multiply(u, powers[1], out=powers[2])
            np.add(self.ramps @ powers.reshape(-1, u.shape[1]), self.starts[:, None], out=result[:, tile])
        result[:, np.isnan(x)] = 0.0
        return result


@lru_cache(maxsize=1024)
def line_and_waves(points: tuple[float, ...]) -> Splines:
    """Return the line from the median knot, and then the splines whose B-spline coefficients are cosines.

    Those are the eigenvectors of a P-spline's penalty on differences. Each stays within ±1.
    """
    knots = np.array(points)
    widths, count = np.diff(knots), len(knots) + 2
    line = np.zeros((1, 4, len(widths)))
    line[0, 1] = widths / widths.sum() * 2
    line[0, 0, 0] = (knots[0] - np.median(knots)) / widths.sum() * 2
    waves = np.arange(1, count if len(knots) > 2 else 1)
    cosines = np.cos(np.pi * waves[:, None] * (np.arange(count) + 0.5) / count)
    pieces = np.concatenate([line, np.tensordot(cosines, _b_splines(knots), 1)])
    return Splines(knots, pieces[:, 0, 0], pieces[:, 1:].reshape(len(pieces), -1))


def _b_splines(knots: Array) -> Array:
    """Return the cubic B-splines as splines × powers of u × intervals, by the recursion of Cox and de Boor."""
    padded, intervals = np.pad(knots, 3, "edge"), len(knots) - 1
    pieces = np.zeros((len(padded) - 1, 4, intervals))
    pieces[3 + np.arange(intervals), 0, np.arange(intervals)] = 1.0
    for degree in (1, 2, 3):
        starts, spans = padded[:-degree][: len(pieces)], (padded[degree:] - padded[:-degree])[: len(pieces)]
        spans = np.where(spans > 0, spans, np.inf)[:, None, None]
        # Each piece times (x − its start) / its span, where x = the interval's left knot + u · its width.
        rising = (pieces * (knots[:-1] - starts[:, None, None]) + np.roll(pieces, 1, axis=1) * np.diff(knots)) / spans
        pieces = rising[:-1] + (pieces - rising)[1:]
    return pieces
