"""Gradient descent on the cost b'Hb/2 − b'c + cost_at_zero, where H is `hessian` and c is `xty`.

Over all rows the gradient is Hb − c, so a full-batch iteration needs only the cross-products and reads no rows.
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
    """The settings of a gradient descent."""

    rate: float | None  # None has the learning rate chosen from the Hessian
    momentum: bool
    max_iter: int
    tolerance: float  # on the distance from the optimum


def descend(
    hessian: Array,
    xty: Array,
    cost_at_zero: float,
    start: Array,
    settings: Descent,
    batches: Iterator[Curvature] | None = None,
) -> tuple[Array, list[float]]:
    """Return the slopes that minimise the cost, and the cost at the start and after each iteration.

    This fits one model, so there is no axis of groups: `hessian` is terms × terms. Momentum is Nesterov's, restarted
    whenever a step goes uphill. With `batches`, each iteration is a series of mini-batch steps.
    """
    eigenvalues = np.linalg.eigvalsh(hessian) if len(xty) else np.ones(1)
    flattest, steepest = max(eigenvalues[0], 0.0), eigenvalues[-1]
    rate = settings.rate or 1 / steepest
    point = previous = start
    gradient = hessian @ point - xty
    costs = [float(point @ (gradient - xty) / 2 + cost_at_zero)]
    streak = 0  # steps accepted since momentum was last restarted
    while np.linalg.norm(gradient) > settings.tolerance * flattest:  # ‖b − b*‖ ≤ ‖gradient‖ / flattest
        if len(costs) > settings.max_iter:
            raise _too_slow(settings, steepest, flattest)
        ahead = point
        if settings.momentum:
            ahead = point + streak / (streak + 3) * (point - previous)
        gradient_ahead = hessian @ ahead - xty
        with np.errstate(over="ignore", invalid="ignore"):
            if batches is None:
                moved = ahead - rate * gradient_ahead
            else:
                shift = _steps(gradient_ahead, rate, batches)
                moved = ahead + shift
            new_gradient = hessian @ moved - xty
            rise = (moved - point) @ (gradient + new_gradient) / 2  # exact, and free of cancellation
            cost = float(moved @ (new_gradient - xty) / 2 + cost_at_zero)
        # Both tests are negated so that a NaN, from overflow, counts as a failure.
        went_uphill = not rise <= 0
        blew_up = not cost <= 1e3 * costs[0]
        if went_uphill and settings.momentum and streak > 0:
            streak = 0
            costs.append(costs[-1])
        elif went_uphill and settings.rate is None:
            rate /= 2  # only the noise of mini-batches can do this
            costs.append(costs[-1])
        elif blew_up:
            raise _diverged(rate, len(costs), steepest)
        else:
            previous, point, gradient = point, moved, new_gradient
            streak += 1
            costs.append(max(cost, 0.0))
            rate = settings.rate or min(rate * 1.05, 1 / steepest)
    return point, costs


def _steps(gradient: Array, rate: float, batches: Iterator[Curvature]) -> Array:
    """Return the total change in the slopes over one iteration's mini-batch steps.

    To reduce variance, a mini-batch estimates only how the gradient has changed from the exact `gradient`.
    """
    shift = -rate * gradient
    for _ in range(STEPS_PER_ITERATION - 1):
        shift = shift - rate * (gradient + next(batches)(shift))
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
