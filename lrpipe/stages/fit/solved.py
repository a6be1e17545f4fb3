"""The chosen candidate, solved on all the training rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from lrpipe.config.settings import Config
from lrpipe.stages.fit.estimators import estimator_for
from lrpipe.stages.fit.parts import Parts
from lrpipe.stages.fit.problem import Problem, Solution
from lrpipe.stages.fit.training import Training

T = TypeVar("T")


@dataclass(frozen=True)
class Solved:
    parts: Parts
    config: Config

    def map(self, task: Callable[[Problem, Solution], T]) -> Iterator[T]:
        """Yield the task's result for each part of the groups. If there are several, each is solved afresh."""
        if len(self.parts.slices) == 1:
            return iter([task(*self._only)])
        return self.parts.map(lambda training: task(*self._solve(training)))

    @cached_property
    def _only(self) -> tuple[Problem, Solution]:
        return next(self.parts.map(self._solve))

    def _solve(self, training: Training) -> tuple[Problem, Solution]:
        problem = Problem.of(training, self.config, training.everything)
        (solution,) = estimator_for(self.config.fit).solve(problem, [self.config.fit.alpha or 0.0])
        return problem, solution
