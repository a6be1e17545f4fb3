"""A ridge regression for each step ahead, pooled over the series, as of each of some origins."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from lrpipe.model.forecaster import StepFits
from lrpipe.numeric import Array, ratio, squares
from lrpipe.numeric.gram_root import GramRoot
from lrpipe.numeric.rows import Rows
from lrpipe.series.history import History
from lrpipe.series.plan import SeriesPlan
from lrpipe.series.windows import Windows, known_terms, own_terms
from lrpipe.stream.threads import thread_map

_MOST_WINDOWS, _MOST_ROWS = 60_000, 1_000_000  # a row is one step of a window
_PENALTY = 100  # on an own term, times the errors' variance: the rule's coefficients are thought good to about 0.1
_PENALTY_OF_KNOWN = 0.5  # the same for a feature that alone could account for all of the rule's error
_DOUBT = 20  # the rows that it takes for the fit's own variance to count as much as the rule's
_FAR_OUT = 6  # the mean square of a row's lags at which it counts half


def training_origins(history: History) -> tuple[Array, Array]:
    """Return the series and the origins to learn from. Of a large history, that is every few of each series'."""
    plan = history.plan
    first = plan.fewest_steps - 1
    counts = np.maximum(history.lasts - history.starts - first, 0)
    most = max(min(_MOST_WINDOWS, _MOST_ROWS // plan.horizon), _MOST_ROWS // 500) * (3 if plan.holidays else 1)
    stride = max(math.ceil(counts.sum() / most), 1)
    while math.gcd(stride, plan.season) > 1:  # so that they fall on every step of the season
        stride += 1
    picks = np.arange(0, counts.sum(), stride)
    series = np.cumsum(counts).searchsorted(picks, "right")
    origins = first + picks - (np.cumsum(counts) - counts)[series]
    has_value = ~np.isnan(history.values[history.offsets[series] + origins])
    return series[has_value], origins[has_value]


def fit_steps(plan: SeriesPlan, windows: Windows, ages: Array, backs: Sequence[int]) -> list[StepFits]:
    """Return the fits as of so many steps back from the end, given how far back each window's origin is."""
    order = np.argsort(-ages, kind="stable")
    order = order[windows.scale[order] > 0]
    by_step = list(thread_map(partial(_fit_step, plan, windows[order], ages[order], backs), range(1, plan.horizon + 1)))
    return [
        StepFits(changes=[changes.tolist() for changes, _ in fits], variances=[variance for _, variance in fits])
        for fits in zip(*by_step, strict=True)
    ]


def _fit_step(
    plan: SeriesPlan, windows: Windows, ages: Array, backs: Sequence[int], step: int
) -> list[tuple[Array, float]]:
    """Return one step's regression as of each of `backs`, given windows that are in order from the oldest."""
    errors = windows.to_working(windows.actual[step - 1]) - windows.by_rule[step - 1]
    has_actual = ~np.isnan(errors)
    columns = np.vstack([windows.terms(plan, step), errors]).compress(has_actual, axis=1) / windows.scale[has_actual]
    # The oldest come first, so the rows whose actuals were known at an origin are the first so many.
    counts = (step - ages[has_actual]).searchsorted(-np.array(backs), "right")
    return [_ridge(columns[:, :count], len(own_terms(plan)), len(known_terms(plan))) for count in counts]


def _ridge(columns: Array, own: int, known: int) -> tuple[Array, float]:
    """Return the changes to the rule's coefficients, and the errors' variance.

    `columns` has the own terms, the known ones, the constant and then the rule's error, each with a value for every
    row. Rows count for less as their errors or their lags are far out, as in Huber's and Mallows's regressions.
    """
    terms, of_rule, count = columns[:-1], columns[-1], columns.shape[1]
    changes, of_known = np.zeros(len(terms)), slice(own, own + known)
    if not count:
        return changes, 0.0
    rows, by_lags = Rows((), columns, len(columns)), 1 / (1 + squares(columns[:own], 0) / (own * _FAR_OUT))
    for _ in range(4 if known else 1):  # the rule knows nothing of the features, so its errors are a poor start
        gram = rows.gram(by_lags / np.maximum(np.abs(of_rule - changes @ terms), 1.0))
        xtx, xty, yty = gram[0, :-1, :-1], gram[0, :-1, -1], gram[0, -1, -1]
        unexplained = squares(GramRoot.of(gram, constant=len(terms) - 1).residual[:, -1:], 1)[0]
        variance = (unexplained + _DOUBT * yty / count) / (max(count - len(terms), 0) + _DOUBT)
        penalties = np.full(len(terms), _PENALTY * variance)
        penalties[of_known] = _PENALTY_OF_KNOWN * variance * xtx.diagonal()[of_known] / max(yty, 1e-300)
        penalties += 1e-9 * xtx.diagonal()  # so that collinear terms can be solved for when the variance is 0
        # The system is scaled to a diagonal of ones. A term that is all zeros and has no penalty gets no change.
        scales = ratio(1.0, np.sqrt(xtx.diagonal() + penalties), 0.0)
        system = (xtx + np.diag(penalties)) * np.outer(scales, scales) + np.diag(scales == 0)
        changes = scales * np.linalg.solve(system, scales * xty)
    errors = of_rule - changes @ terms
    return changes, float(np.average(np.minimum(errors**2, 9.0), weights=by_lags))
