"""Tests and intervals. What is undefined comes out as NaN."""

import numpy as np
from scipy import special

from lrpipe.numeric import Array, diagonal, ratio, squares
from lrpipe.numeric.decompose import cholesky


def t_quantile(df_resid: Array, level: float) -> Array:
    """Return, for each group, the half-width in standard errors of a two-sided t interval at `level`."""
    distinct, which = np.unique(df_resid, return_inverse=True)
    return special.stdtrit(np.where(distinct > 0, distinct, np.nan), (1 + level) / 2)[which]


def t_p_value(statistic: Array, df_resid: Array) -> Array:
    """Return the two-sided p-value of each t statistic."""
    return 2 * special.stdtr(df_resid, -np.abs(statistic))


def wald(estimates: Array, covariance: Array, kept: Array, df_resid: Array, sets: list[list[int]]) -> dict[str, Array]:
    """Return `df`, `f_statistic` and `p_value` (each groups × sets) of the test that a set's estimates are all zero.

    F = b'V⁻¹b / df, where b holds the set's estimates, V is their covariance and df counts those that were kept.
    `estimates` and `kept` are groups × terms, and `covariance` is groups × terms × terms.
    """
    count = np.zeros((len(kept), len(sets)), np.int64)
    statistic = np.zeros((len(kept), len(sets)))
    for size in set(map(len, sets)):  # sets of one size are tested together
        which = [at for at, each in enumerate(sets) if len(each) == size]
        terms = np.array([sets[at] for at in which], np.int64)
        # With b as an extra column beside V = R'R, Cholesky leaves R'⁻¹b there, whose squared length is b'V⁻¹b.
        padded = np.pad(terms, ((0, 0), (0, 1)))
        bordered = np.ascontiguousarray(covariance[:, padded[:, :, None], padded[:, None, :]])
        bordered[np.isnan(bordered)] = 0.0
        bordered[..., :size, size] = estimates[:, terms]
        root = cholesky(bordered.reshape(-1, size + 1, size + 1), 1e-14, overwrite=True)
        root = root.reshape(bordered.shape)[..., :size, :]
        used = kept[:, terms].sum(axis=2)
        count[:, which] = used
        testable = (diagonal(root) > 0).sum(axis=2) == used
        statistic[:, which] = np.where(testable, ratio(squares(root[..., size], 2), used), np.nan)
    p_value = special.fdtrc(count, np.minimum(df_resid, 1e15)[:, None], statistic)
    return {"df": count, "f_statistic": statistic, "p_value": p_value}


def allowing_for_penalties(
    tests: dict[str, Array], inverse: Array, penalties: Array, kept: Array, df_resid: Array, sets: list[list[int]]
) -> dict[str, Array]:
    """Return `wald`'s tests with effective degrees of freedom, given a root of (X'X + S)⁻¹ and the diagonal of S.

    If a set has no effect, b'V⁻¹b is a sum of χ²₁ variables, weighted by the eigenvalues of the set's part of
    I − (X'X + S)⁻¹S. Their sum is its degrees of freedom, and Satterthwaite's approximation gives the p-value.
    """
    edf, square_sums = np.zeros((2, *tests["df"].shape))
    for at, each in enumerate(sets):
        scaled = inverse[:, each] * np.sqrt(penalties[:, each, None])
        unshrunk = (np.eye(len(each)) - scaled @ scaled.mT) * kept[:, each, None]
        edf[:, at], square_sums[:, at] = diagonal(unshrunk).sum(axis=1), (unshrunk**2).sum(axis=(1, 2))
    statistic = ratio(tests["f_statistic"] * tests["df"], edf)
    p_value = special.fdtrc(ratio(edf**2, square_sums), df_resid[:, None], statistic)
    return {"df": edf, "f_statistic": statistic, "p_value": p_value}


def information_criteria(sse: Array, rows: Array, rank: Array, log_weights: Array) -> dict[str, Array]:
    """Return each group's `aic` and `bic`, counting the coefficients but not the variance, as statsmodels does.

    AIC = −2·log-likelihood + 2·rank, and BIC = −2·log-likelihood + log(rows)·rank. `log_weights` is Σ log w.
    """
    variance = np.where((sse > 0) & (rows > rank), ratio(sse, rows), np.nan)
    deviance = rows * (np.log(2 * np.pi * variance) + 1) - log_weights
    return {"aic": deviance + 2 * rank, "bic": deviance + np.log(np.maximum(rows, 1)) * rank}


def interval_factor(inverse_root: Array, may_be_squared: bool) -> Array:
    """Return the upper-triangular K (groups × inputs × inputs) with KK' = SS', for `leverage_forms`.

    S is `inverse_root` (groups × inputs × terms), for which SS' = (X'WX)⁻¹. If S came from cross-products, it
    `may_be_squared`, which is faster than its QR and costs no more digits.
    """
    groups, size, terms = inverse_root.shape
    if size == terms and not np.tril(inverse_root, -1).any():  # as it is for plain numbers
        return inverse_root
    # Either way gives a lower-triangular factor. Reversing the inputs before and after makes it upper-triangular.
    if may_be_squared:
        reversed_root = cholesky((inverse_root @ inverse_root.mT)[:, ::-1, ::-1].copy(), 1e-13, overwrite=True)
    else:
        reversed_root = np.asarray(np.linalg.qr(inverse_root[:, ::-1].mT, mode="r"))
    factor = np.zeros((groups, size, size))
    factor[:, :, size - reversed_root.shape[1] :] = reversed_root.mT[:, ::-1, ::-1]
    return factor


def leverage_forms(factor: Array, first_dense: int) -> tuple[Array, Array]:
    """Return the arguments with which `Rows.quadratic` gives ‖x'K‖² without expanding the coded columns.

    They are the dense columns of the upper-triangular K, and CC' for its corner C of coded rows and columns.
    """
    corner = factor[:, :first_dense, :first_dense]
    return np.ascontiguousarray(factor[:, :, first_dense:]), corner @ corner.mT
