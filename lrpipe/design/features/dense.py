"""What every kind of numeric feature has in common."""

from typing import Literal

import numpy as np

from lrpipe.config.base import Section
from lrpipe.numeric import Array


class Dense(Section):
    """A number x. Its columns are z, z², … up to `degree`, then any flag for missing values, then its own.

    z = (x − centre) / scale, and the centre differs from batch to batch. `centring.py` moves the powers of z when
    summaries are added. A kind's own columns, such as a hinge or a sine, are functions of x itself and never move.
    Interactions multiply z alone.
    """

    kind: str
    name: str
    degree: int = 1
    missing: Literal["error", "mean"] | float = "error"

    @property
    def has_flag(self) -> bool:
        """Whether a column marks the rows that are to get the mean."""
        return self.missing == "mean"

    @property
    def own_width(self) -> int:
        return 0

    def own_columns(self, x: Array) -> Array:
        """Return `own_width` × rows, given the rows' values. A missing one is NaN, unless `missing` is a number."""
        return np.empty((0, len(x)))

    def width(self, levels: int) -> int:
        return self.degree + int(self.has_flag) + self.own_width

    def interacting(self, levels: int) -> list[int]:
        """Return the places of the columns that an interaction multiplies: the first power, and the flag."""
        return [0, self.degree] if self.has_flag else [0]

    def fill(self, values: Array) -> None:
        """Put the config's number, if it gives one, in place of the missing values."""
        if not isinstance(self.missing, str):
            values[np.isnan(values)] = self.missing

    def expand(self, columns: Array) -> None:
        """Fill in the powers and the flag of columns × rows, given z in the first. A flagged row has z = 0."""
        if self.has_flag:
            gaps = np.isnan(columns[0])
            columns[0, gaps], columns[self.degree] = 0.0, gaps
        for power in range(1, self.degree):
            np.multiply(columns[power - 1], columns[0], out=columns[power])
