"""A category whose levels' effects are random: each is pulled toward 0, the more so the fewer rows it has."""

from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np

from lrpipe.design.features.categorical import Category
from lrpipe.design.features.coding import Coding, Learning


class Shrunk(Category):
    kind: Literal["shrunk"] = "shrunk"

    is_penalised: ClassVar[bool] = True

    def coding(self, learning: Learning) -> Coding:
        """Return a term for every level. One with no training rows has no effect, which is the average level's."""
        coding = super().coding(replace(learning, has_reference=False))
        coding.in_basis[:, 1:][learning.sums == 0] = 0.0
        return replace(coding, priors=np.ones(len(coding.names)))
