"""A number and its powers."""

import math
from typing import ClassVar, Literal

import numpy as np

from lrpipe.config.base import Section
from lrpipe.config.settings import NUMERIC_OPTIONS
from lrpipe.design.features.coding import Coding, Learning
from lrpipe.numeric import Array, ratio


class Polynomial(Section):
    """Its columns are z, z², … up to `degree`, and then a flag for the rows that are to get the mean."""

    kind: Literal["polynomial"] = "polynomial"
    name: str
    degree: int = 1
    missing: Literal["error", "mean"] | float = "error"

    options: ClassVar[tuple[str, ...]] = NUMERIC_OPTIONS

    @property
    def has_flag(self) -> bool:
        return self.missing == "mean"

    def width(self, levels: int) -> int:
        return self.degree + self.has_flag

    def interacting(self, levels: int) -> list[int]:
        """Return the places of the columns that an interaction multiplies: the first power, and the flag."""
        return [0, self.degree] if self.has_flag else [0]

    def fill(self, values: Array) -> None:
        """Put the config's number, if it gives one, in place of the missing values."""
        if not isinstance(self.missing, str):
            values[np.isnan(values)] = self.missing

    def expand(self, columns: Array) -> None:
        """Fill in its columns × rows, of which the first holds z. A row that is to get the mean has z = 0."""
        if self.has_flag:
            gaps = np.isnan(columns[0])
            columns[0, gaps], columns[self.degree] = 0.0, gaps
        for power in range(1, self.degree):
            np.multiply(columns[power - 1], columns[0], out=columns[power])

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
        names = [self.name, *(f"{self.name}^{power}" for power in powers[2:])]
        return Coding(names, in_basis, reporting, learning.scale[:, None] ** powers[1:])


def _shifted_powers(shift: Array, degree: int) -> Array:
    """Return groups × (degree + 1)², in which column k holds the coefficients of (z + shift)^k on the powers of z."""
    result = np.zeros((len(shift), degree + 1, degree + 1))
    for k in range(degree + 1):
        for j in range(k + 1):
            result[:, j, k] = math.comb(k, j) * shift ** (k - j)
    return result
