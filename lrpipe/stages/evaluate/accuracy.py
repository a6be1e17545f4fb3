"""The sums behind the held-out metrics, for the whole and for each slice."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from lrpipe import limits
from lrpipe.errors import DataError
from lrpipe.inputs.levels import Level, factorise, in_order, places
from lrpipe.numeric import Array, ratio
from lrpipe.numeric.loss import Loss, Pinball
from lrpipe.numeric.metrics import Errors, group_sums
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import column
from lrpipe.stream.stream import Stream
from lrpipe.wording import quoted


class Outcomes(NamedTuple):
    """How some rows were predicted. One that has no prediction has weight 0."""

    actual: Array
    errors: Array  # actual − prediction
    weights: Array
    misses: Array  # 1 outside its interval, 0 inside it, and NaN if it has none


@dataclass(frozen=True)
class Accuracy:
    """Each array's last axis runs over some sets of rows."""

    errors: Errors
    sums: Array  # 6 × sets, as `of` lists them

    @staticmethod
    def of(rows: Outcomes, keys: Array | None, size: int) -> "Accuracy":
        is_below = rows.errors <= 1e-9 * np.abs(rows.actual)  # a quantile of whole numbers often lies exactly on them
        weighted = (rows.weights * each for each in (np.abs(rows.errors), rows.errors, np.abs(rows.actual), is_below))
        sums = [group_sums(each, keys, size) for each in (*weighted, ~np.isnan(rows.misses), rows.misses == 1)]
        return Accuracy(Errors.of(rows.actual, rows.errors, rows.weights, keys, size), np.array(sums))

    def __add__(self, other: "Accuracy") -> "Accuracy":
        return Accuracy(self.errors + other.errors, self.sums + other.sums)

    def pooled(self) -> "Accuracy":
        return Accuracy(self.errors.pooled(), self.sums.sum(axis=1, keepdims=True))

    def placed(self, where: Array, size: int) -> "Accuracy":
        """Return the sets at these places among more of them, of which the others are empty."""
        table = np.zeros((5 + len(self.sums), size))
        table[:, where] = [*vars(self.errors).values(), *self.sums]
        return Accuracy(Errors(*table[:5]), table[5:])

    def metrics(self, loss: Loss, rank: Array | int = 1) -> dict[str, Array]:
        absolute, signed, sizes, below, with_interval, missed = self.sums
        found = {
            **self.errors.metrics(rank),
            "mae": ratio(absolute, self.errors.weight),
            "bias": ratio(0.0 - signed, self.errors.weight),
            "wape": ratio(absolute, sizes),
            "coverage": 1 - ratio(missed, with_interval),
        }
        if isinstance(loss, Pinball):
            found["pinball"] = ratio(absolute + (2 * loss.quantile - 1) * signed, 2 * self.errors.weight)
            found["below"] = ratio(below, self.errors.weight)
        return {f"test_{name}": value for name, value in found.items()}


@dataclass(frozen=True)
class Slices:
    """The accuracy for each value of one column."""

    name: str
    values: tuple[Level, ...]
    accuracy: Accuracy

    @staticmethod
    def of(name: str, cells: pl.Series, rows: Outcomes) -> "Slices":
        values, keys = factorise(cells)
        return Slices(name, tuple(values), Accuracy.of(rows, keys, len(values)))

    def __add__(self, other: "Slices") -> "Slices":
        if self.values == other.values:
            return Slices(self.name, self.values, self.accuracy + other.accuracy)
        values = tuple(dict.fromkeys(self.values + other.values))
        _check_size(self.name, len(values))
        return Slices(self.name, values, self._among(values) + other._among(values))

    def _among(self, values: tuple[Level, ...]) -> Accuracy:
        return self.accuracy.placed(places(self.values, values), len(values))

    def table(self, loss: Loss) -> pl.DataFrame:
        values = in_order(self.values)
        accuracy = self._among(values)
        metrics = {name: each for name, each in accuracy.metrics(loss).items() if name != "test_adj_r2"}
        return pl.DataFrame(
            [
                pl.Series("column", [self.name] * len(values), pl.String),
                pl.Series("value", values, pl.String),
                pl.Series("rows", accuracy.errors.rows.astype(np.int64)),
                *(pl.Series(name, each, nan_to_null=True) for name, each in metrics.items()),
            ]
        )


def _check_size(name: str, values: int) -> None:
    if values > limits.SLICES:
        raise DataError(
            f"evaluate.slices: column {quoted(name)} has more than {limits.SLICES:,} values, the limit.",
            "Derive a coarser column, such as cast(time as date), and slice by that.",
        )


def check_slices(names: Sequence[str], held_out: Stream) -> None:
    """Refuse a column that has too many values, before any work goes into a model."""
    seen: dict[str, set[Any]] = {name: set() for name in names}
    for batch in held_out.map(partial(_distinct, names), "Counting slices"):
        for name, values in zip(names, batch, strict=True):
            seen[name].update(values)
            _check_size(name, len(seen[name]))


def _distinct(names: Sequence[str], batch: Batch) -> list[pl.Series]:
    return [column(batch.frame, name).unique().head(limits.SLICES + 1) for name in names]


def slices_table(slices: Mapping[str, Slices], loss: Loss) -> pl.DataFrame | None:
    return pl.concat(each.table(loss) for each in slices.values()) if slices else None
