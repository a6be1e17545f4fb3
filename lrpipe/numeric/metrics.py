"""The sums behind every metric, for each group. They merge, and pool across groups."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from lrpipe.numeric import Array, ratio


def group_sums(values: Array, keys: Array | None, size: int) -> Array:
    """Return the sum of the values in each of `size` groups. Without keys, all rows are one group."""
    if keys is None:
        return np.array([values.sum()], dtype=float)
    return np.bincount(keys, values, size)


@dataclass(frozen=True)
class Errors:
    """The weighted sums from which MSE and R² follow. Each field has one entry for each group."""

    rows: Array
    weight: Array
    mean: Array  # of the target
    sst: Array
    sse: Array

    @staticmethod
    def of(actual: Array, errors: Array, weights: Array, keys: Array | None, size: int) -> "Errors":
        """Return the sums over rows that `keys` places in `size` groups. Rows of weight zero do not count."""
        weight = group_sums(weights, keys, size)
        mean = ratio(group_sums(weights * actual, keys, size), weight, 0.0)
        deviations = actual - (mean if keys is None else mean[keys])
        # The second sum takes the mean's own rounding out, so that a constant target has an SST of zero.
        rounding = group_sums(weights * deviations, keys, size)
        sst = group_sums(weights * deviations**2, keys, size) - ratio(rounding**2, weight, 0.0)
        sse = group_sums(weights * errors**2, keys, size)
        rows = group_sums(weights > 0, keys, size)
        return Errors(rows, weight, mean + ratio(rounding, weight, 0.0), sst, sse)

    def __add__(self, other: "Errors") -> "Errors":
        """Return the sums over both sets of rows: SST = SST₁ + SST₂ + (mean₂ − mean₁)²·w₁w₂ / (w₁ + w₂)."""
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = ratio(other.weight, weight, 0.0)
        sst = self.sst + other.sst + gap**2 * self.weight * share
        return Errors(self.rows + other.rows, weight, self.mean + gap * share, sst, self.sse + other.sse)

    @staticmethod
    def joined(parts: Iterable["Errors"]) -> "Errors":
        """Return the sums of some groups after those of others."""
        return Errors(*map(np.concatenate, zip(*(vars(each).values() for each in parts), strict=True)))

    def only(self, groups: Array) -> "Errors":
        """Return the sums with zeros for every group outside the mask `groups`."""
        return Errors(*(np.where(groups, values, 0.0) for values in vars(self).values()))

    def sse_around(self, level: Array | float) -> Array:
        """Return each group's SSE of predicting `level` for every row: SST + weight·(mean − level)²."""
        return self.sst + self.weight * (self.mean - level) ** 2

    def with_mean_for(self, groups: Array) -> "Errors":
        """Return the sums as if the groups in the mask were predicted by the mean of all the rows."""
        return replace(self, sse=np.where(groups, self.sse_around(self.pooled().mean), self.sse))

    def pooled(self) -> "Errors":
        """Return the sums over all the groups' rows, as one group."""
        weight = self.weight.sum(keepdims=True)
        mean = ratio(self.weight @ self.mean, weight, 0.0)
        sst = self.sse_around(mean).sum(keepdims=True)
        return Errors(self.rows.sum(keepdims=True), weight, mean, sst, self.sse.sum(keepdims=True))

    def metrics(self, rank: Array | float = 1) -> dict[str, Array]:
        """Return each group's `mse`, `rmse`, `r2` and `adj_r2`. R² is NaN where the target is constant.

        R² = 1 − SSE/SST, and adjusted R² = 1 − (SSE/SST)·(rows − 1)/(rows − rank).
        """
        mse = ratio(self.sse, self.weight)
        target_varies = self.sst > self.weight * (2 * np.finfo(float).eps * self.mean) ** 2
        unexplained = ratio(self.sse, np.where(target_varies, self.sst, 0.0))
        adjusted = unexplained * ratio(self.rows - 1, self.rows - rank)
        return {"mse": mse, "rmse": np.sqrt(mse), "r2": 1 - unexplained, "adj_r2": 1 - adjusted}
