"""What the two kinds of smooth have in common.

A curve's own columns are waves, from the smoothest to the roughest. The rougher a wave, the smaller its coefficient is
expected to be, so the roughness penalty is a ridge penalty with a prior variance for each.
"""

from typing import ClassVar

import numpy as np

from lrpipe.config.settings import NUMERIC_OPTIONS, Feature
from lrpipe.design.features.coding import Coding, Learning
from lrpipe.design.features.dense import Dense
from lrpipe.numeric import ratio

KNOTS = 12  # of `smooth: true`


def knots_of(options: Feature) -> int:
    """Return the number of knots that a feature's options ask for, which is 0 if it is not a smooth."""
    return KNOTS if options.smooth is True else int(options.smooth)


class Curve(Dense):
    size: int = KNOTS

    options: ClassVar[tuple[str, ...]] = NUMERIC_OPTIONS
    is_penalised: ClassVar[bool] = True

    @property
    def first_own(self) -> int:
        return 1 + int(self.has_flag)

    def priors(self, learning: Learning) -> dict[int, float]:
        """Return the prior variance of each column that is a term, by its place. One with no penalty has 0."""
        raise NotImplementedError

    def pair_priors(self) -> list[float]:
        """Return the prior variances of its first few own columns, which are all that an interaction multiplies."""
        raise NotImplementedError

    def interacting(self, levels: int) -> list[int]:
        return [self.first_own + at for at in range(len(self.pair_priors()))]

    def priors_in_pair(self, learning: Learning) -> list[tuple[str, float]]:
        return [(f"{self.label}~{at}", prior) for at, prior in enumerate(self.pair_priors())]

    def coding(self, learning: Learning) -> Coding:
        """Return terms that are columns less their means, so that the curve averages 0 over the training rows."""
        priors, (groups, width) = self.priors(learning), learning.sums.shape
        with_value = learning.rows - learning.sums[:, 1] if self.has_flag else learning.rows
        means = ratio(learning.sums, with_value[:, None], 0.0)
        origins = means.copy()
        if not learning.is_centred:
            origins[:, 0], origins[:, 1:] = -learning.centre, 0.0
        columns, terms = np.array(list(priors)), 1 + np.arange(len(priors))
        in_basis = np.zeros((groups, 1 + width, 1 + len(terms)))
        in_basis[:, 0, 0] = in_basis[:, 1 + columns, terms] = 1.0
        reporting = in_basis.mT.copy()
        in_basis[:, 0, terms], reporting[:, 0, 1 + columns] = -origins[:, columns], origins[:, columns]
        if self.has_flag:  # a missing row has 0 in every other column, and its flag makes that up to the mean
            in_basis[:, 2, terms] = means[:, columns]
        names = [f"{self.label}~{at - self.first_own}" if at else self.label for at in priors]
        coding = Coding(names, in_basis, reporting, np.ones((groups, len(terms))), np.array(list(priors.values())))
        if self.missing == "indicator":
            return coding.with_indicator(self.name, 1, means * np.isin(np.arange(width), columns))
        return coding
