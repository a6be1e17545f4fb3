"""What a feature learns its terms from, and what it learns. `design/terms.py` has the algebra."""

from dataclasses import dataclass

import numpy as np

from lrpipe.config.settings import Feature
from lrpipe.inputs.levels import Level
from lrpipe.numeric import Array


@dataclass(frozen=True)
class Learning:
    """One feature in some training rows. Each array's first axis runs over the groups."""

    options: Feature
    sums: Array  # groups × the feature's columns, unweighted
    rows: Array
    levels: tuple[Level, ...]  # empty for a dense feature
    centre: Array  # of a dense feature, whose first column is z = (x − centre) / scale
    scale: Array
    span: float  # from its least z to its greatest
    is_alone: bool  # as opposed to being a member of an interaction
    is_centred: bool  # whether a number is measured from its mean before powers and products are taken
    has_reference: bool  # whether a category leaves one level out, for the intercept to stand for
    shrinks_everything: bool  # as `fit.shrink` does

    @property
    def slope_prior(self) -> float:
        """The prior variance of z's slope that matches a variance of 1 for a wave or a level."""
        return (2 / self.span) ** 2 if self.span > 0 else 1.0


@dataclass(frozen=True)
class Coding:
    """As `Terms`, for one feature with c columns and t terms. Place 0 on both axes of each map is the constant."""

    names: list[str]  # of the t terms
    in_basis: Array  # groups × (1 + c) × (1 + t)
    reporting: Array  # groups × (1 + t) × (1 + c)
    units: Array  # groups × t
    priors: Array | None = None  # t: each term's prior variance, beside the others'; 0 for one with no penalty

    def with_indicator(self, name: str, flag: int, means: Array) -> "Coding":
        """Return the coding with a term for missing values: how far they are from the mean that they are filled with.

        `flag` is the place of their column among the c, and `means` is groups × c.
        """
        in_basis = np.pad(self.in_basis, ((0, 0), (0, 0), (0, 1)))
        reporting = np.pad(self.reporting, ((0, 0), (0, 1), (0, 0)))
        reporting[:, -1, 1:] = -means
        in_basis[:, 1 + flag, -1] = reporting[:, -1, 1 + flag] = 1.0
        units = np.pad(self.units, ((0, 0), (0, 1)), constant_values=1.0)
        priors = None if self.priors is None else np.append(self.priors, 0.0)
        return Coding([*self.names, f"{name}=(null)"], in_basis, reporting, units, priors)
