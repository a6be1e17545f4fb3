"""The sums behind every metric, for each group. They merge, and pool across groups."""

from dataclasses import dataclass, replace

import numpy as np

from lrpipe.numeric import Array, ratio


def group_sums(values: Array, keys: Array | None, size: int) -> Array:
    return np.array([values.sum()], dtype=float) if keys is None else np.bincount(keys, values, size)


@dataclass(frozen=True)
class Errors:
    rows: Array
    weight: Array
    mean: Array  # of the target
    sst: Array
    sse: Array

    @staticmethod
    def of(actual: Array, errors: Array, weights: Array, keys: Array | None, size: int) -> "Errors":
        """Rows of weight zero do not count."""
        weight = group_sums(weights, keys, size)
        mean = ratio(group_sums(weights * actual, keys, size), weight, 0.0)
        deviations = actual - (mean if keys is None else mean[keys])
        # The second sum takes the mean's own rounding out, so that a constant target has no spread.
        drift = group_sums(weights * deviations, keys, size)
        sst = group_sums(weights * deviations**2, keys, size) - ratio(drift**2, weight, 0.0)
        sse = group_sums(weights * errors**2, keys, size)
        return Errors(group_sums(weights > 0, keys, size), weight, mean + ratio(drift, weight, 0.0), sst, sse)

    def __add__(self, other: "Errors") -> "Errors":
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = ratio(other.weight, weight, 0.0)
        sst = self.sst + other.sst + gap**2 * self.weight * share
        return Errors(self.rows + other.rows, weight, self.mean + gap * share, sst, self.sse + other.sse)

    def only(self, groups: Array) -> "Errors":
        return Errors(*(np.where(groups, values, 0.0) for values in vars(self).values()))

    def around(self, level: Array | float) -> Array:
        """The SSE of predicting one level for every row."""
        return self.sst + self.weight * (self.mean - level) ** 2

    def with_mean_for(self, groups: Array) -> "Errors":
        """As if these groups' rows were predicted by the mean of all the rows."""
        return replace(self, sse=np.where(groups, self.around(self.pooled().mean), self.sse))

    def pooled(self) -> "Errors":
        weight = self.weight.sum(keepdims=True)
        mean = ratio(self.weight @ self.mean, weight, 0.0)
        sst = self.around(mean).sum(keepdims=True)
        return Errors(self.rows.sum(keepdims=True), weight, mean, sst, self.sse.sum(keepdims=True))

    def metrics(self, rank: Array | int = 1) -> dict[str, Array]:
        mse = ratio(self.sse, self.weight)
        spread = self.sst > self.weight * (2 * np.finfo(float).eps * self.mean) ** 2
        unexplained = ratio(self.sse, np.where(spread, self.sst, 0.0))
        adjusted = unexplained * ratio(self.rows - 1, self.rows - rank)
        return {"mse": mse, "rmse": np.sqrt(mse), "r2": 1 - unexplained, "adj_r2": 1 - adjusted}
