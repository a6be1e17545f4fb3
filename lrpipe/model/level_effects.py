"""The fitted effects of an absorbed category."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from lrpipe.design.many_levels import Levels
from lrpipe.numeric import Array


@dataclass(frozen=True)
class LevelEffects:
    """Each array has a value for each code, so the first is that of an unseen level."""

    levels: Levels
    effects: Array  # on the fitted scale
    variances: Array  # of each effect if all else were known, over the variance of the errors

    @cached_property
    def mean(self) -> float:
        """The average training row's effect."""
        return float(self.levels.counts @ self.effects / self.levels.counts.sum())

    @property
    def labels(self) -> pl.Series:
        return self.levels.labels.fill_null("(null)")
