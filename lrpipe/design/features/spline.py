"""A straight line, and a cubic spline whose roughness is penalised. Beyond the knots, only the line goes on."""

from typing import Literal, Self

import numpy as np

from lrpipe.design.features.coding import Learning
from lrpipe.design.features.curve import Curve
from lrpipe.numeric import Array
from lrpipe.numeric.quantiles import Quantiles
from lrpipe.numeric.splines import line_and_waves, spread_out

_MOST_WAVES_IN_PAIRS = 12
_LINE_PRIOR = 0.5  # beside the smoothest wave's 1, when fit.shrink penalises the line too


class Spline(Curve):
    """Its first own column is the line, flat beyond the knots, for interactions. Then come the waves."""

    kind: Literal["spline"] = "spline"
    knots: tuple[float, ...] = ()

    @property
    def needs_quantiles(self) -> bool:
        return True

    def learned(self, values: Quantiles) -> Self:
        clipped = super().learned(values)
        knots = spread_out(clipped.transformed(values.values()), values.counts, self.size)
        return clipped.model_copy(update={"knots": tuple(knots.tolist())})

    @property
    def own_width(self) -> int:
        return len(line_and_waves(self.knots).ramps)

    def own_columns(self, x: Array) -> Array:
        return line_and_waves(self.knots).at(x)

    def priors(self, learning: Learning) -> dict[int, float]:
        """A variance of 1/k² for wave k is, near enough, a P-spline's penalty on first differences."""
        line = _LINE_PRIOR * learning.slope_prior if learning.shrinks_everything else 0.0
        return {0: line} | {self.first_own + wave: wave**-2.0 for wave in range(1, self.own_width)}

    def pair_priors(self) -> list[float]:
        waves = min(self.size // 3, _MOST_WAVES_IN_PAIRS, len(self.knots) - 1, self.own_width - 1)
        return [1.0, *(wave**-1.5 for wave in range(1, waves + 1))]

    def points(self, low: float, high: float) -> Array:
        knots = np.exp(self.knots) if self.transform == "log" else np.array(self.knots)
        between = np.interp(np.arange(4 * len(knots) - 3) / 4, np.arange(len(knots)), knots)
        return np.unique(np.clip(between, low, high))
