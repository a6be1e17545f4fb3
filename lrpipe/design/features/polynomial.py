"""A number and its powers."""

import math
from typing import ClassVar, Literal

import numpy as np

from lrpipe.config.settings import NUMERIC_OPTIONS
from lrpipe.design.features.coding import Coding, Learning
from lrpipe.design.features.dense import Dense
from lrpipe.numeric import Array, ratio


class Polynomial(Dense):
    kind: Literal["polynomial"] = "polynomial"

    options: ClassVar[tuple[str, ...]] = NUMERIC_OPTIONS

    def coding(self, learning: Learning) -> Coding:
        """Return the terms (z − origin)^k, where the origin is z's mean or else the z at which x = 0."""
        degree, sums = self.degree if learning.is_alone else 1, learning.sums
        with_value = learning.rows - sums[:, -1] if self.has_flag else learning.rows
        mean, zero = ratio(sums[:, 0], with_value, 0.0), -learning.centre / learning.scale
        origin = mean if learning.is_centred else zero
        # z = x/scale + zero, so the second map turns coefficients of z's powers into those of x/scale's.
        in_basis, reporting = _shifted_powers(-origin, degree), _shifted_powers(zero, degree)
        powers = np.arange(degree + 1)
        if self.has_flag:  # a missing row has z = 0, and its flag makes up the difference to the mean
            difference = (mean - origin)[:, None] ** powers - (-origin)[:, None] ** powers
            in_basis = np.concatenate([in_basis, difference[:, None, :]], axis=1)
            reporting = np.concatenate([reporting, np.zeros((len(sums), degree + 1, 1))], axis=2)
        names = [self.label, *(f"{self.label}^{power}" for power in powers[2:])]
        coding = Coding(names, in_basis, reporting, learning.scale[:, None] ** powers[1:])
        if self.missing == "indicator" and learning.is_alone:
            return coding.with_indicator(self.name, degree, mean[:, None] ** np.append(powers[1:], 0))
        return coding


def _shifted_powers(shift: Array, degree: int) -> Array:
    """Return groups × (degree + 1)², in which column k holds the coefficients of (z + shift)^k on the powers of z."""
    result = np.zeros((len(shift), degree + 1, degree + 1))
    for k in range(degree + 1):
        for j in range(k + 1):
            result[:, j, k] = math.comb(k, j) * shift ** (k - j)
    return result
