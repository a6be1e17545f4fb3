"""What every kind of numeric feature has in common."""

from typing import ClassVar, Literal, Self

import numpy as np

from lrpipe.config.base import Section
from lrpipe.config.settings import Missing
from lrpipe.design.features.coding import Learning
from lrpipe.errors import DataError
from lrpipe.numeric import Array
from lrpipe.numeric.quantiles import Quantiles
from lrpipe.wording import figure, quoted


class Dense(Section):
    """A number x. Its columns are z, z², … up to `degree`, then any flag for missing values, then its own.

    x is the cell's value after any clip and logarithm. z = (x − centre) / scale, and the centre differs from batch to
    batch. `centring.py` moves the powers of z when summaries are added. A kind's own columns, such as a hinge or a
    sine, are functions of x itself and never move.
    """

    kind: str
    name: str
    degree: int = 1
    missing: Missing = "error"
    transform: Literal["none", "log"] = "none"
    clip: float | None = None
    limits: tuple[float, float] | None = None  # what the clip comes to in the training rows, in the cells' own units

    is_penalised: ClassVar[bool] = False

    @property
    def label(self) -> str:
        return f"log({self.name})" if self.transform == "log" else self.name

    @property
    def is_transformed(self) -> bool:
        return self.transform != "none" or self.clip is not None

    @property
    def needs_quantiles(self) -> bool:
        """Whether its columns are unknown until it has `learned` from the training rows."""
        return self.clip is not None

    def learned(self, values: Quantiles) -> Self:
        """Return the feature with all that it takes from the training rows' values."""
        if self.clip is None or not values.size:
            return self
        low, high = values.at(self.clip), values.at(1 - self.clip)
        if self.transform == "log" and low <= 0:
            problem = f"column {quoted(self.name)} is clipped at {figure(low)}, which has no logarithm."
            raise DataError(problem, f"Set features.{self.name}.transform: none, or a larger clip.")
        return self.model_copy(update={"limits": (low, high)})

    @property
    def has_flag(self) -> bool:
        """Whether a column marks the rows whose value is missing."""
        return self.missing in ("mean", "indicator")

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

    def priors_in_pair(self, learning: Learning) -> list[tuple[str, float]]:
        """Return a name and a prior variance for each of those columns, in a penalised interaction. 0 leaves it out."""
        return [(self.label, learning.slope_prior), ("", 0.0)][: len(self.interacting(0))]

    def fill(self, values: Array) -> None:
        """Put the config's number, if it gives one, in place of the missing values."""
        if not isinstance(self.missing, str):
            values[np.isnan(values)] = self.missing

    def transformed(self, cells: Array) -> Array:
        """Return x, given the cells' values."""
        if not self.is_transformed:
            return cells
        values = np.array(cells, float)
        self.fill(values)
        if self.limits:
            np.clip(values, *self.limits, out=values)
        with np.errstate(divide="ignore", invalid="ignore"):  # such a row fails validation, and is not scored
            return np.log(values) if self.transform == "log" else values

    def expand(self, columns: Array) -> None:
        """Fill in the powers and the flag of columns × rows, given z in the first. A flagged row has z = 0."""
        if self.has_flag:
            gaps = np.isnan(columns[0])
            columns[0, gaps], columns[self.degree] = 0.0, gaps
        for power in range(1, self.degree):
            np.multiply(columns[power - 1], columns[0], out=columns[power])

    def points(self, low: float, high: float) -> Array:
        """Return enough values from a range, in the cells' own units, to draw its effect."""
        low, high = self.limits or (low, high)
        if self.transform == "log":
            return np.unique(np.geomspace(low, high, 41))
        return np.unique(np.linspace(low, high, 41 if self.degree > 1 else 2))

    def columns_at(self, cells: Array, centre: float, scale: float) -> Array:
        """Return all its columns, as columns × values, for some values in the cells' own units."""
        x, columns = self.transformed(cells), np.empty((self.width(0), len(cells)))
        columns[0] = (x - centre) / scale
        self.expand(columns)
        columns[len(columns) - self.own_width :] = self.own_columns(x)
        return columns
