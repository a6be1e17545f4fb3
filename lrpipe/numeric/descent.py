"""Gradient descent on the cost b'Hb/2 − b'c + floor.

Over all rows the gradient is Hb − c, so a full-batch iteration needs the summary and no read.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from lrpipe.errors import FitError
from lrpipe.numeric import Array

Curvature = Callable[[Array], Array]  # one mini-batch's estimate of H, times a vector
STEPS_PER_ITERATION = 16


@dataclass(frozen=True)
class Descent:
    rate: float | None
    momentum: bool
    max_iter: int
    tolerance: float  # on the distance from the optimum


def descend(
    hessian: Array,
    xty: Array,
    floor: float,
    start: Array,
    settings: Descent,
    batches: Iterator[Curvature] | None = None,
) -> tuple[Array, list[float]]:
    """The optimum, and the cost at the start and after each iteration."""
    curvatures = np.linalg.eigvalsh(hessian) if len(xty) else np.ones(1)
    flattest, steepest = max(curvatures[0], 0.0), curvatures[-1]
    rate = settings.rate or 1 / steepest
    point = previous = start
    gradient = hessian @ point - xty
    costs = [float(point @ (gradient - xty) / 2 + floor)]
    streak = 0
    while np.linalg.norm(gradient) > settings.tolerance * flattest:  # ‖b − b*‖ ≤ ‖gradient‖ / flattest
        if len(costs) > settings.max_iter:
            raise _too_slow(settings, steepest, flattest)
        ahead = point + streak / (streak + 3) * (point - previous) if settings.momentum else point
        slope = hessian @ ahead - xty
        with np.errstate(over="ignore", invalid="ignore"):
            moved = ahead - rate * slope if batches is None else ahead + _steps(slope, rate, batches)
            new_gradient = hessian @ moved - xty
            rise = (moved - point) @ (gradient + new_gradient) / 2  # exact, and free of cancellation
            cost = float(moved @ (new_gradient - xty) / 2 + floor)
        if not rise <= 0 and settings.momentum and streak:
            streak = 0
        elif not rise <= 0 and settings.rate is None:
            rate /= 2  # only the noise of mini-batches can do this
        elif not cost <= 1e3 * costs[0]:
            raise _diverged(rate, len(costs), steepest)
        else:
            previous, point, gradient, streak = point, moved, new_gradient, streak + 1
            costs.append(max(cost, 0.0))
            rate = settings.rate or min(rate * 1.05, 1 / steepest)
            continue
        costs.append(costs[-1])
    return point, costs


def _steps(slope: Array, rate: float, batches: Iterator[Curvature]) -> Array:
    """Mini-batch steps with variance reduction: a batch estimates only how the gradient has changed."""
    shift = -rate * slope
    for _ in range(STEPS_PER_ITERATION - 1):
        shift = shift - rate * (slope + next(batches)(shift))
    return shift


def _diverged(rate: float, iteration: int, steepest: float) -> FitError:
    return FitError(
        f"gradient descent diverged at iteration {iteration:,}, with fit.learning_rate: {rate:g}.",
        f"Remove fit.learning_rate to have one chosen, or set it below {min(1 / steepest, rate / 2):.3g}.",
    )


def _too_slow(settings: Descent, steepest: float, flattest: float) -> FitError:
    advice = "Raise fit.max_iter"
    if flattest < 1e-7 * steepest:
        advice = "The terms are nearly collinear. Remove some"
    elif settings.rate or not settings.momentum:
        advice += ", remove fit.learning_rate and fit.momentum"
    return FitError(
        f"gradient descent did not converge in {settings.max_iter:,} iterations.",
        f"{advice}, or set fit.solver: exact.",
    )
