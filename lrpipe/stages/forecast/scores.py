"""A backtest's metrics: in all, for each step and for each series."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from lrpipe.numeric import Array, ratio
from lrpipe.numeric.loss import Squared
from lrpipe.numeric.metrics import group_sums
from lrpipe.stages.evaluate.accuracy import Accuracy, Outcomes
from lrpipe.stages.forecast.backtest import Backtest
from lrpipe.stream.columns import free_name

_OF_BASELINE = ("mse", "rmse", "r2", "mae", "wape", "bias", "mase")
_IN_TABLES = (
    "test_mase",
    "baseline_mase",
    "test_wape",
    "test_bias",
    "test_coverage",
    "test_rmse",
    "test_mse",
    "test_r2",
)


@dataclass(frozen=True)
class Scores:
    backtest: Backtest

    @cached_property
    def _is_judged(self) -> Array:
        return np.asarray(~np.isnan(self.backtest.actual))

    def _metrics(self, predictions: Array, keys: Array | None, size: int) -> dict[str, Array]:
        found, judged = self.backtest, self._is_judged
        keys = None if keys is None else np.broadcast_to(keys, judged.shape)[judged]
        actual, lower, upper = (each[judged] for each in (found.actual, found.forecasts.lower, found.forecasts.upper))
        misses = np.where(np.isnan(lower), np.nan, (actual < lower) | (actual > upper))
        accuracy = Accuracy.of(Outcomes(actual, actual - predictions[judged], np.ones(len(actual)), misses), keys, size)
        scaled = found.scaled(predictions)[judged]
        mase = ratio(group_sums(np.nan_to_num(scaled), keys, size), group_sums(~np.isnan(scaled), keys, size))
        return {"rows": accuracy.errors.rows, "test_mase": mase} | accuracy.metrics(Squared())

    def metrics(self, keys: Array | None = None, size: int = 1) -> dict[str, Array]:
        """Return the model's metrics and seasonal naive's, for each of `size` groups.

        `keys` gives each forecast's group, and is broadcast to steps × origins. Without it there is one group.
        """
        own = self._metrics(self.backtest.forecasts.prediction, keys, size)
        naive = self._metrics(self.backtest.naive, keys, size)
        del own["test_adj_r2"]
        return own | {f"baseline_{name}": naive[f"test_{name}"] for name in _OF_BASELINE}

    def table(self, labels: list[pl.Series], keys: Array, size: int) -> pl.DataFrame:
        """Return a row of metrics for each group, after the columns that name it."""
        found = self.metrics(keys, size)
        labels = [each.alias(free_name(each.name, {"rows", *_IN_TABLES}, "input_")) for each in labels]
        columns = [pl.Series(name, found[name], nan_to_null=True) for name in _IN_TABLES]
        return pl.DataFrame([*labels, pl.Series("rows", found["rows"].astype(np.int64)), *columns])
