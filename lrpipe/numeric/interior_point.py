"""Quantile regression on rows that are in memory, by Mehrotra's primal-dual method, as Portnoy and Koenker use it."""

import numpy as np

from lrpipe.errors import FitError
from lrpipe.numeric import Array
from lrpipe.numeric.rows import Rows

_MOST_STEPS = 2000
_GAP = 1e-12  # of the loss at the start


def minimise_pinball(
    rows: Rows, terms: Array, errors: Array, weights: Array, quantile: float, pull: Array, ridge: float
) -> Array:
    """Return the b that minimises Σ weight·ρ(error − z'b) − pull'b + ridge·‖b‖²/2, where Z = rows·terms.

    At the optimum, each row's error is `above` − `below`, and its dual lies between weight·(quantile − 1) and
    weight·quantile. `above` is 0 unless the dual has no `headroom`, and `below` is 0 unless it has no `footroom`.
    """
    size = float(weights @ np.abs(errors) / weights.sum())
    point = np.zeros(terms.shape[1])
    if not size:
        return point
    parts = np.array([np.maximum(errors, 0), np.maximum(-errors, 0)]) + size  # above, below
    rooms = np.outer([0.5, 0.5], weights)  # headroom, footroom
    for _ in range(_MOST_STEPS):
        gap = float((parts * rooms).sum())
        if gap <= _GAP * size * weights.sum():
            return point
        system = _Newton(rows, terms, parts, rooms, ridge)
        misfit = errors - rows.times((terms @ point)[None])
        imbalance = ridge * point - pull - rows.sums(quantile * weights - rooms[0])[0] @ terms
        _, of_parts, of_rooms = system.step(misfit, imbalance, np.zeros_like(parts))
        reached = (parts + _length(parts, of_parts) * of_parts) * (rooms + _length(rooms, of_rooms) * of_rooms)
        aim = (reached.sum() / gap) ** 3 * gap * weights / (2 * weights.sum())
        of_point, of_parts, of_rooms = system.step(misfit, imbalance, aim - of_parts * of_rooms)
        length = _length(parts, of_parts)
        point, parts = point + length * of_point, parts + length * of_parts
        rooms = rooms + _length(rooms, of_rooms) * of_rooms
    raise FitError(
        f"the quantile fit did not converge in {_MOST_STEPS:,} steps.",
        "Use fewer terms, or a less extreme fit.quantile.",
    )


class _Newton:
    """The optimum's conditions, made linear at one point."""

    def __init__(self, rows: Rows, terms: Array, parts: Array, rooms: Array, ridge: float) -> None:
        self._rows, self._terms, self._parts, self._rooms = rows, terms, parts, rooms
        self._ratios = parts / rooms
        self._weights = 1 / self._ratios.sum(axis=0)
        self._matrix = terms.T @ rows.gram(self._weights)[0] @ terms
        self._matrix[np.diag_indices(terms.shape[1])] += ridge + 1e-15 * self._matrix.diagonal()

    def step(self, misfit: Array, imbalance: Array, products: Array) -> tuple[Array, Array, Array]:
        """Return the changes in the point, the parts and the rooms that would give parts × rooms these products."""
        aimed = products / self._rooms
        target = misfit - aimed[0] + aimed[1]
        of_point = np.linalg.solve(self._matrix, self._rows.sums(self._weights * target)[0] @ self._terms - imbalance)
        of_dual = self._weights * (target - self._rows.times((self._terms @ of_point)[None]))
        of_rooms = np.array([-of_dual, of_dual])
        return of_point, aimed - self._parts - self._ratios * of_rooms, of_rooms


def _length(values: Array, changes: Array) -> float:
    """Return the share of a step to take so that values stay positive. A short one stops well before their edge."""
    to_edge = 1 / max(-float((changes / values).min()), 1e-9)
    return min(to_edge * min(max(to_edge, 0.9), 0.9995), 1.0)
