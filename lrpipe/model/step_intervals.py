"""A forecast's intervals, from the errors of its backtests.

Each error is on the working scale, and is divided by its series' usual change over a season.
"""

import numpy as np
from scipy import special

from lrpipe.config.base import Section
from lrpipe.model.intervals import NORMAL_SCORES, error_quantiles
from lrpipe.numeric import Array, ratio

_FEWEST_ERRORS = 3
_DOUBT = 100  # the errors that a step needs for its own size to count as much as the curve through all the steps'


class StepIntervals(Section):
    sizes: tuple[float, ...]  # each step's mean absolute error, smoothed over the steps
    quantiles: tuple[float, ...]  # of an error over its step's size, at NORMAL_SCORES
    df: float  # the number of errors that could be called independent

    @staticmethod
    def of(errors: Array, df: float) -> "StepIntervals | None":
        """Return the intervals for errors that are steps × forecasts, with NaN for none, if there are enough."""
        is_known = np.isfinite(errors)
        if is_known.sum() < _FEWEST_ERRORS or not errors[is_known].any():
            return None
        absolute, counts = np.where(is_known, np.abs(errors), 0.0), is_known.sum(axis=1)
        capped = np.minimum(absolute, np.quantile(absolute[absolute > 0], 0.99))
        own = ratio(capped.sum(axis=1), counts, 0.0)
        curve = _power_curve(own, counts)
        sizes = (counts * own + _DOUBT * curve) / (counts + _DOUBT)
        scores = (errors / sizes[:, None])[is_known]
        # A few errors may all lie on one side, which says more of their period than of the model.
        quantiles = error_quantiles(scores if df >= 50 else np.append(scores, -scores))
        return StepIntervals(sizes=sizes.tolist(), quantiles=quantiles.tolist(), df=df)

    def ends(self, level: float) -> tuple[Array, Array]:
        """Return each step's lower and upper error. They are wider by Student's t where there were few errors."""
        score = special.ndtri((1 + level) / 2)
        low, high = np.interp([-score, score], NORMAL_SCORES, self.quantiles) * max(score / NORMAL_SCORES[-1], 1.0)
        sizes = np.array(self.sizes) * special.stdtrit(self.df, (1 + level) / 2) / score
        return min(low, 0.0) * sizes, max(high, 0.0) * sizes


def _power_curve(sizes: Array, counts: Array) -> Array:
    """Return a multiple of a power of the step, fitted to each step's size of error and weighted by its count.

    The power is 0 for noise and 0.5 for a random walk. It is the slope on a log-log scale, shrunk toward 0.3.
    """
    steps, used = np.arange(1, len(sizes) + 1), sizes > 0
    logs, weights = np.log([steps[used], sizes[used]]), counts[used]
    x, y = logs - np.average(logs, axis=1, weights=weights)[:, None]
    power = np.clip((weights @ (x * y) + 0.3) / (weights @ x**2 + 1), 0, 1.2)
    return np.asarray(steps**power * (sizes @ counts) / (steps**power @ counts))
