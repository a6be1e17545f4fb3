"""How hard to penalise each block of terms, learned from their cross-products by restricted maximum likelihood.

Block j's coefficients are taken to be normal, with θⱼ times the variance σ² of the errors. The fit is then a ridge
with penalty 1/θⱼ. At the best θⱼ, the coefficients' sum of squares is θⱼ·σ² times their effective degrees of freedom.
Fellner and Schall's update multiplies each θⱼ by the ratio of those two.
"""

from dataclasses import dataclass

import numpy as np

from lrpipe.numeric import Array, ratio, squares
from lrpipe.numeric.decompose import invert

_MOST_UPDATES = 200
_MOST_SIGNAL = 1e10  # of θ times a block's sum of squares, past which the penalty would be lost in rounding


@dataclass(frozen=True)
class Ridge:
    variances: Array  # each term's θ
    coefficients: Array
    inverse: Array  # a square root of (gram + diag(1/θ))⁻¹
    edf: Array  # each term's effective degrees of freedom


def _ridge(gram: Array, xty: Array, variances: Array) -> Ridge:
    sds = np.sqrt(variances)
    scaled = gram * sds[:, None]
    scaled *= sds
    scaled[np.diag_indices(len(sds))] += 1.0
    # SciPy has a faster inverse, but its own BLAS too, whose threads would fight NumPy's for the cores.
    inverse = invert(np.linalg.cholesky(scaled, upper=True)[None])[0]
    edf = np.maximum(1 - squares(inverse, 1), 0.0)
    inverse *= sds[:, None]
    return Ridge(variances, inverse @ (xty @ inverse), inverse, edf)


def live_penalties(edf: Array) -> float:
    """Return the number of blocks that were not penalised away, given each one's effective degrees of freedom."""
    return float(np.minimum(2 * edf, 1.0).sum())


def spent_on_learning(edf: Array, df: float) -> float:
    """Return the degrees of freedom that learning the penalties uses up, given each block's own.

    REML ignores them, which does no harm until there is more than a penalty for every 50 rows. Past that it takes noise
    for signal, and ends by passing through every row. A block that is kept explains about two by chance.
    """
    return 2 * max(live_penalties(edf) - df / 50, 0.0)


def learn_ridge(
    gram: Array, xty: Array, yty: float, df: float, blocks: Array, bounds: Array, tolerance: float
) -> Ridge:
    """Return the ridge whose penalties maximise the restricted likelihood.

    The terms and the target have had the unpenalised terms taken out, which leaves `df` degrees of freedom. `blocks`
    numbers each term's block from 0, and `bounds` has each block's greatest θσ². The updates stop when no block is
    `tolerance` degrees of freedom from balance.
    """
    sizes, lengths = np.bincount(blocks), np.bincount(blocks, gram.diagonal())
    precise, variances = ratio(_MOST_SIGNAL, lengths, 1.0), ratio(10.0 * sizes, lengths, 1.0)
    is_live, last_steps, boosts = lengths > 0, np.zeros(len(sizes)), np.ones(len(sizes))
    for _ in range(_MOST_UPDATES):
        if not len(live := np.flatnonzero(is_live[blocks])):
            break
        fit = _ridge(gram[live][:, live], xty[live], variances[blocks[live]])
        edf = np.bincount(blocks[live], fit.edf, len(sizes))
        left = max(df - spent_on_learning(edf, df), df / 4, 1.0)
        error_variance = max(yty - fit.coefficients @ xty[live], 1e-13 * yty) / left
        found = ratio(np.bincount(blocks[live], fit.coefficients**2, len(sizes)), variances * error_variance, 0.0)
        most = np.clip(ratio(bounds, error_variance, np.inf), 1e-30 * precise, precise)
        steps = np.log(np.clip(ratio(found, edf, 0.0), 1e-3, np.minimum(1e3, most / variances)))
        if (edf * np.abs(steps)).max() < tolerance:
            break
        # The plain update creeps, so a block that keeps moving one way takes longer steps.
        boosts = np.where(steps * last_steps > 0, np.minimum(boosts * 1.6, 16.0), 1.0)
        boosted = np.where(np.abs(steps) > 2, steps, np.clip(steps * boosts, -2, 2))
        variances, last_steps = np.minimum(variances * np.exp(boosted * is_live), most), steps
        is_live &= (edf > tolerance) | (steps > 0)  # a block that has been penalised away need not be solved for
    return _ridge(gram, xty, variances[blocks])
