"""The one table of metrics, for gates, comparisons and reports."""

from collections.abc import Container
from typing import Literal, NamedTuple


class Metric(NamedTuple):
    label: str
    better: Literal["lower", "higher"] | None = None  # None where runs are not ranked by it


# The measures of a fit, and the rows that they are taken on, each in the order in which a report shows them.
MEASURES = {
    "pinball": Metric("pinball loss", "lower"),
    "mase": Metric("MASE", "lower"),
    "r2": Metric("R²", "higher"),
    "adj_r2": Metric("adjusted R²", "higher"),
    "rmse": Metric("RMSE", "lower"),
    "mse": Metric("MSE", "lower"),
    "mae": Metric("MAE", "lower"),
}
SIDES = {"train": "training", "cv": "cross-validated", "test": "held out", "baseline": "mean only"}
CROSS_VALIDATED = ("mse", "rmse", "r2")


def criterion(scores: Container[str]) -> str:
    """Return the one of a search's scores that decides it."""
    return "cv_pinball" if "cv_pinball" in scores else "cv_mse"


def _measured(side: str, *names: str, is_ranked: bool = True) -> dict[str, Metric]:
    found = {}
    for name in names:
        label, better = MEASURES[name]
        found[f"{side}_{name}"] = Metric(f"{label}, {SIDES[side]}", better if is_ranked else None)
    return found


METRICS = {
    "rows_read": Metric("read"),
    "rows_filtered": Metric("filtered out"),
    "rows_dropped": Metric("dropped"),
    "rows_train": Metric("training"),
    "rows_test": Metric("held out"),
    "rows_unseen": Metric("with a level not seen in training"),
    "rows_unscored": Metric("in a group with no model"),
    **_measured("train", "mse", "rmse", "r2", "adj_r2"),
    **_measured("test", "mse", "rmse", "r2", "adj_r2", "mae"),
    **{name: each for side in ("train", "cv", "test") for name, each in _measured(side, "pinball").items()},
    "test_below": Metric("share of held-out rows at or below their prediction"),
    **_measured("test", "mase"),
    **{
        f"baseline_{name}": Metric(f"{label} of seasonal naive")
        for name, label in (("mase", "MASE"), ("wape", "WAPE"), ("bias", "bias"))
    },
    "series": Metric("series that are forecast"),
    "series_ended": Metric("series that have ended"),
    "backtests": Metric("origins"),
    "within_r2": Metric("R² within the absorbed categories, training"),
    "test_bias": Metric("mean of prediction − actual, held out"),
    "test_wape": Metric("absolute error as a share of the actuals, held out", "lower"),
    "drift_max": Metric("largest drift of a feature, in training SDs"),
    "test_coverage": Metric("share of held-out rows inside their intervals"),
    "test_coverage_min": Metric("the same share in the worst fifth of them, by prediction"),
    **_measured("baseline", "mse", "rmse", "mae", "r2", "pinball", is_ranked=False),
    **_measured("cv", *CROSS_VALIDATED),
    **{
        f"cv_{name}_std": Metric(f"SD of {MEASURES[name].label} over the folds")
        for name in (*CROSS_VALIDATED, "pinball")
    },
    "rank": Metric("independent terms, or effective degrees of freedom"),
    "f_statistic": Metric("F"),
    "f_p_value": Metric("p of F"),
    "aic": Metric("AIC"),
    "bic": Metric("BIC"),
    "alpha": Metric("penalty"),
    "iterations": Metric("iterations"),
    "groups": Metric("groups"),
    "groups_unfitted": Metric("groups with no model"),
}

# Those that a saved model has on new rows.
ASSESSED = frozenset(
    name
    for name in METRICS
    if name.startswith(("test_", "baseline_", "drift_", "rows_")) and name not in ("rows_train", "rows_dropped")
)
