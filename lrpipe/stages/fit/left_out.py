"""The terms that were left out: which a category already explains, and which new rows they leave undetermined."""

import numpy as np

from lrpipe.numeric import Array, apply, ratio, squares
from lrpipe.numeric.least_squares import Decomposition
from lrpipe.numeric.splitmix import as_shares, splitmix64
from lrpipe.stages.fit.absorbing import Within
from lrpipe.stages.fit.problem import Problem, Solution

_LEAST_SHARE = 1e-10  # of a term's sum of squares that must lie within a category's levels, for it to vary there


def constant_within(problem: Problem, solution: Solution) -> dict[str, str]:
    """Return each feature that was left out whole, with the category in whose levels it does not vary."""
    terms, training = problem.terms, problem.training
    present = terms.present & solution.has_model[:, None]
    is_left_out = present & ~solution.used
    if solution.is_held is not None:
        is_left_out &= ~solution.is_held
    root = training.unabsorbed.root(problem.folds)
    found: dict[str, str] = {}
    for effect in dict.fromkeys(terms.effects[at] for at in np.flatnonzero(is_left_out.any(axis=0))):
        own = np.array([each == effect for each in terms.effects])
        if not effect or (present & ~is_left_out)[:, own].any():
            continue
        mixes = np.asarray(terms.in_basis)[:, :, own]
        columns = root.inputs @ mixes
        total, explained = squares(columns.ravel(), 0), _between_levels(problem, mixes, columns, root.inputs)
        if squares(root.centred(columns).ravel(), 0) <= _LEAST_SHARE * total:
            continue  # it is constant altogether
        for name, between in explained.items():
            if name not in effect and total - between <= _LEAST_SHARE * total:
                found.setdefault(":".join(effect), name)
    return found


def _between_levels(problem: Problem, mixes: Array, columns: Array, inputs: Array) -> dict[str, float]:
    """Return, for each category of fixed effects, the terms' sum of squares if each row had its level's mean."""
    training, layout, found = problem.training, problem.training.layout, {}
    if isinstance(training, Within):
        found = {name: float((each[:-1, :-1] @ mixes[0] * mixes[0]).sum()) for name, each in training.between.items()}
    for each in layout.basis.coded:
        if not each.is_penalised:
            indicators = inputs[:, :, layout.index[each.name,]]
            found[each.name] = float(ratio(squares(indicators.mT @ columns, 2), squares(indicators, 1), 0.0).sum())
    return found


def ties_among_terms(problem: Problem, solution: Solution) -> Array | None:
    """Return a mix of the basis (groups × columns) that is 0 for every training row, if terms were left out.

    For a new row that breaks one of the ties behind that, it is about the break's size in SDs.
    """
    qr, root = solution.decomposition, problem.root
    if not isinstance(qr, Decomposition) or isinstance(problem.training, Within):
        return None
    left_out = qr.terms.any(axis=1) & ~qr.kept & solution.has_model[:, None]
    if not left_out.any():
        return None
    sizes = np.sqrt(ratio(squares(root.inputs @ qr.terms, 1), root.weight[:, None], 0.0))
    # Unequal weights keep two breaks from cancelling.
    weights = left_out * (1 + as_shares(splitmix64(np.arange(left_out.shape[1])))) * ratio(1.0, sizes, 1.0)
    mix = apply(qr.terms, weights)
    return np.asarray(mix - apply(qr.terms, qr.along_terms(root, mix)))
