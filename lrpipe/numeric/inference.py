"""Tests and intervals. What is undefined comes out as NaN."""

import numpy as np
from scipy import special

from lrpipe.numeric import Array, diagonal, ratio, squares
from lrpipe.numeric.decompose import cholesky


def t_quantile(df_resid: Array, level: float) -> Array:
    """The half-width of an interval, in standard errors."""
    distinct, which = np.unique(df_resid, return_inverse=True)
    return special.stdtrit(np.where(distinct > 0, distinct, np.nan), (1 + level) / 2)[which]


def t_p_value(statistic: Array, df_resid: Array) -> Array:
    return 2 * special.stdtr(df_resid, -np.abs(statistic))


def wald(estimates: Array, covariance: Array, kept: Array, df_resid: Array, sets: list[list[int]]) -> dict[str, Array]:
    """For each group and each set of terms, the F test that all its kept estimates are zero."""
    count, statistic = np.zeros((len(kept), len(sets)), np.int64), np.zeros((len(kept), len(sets)))
    for size in set(map(len, sets)):  # sets of one size are tested together
        which = [at for at, each in enumerate(sets) if len(each) == size]
        terms = np.array([sets[at] for at in which], np.int64)
        bordered = np.zeros((len(kept), len(which), size + 1, size + 1))
        bordered[..., :size, :size] = np.nan_to_num(covariance[:, terms[:, :, None], terms[:, None, :]])
        bordered[..., :size, size] = estimates[:, terms]
        root = cholesky(bordered.reshape(-1, size + 1, size + 1), 1e-14).reshape(bordered.shape)[..., :size, :]
        count[:, which] = used = kept[:, terms].sum(axis=2)
        testable = (diagonal(root) > 0).sum(axis=2) == used
        statistic[:, which] = np.where(testable, ratio(squares(root[..., size], 2), used), np.nan)
    p_value = special.fdtrc(count, np.minimum(df_resid, 1e15)[:, None], statistic)
    return {"df": count, "f_statistic": statistic, "p_value": p_value}


def information_criteria(sse: Array, rows: Array, rank: Array, log_weights: Array) -> dict[str, Array]:
    """AIC and BIC, counting the coefficients but not the variance, as statsmodels does."""
    variance = np.where((sse > 0) & (rows > rank), ratio(sse, rows), np.nan)
    deviance = rows * (np.log(2 * np.pi * variance) + 1) - log_weights
    return {"aic": deviance + 2 * rank, "bic": deviance + np.log(np.maximum(rows, 1)) * rank}


def interval_factor(spread: Array) -> Array:
    """Upper-triangular K with KK' = spread·spread', for `split_factor`."""
    groups, size, _ = spread.shape
    factor = np.zeros((groups, size, size))
    reversed_root = np.asarray(np.linalg.qr(spread[:, ::-1].mT, mode="r"))
    factor[:, :, size - reversed_root.shape[1] :] = reversed_root.mT[:, ::-1, ::-1]
    return factor


def leverage_forms(factor: Array, first_dense: int) -> tuple[Array, Array]:
    """The arguments with which `Rows.quadratic` gives ‖x'K‖² without expanding the coded columns."""
    corner = factor[:, :first_dense, :first_dense]
    return np.ascontiguousarray(factor[:, :, first_dense:]), corner @ corner.mT
