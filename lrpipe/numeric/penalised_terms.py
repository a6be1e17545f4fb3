"""Least squares in which some terms are free, and blocks of others have penalties that are learned."""

from dataclasses import dataclass

import numpy as np

from lrpipe.numeric import Array, apply, ratio, squares
from lrpipe.numeric.gram_root import GramRoot
from lrpipe.numeric.least_squares import Orthogonalised
from lrpipe.numeric.reml import learn_ridge, live_penalties, spent_on_learning


@dataclass(frozen=True)
class Priors:
    """Each array has a value for each term."""

    variances: Array  # beside the others of its block; 0 for a term that is free
    blocks: Array
    is_bounded: Array  # whether its block's variance may not exceed the target's


@dataclass(frozen=True)
class PenalisedFit:
    """Stands in for a `Decomposition`, with X'X + S in place of X'X. Each array has the groups first."""

    terms: Array
    inverse: Array  # a square root of (X'X + S)⁻¹, which is the Bayesian covariance over σ²
    kept: Array
    penalties: Array  # the diagonal of S
    edf: Array  # each term's effective degrees of freedom
    live_penalties: Array
    spent: Array  # the degrees of freedom that learning the penalties used up
    estimates: Array  # of the terms, measured from where the fit started
    coefficients: Array  # of the inputs

    def along_terms(self, root: GramRoot, change: Array) -> Array:
        return self.estimates


def fit_penalised(
    root: GramRoot,
    free: Orthogonalised,
    start: Array,
    terms: Array,
    priors: Priors,
    rows: Array,
    tolerance: float,
) -> PenalisedFit:
    """Return the fit, given the decomposition of the free terms, which are those whose prior variance is 0."""
    own, others = np.flatnonzero(priors.variances > 0), np.flatnonzero(priors.variances == 0)
    sds, (_, firsts, blocks) = np.sqrt(priors.variances[own]), np.unique(priors.blocks[own], True, True)
    terms = terms.copy()
    terms[:, :, others] = free.terms

    # Taking the free terms out of the others, and out of the target, leaves a plain ridge.
    columns = root.inputs @ terms[:, :, own] * sds
    lengths, overlap = squares(columns, 1), free.q @ columns
    columns -= free.q.mT @ overlap
    columns *= (squares(columns, 1) > 1e-14 * lengths)[:, None, :]
    unpenalised = free.solve(root, start)
    errors, df = root.errors(unpenalised), rows - free.kept.sum(axis=1)

    shape = (len(terms), terms.shape[2])
    inverse, (penalties, edf, estimates) = np.zeros((*shape, terms.shape[2])), np.zeros((3, *shape))
    inverse[:, others[:, None], others], edf[:, others] = free.inverse, free.kept
    live, spent = np.zeros((2, len(terms)))
    for group, (x, y) in enumerate(zip(columns, errors, strict=True)):
        bounds = np.where(priors.is_bounded[own[firsts]], ratio(root.sst[group], rows[group], 0.0), np.inf)
        ridge = learn_ridge(x.T @ x, y @ x, y @ y, df[group], blocks, bounds, tolerance)
        by_block = np.bincount(blocks, ridge.edf)
        live[group], spent[group] = live_penalties(by_block), spent_on_learning(by_block, df[group])
        makes_room = -free.inverse[group] @ overlap[group]  # how the free terms move for each of the others
        inverse[group][np.ix_(own, own)] = ridge.inverse * sds[:, None]
        inverse[group][np.ix_(others, own)] = makes_room @ ridge.inverse
        estimates[group, own], estimates[group, others] = ridge.coefficients * sds, makes_room @ ridge.coefficients
        penalties[group, own], edf[group, own] = 1 / (ridge.variances * sds**2), ridge.edf
    coefficients = unpenalised + apply(terms, estimates)
    estimates[:, others] += free.along_terms(root, unpenalised - start)
    kept = np.asarray(terms.any(axis=1))
    kept[:, others] = free.kept
    return PenalisedFit(terms, inverse * kept[:, None, :], kept, penalties, edf, live, spent, estimates, coefficients)
