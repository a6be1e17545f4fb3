"""A kind of feature that is added as docs/internals.md says, which must need no change to the engine."""

from typing import ClassVar

import numpy as np
import polars as pl
import pytest
from pytest import approx

from lrpipe.config.reading import read_config
from lrpipe.design.basis import Basis
from lrpipe.design.features.coding import Coding
from lrpipe.design.features.dense import Dense
from lrpipe.design.scale import Identity
from lrpipe.design.summary import summarise
from lrpipe.stages.fit.estimators import estimator_for
from lrpipe.stages.fit.problem import Problem
from lrpipe.stages.fit.statistics import describe
from lrpipe.stages.fit.training import Training
from lrpipe.stream.columns import FOLD, label


class Hinge(Dense):
    kind: str = "hinge"
    knot: float

    options: ClassVar = ()

    @property
    def own_width(self):
        return 1

    def own_columns(self, x):
        return np.maximum(x - self.knot, 0)[None]

    def coding(self, learning):
        """The terms are x = z + centre and the hinge, which are the constant's and the two columns' own."""
        groups = len(learning.rows)
        in_basis, reporting = np.tile(np.eye(3), (groups, 1, 1)), np.tile(np.eye(3), (groups, 1, 1))
        in_basis[:, 0, 1], reporting[:, 0, 1] = learning.centre, -learning.centre
        return Coding([self.name, "hinge"], in_basis, reporting, np.ones((groups, 2)))


@pytest.mark.parametrize("batch", [7, 100])
def test_a_hinge_keeps_its_knot_whatever_the_centres_of_the_batches(batch):
    x = np.linspace(0, 20, 100)
    frame = pl.DataFrame({label("x"): x, label("y"): 1 + 2 * x + 3 * np.maximum(x - 4, 0), FOLD: 0})
    basis = Basis.model_construct(features=(Hinge(name="x", knot=4),), interactions=(), target="y", scale=Identity())
    first, *rest = (summarise(part, basis, 1) for part in frame.iter_slices(batch))
    summary, config = sum(rest, first).settled(), read_config({"target": "y", "features": ["x"]})
    problem = Problem.of(Training(summary, None, summary.gram), config, (0,))
    (solution,) = estimator_for(config.fit).solve(problem, [0.0])
    assert describe(problem, solution, None, groups=1).coefficients.read()["estimate"].to_list() == approx([1, 2, 3])
