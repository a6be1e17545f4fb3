"""A curve whose ends join: the sines and cosines of a period, with the second derivative penalised."""

from typing import Literal

import numpy as np

from lrpipe.design.features.coding import Learning
from lrpipe.design.features.curve import Curve
from lrpipe.numeric import Array

_HARMONICS_IN_PAIRS = 4


class Cycle(Curve):
    kind: Literal["cycle"] = "cycle"
    period: float

    @property
    def own_width(self) -> int:
        return 2 * (self.size // 2)

    def own_columns(self, x: Array) -> Array:
        turn = np.nan_to_num(np.exp(2j * np.pi * (x % self.period / self.period)))
        harmonics = np.cumprod(np.broadcast_to(turn, (self.size // 2, len(x))), axis=0)
        return np.stack([harmonics.real, harmonics.imag], axis=1).reshape(self.own_width, len(x))

    def _priors(self) -> list[float]:
        return [(1 + at // 2) ** -4.0 for at in range(self.own_width)]

    def priors(self, learning: Learning) -> dict[int, float]:
        return dict(enumerate(self._priors(), self.first_own))

    def pair_priors(self) -> list[float]:
        return self._priors()[: 2 * _HARMONICS_IN_PAIRS]

    def points(self, low: float, high: float) -> Array:
        return np.linspace(low, min(high, low + self.period), 4 * self.size + 1)
