"""Huber's M-estimate, by iteratively reweighted least squares with one pass an iteration."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from lrpipe.design.encoding import Encoded
from lrpipe.errors import FitError
from lrpipe.numeric import Array, apply, ratio, squares
from lrpipe.numeric.gram_root import GramRoot, Whitening
from lrpipe.numeric.quantiles import Quantiles
from lrpipe.stages.fit.training import Folds, Training

TUNING = 1.345
_NORMAL_MAD = 0.6744897501960817
_MOST_PASSES = 1000


def _weigh(around: Whitening, limit: float, encoded: Encoded, _: pl.DataFrame) -> tuple[Any, ...]:
    """The cross-products with each row weighed down by how far past `limit` its residual is."""
    rows = around(encoded.rows)
    prior = encoded.weights_or_ones
    sizes = np.abs(rows.dense[-1]) * np.sqrt(prior)
    clipped = np.minimum(sizes, limit)
    gram = rows.gram(prior * ratio(clipped, sizes, 1.0))
    return (
        gram,
        Quantiles.of(sizes),
        np.array([clipped @ clipped, (sizes <= limit).sum(), clipped @ (sizes - clipped / 2)]),
    )


def reweight(
    training: Training, folds: Folds, coefficients: Array, rank: int, solve: Callable[[GramRoot], Array]
) -> tuple[Array, Array, list[float]]:
    """The coefficients, the variance behind their standard errors, and the cost at each pass."""
    plain, rows = training.factor(folds), float(training.count(folds)[0])
    rounding = 1e-13 * np.sqrt(plain.sse(plain.flat(0.0))[0] / rows)
    scale, costs = np.inf, []
    for _ in range(_MOST_PASSES):
        around = training.around(coefficients)
        gram, sizes, (psi_squares, inside, cost) = training.total(
            partial(_weigh, around, TUNING * scale), folds, "Reweighting"
        )
        costs.append(cost / plain.weight[0])
        previous, scale = scale, sizes.median() / _NORMAL_MAD
        if scale <= rounding:  # most rows lie exactly on the fit
            return coefficients, np.full(1, np.nan), costs
        moved = solve(training.factor_of(gram, around))
        step = np.sqrt(squares(apply(plain.inputs, moved - coefficients), 1)[0] / rows)
        coefficients = moved
        tolerance = 1e-5 if sizes.dropped_bits else 1e-9  # no finer than the median is known
        if max(step, abs(scale - previous) / 10) <= tolerance * scale + rounding / 100:
            # Huber's first correction for small samples (H1), as in statsmodels.
            share = inside / rows
            correction = 1 + rank / rows * (1 - share) / share
            return coefficients, ratio(np.array([(correction / share) ** 2 * psi_squares]), rows - rank), costs
    raise FitError(f"the Huber fit did not settle in {_MOST_PASSES:,} passes.", "Use fewer terms, or fit.model: ols.")
