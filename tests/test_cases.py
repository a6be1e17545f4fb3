"""Small inputs on which other tools go wrong, with answers worked out by hand."""

import math

import polars as pl
import pytest
from pytest import approx

from lrpipe import DataError
from tests.support import estimates, write

LABELLED = {"method": "column", "column": "part"}


def frame(**columns):
    return pl.DataFrame(columns, strict=False)


@pytest.mark.parametrize("solver", ["exact", "gd"])
@pytest.mark.parametrize(
    ("y", "line", "r2", "mse", "adjusted"),
    [([3, 4, 2, 4, 5], [2.4, 0.4], 1.6 / 5.2, 0.72, 1 / 13), ([2, 4, 5, 4, 5], [2.2, 0.6], 0.6, 0.48, 7 / 15)],
)
def test_textbook(fit, solver, y, line, r2, mse, adjusted):
    result = fit(frame(x=[1, 2, 3, 4, 5], y=y), fit={"solver": solver})
    assert list(estimates(result).values()) == approx(line)
    assert [result.metrics[f"train_{name}"] for name in ("r2", "mse", "adj_r2")] == approx([r2, mse, adjusted])


def test_columns_of_unlike_scale(fit):
    result = fit(frame(a=[k * 1e7 for k in range(1, 7)], f=[0, 1, 1, 0, 0, 1], y=[4, 15, 16, 7, 8, 19]))
    assert estimates(result) == approx({"(Intercept)": 3, "a": 1e-7, "f": 10}, rel=1e-12)
    assert result.metrics["train_r2"] == approx(1)


def test_beyond_float32(fit):
    assert estimates(fit(frame(x=range(16777216, 16777220), y=range(4))))["x"] == approx(1, rel=1e-14)


def test_timestamps(fit):
    result = fit(frame(x=[1.8e15 + k * 8.64e10 for k in range(4)], y=[10, 12, 14, 16]))
    assert result.metrics["train_r2"] == approx(1, rel=1e-14)


@pytest.mark.parametrize("solver", ["exact", "gd"])
def test_dependent_column_is_named_and_left_out(fit, solver):
    c = [0, 10, 20, 30, 40]
    result = fit(frame(c=c, f=[1.8 * each + 32 for each in c], y=[1, 3, 2, 5, 4]), fit={"solver": solver})
    assert estimates(result) == {"(Intercept)": approx(1.4), "c": approx(0.08), "f": None}
    assert result.metrics["train_r2"] == approx(0.64)
    assert '"f"' in result.findings[0].text


def test_descent_on_raw_units(fit):
    result = fit(frame(x=[800, 1200, 1600, 2000], y=[130, 170, 210, 250]), fit={"solver": "gd"})
    assert estimates(result) == approx({"(Intercept)": 50, "x": 0.1})


@pytest.mark.parametrize("solver", ["exact", "gd"])
def test_huber_on_an_offset_column(fit, solver):
    data = frame(x=[1.8e12 + k * 1000 for k in range(6)], y=[1, 3, 5, 7, 9, 11])
    assert estimates(fit(data, fit={"model": "huber", "solver": solver}))["x"] == approx(0.002)


@pytest.mark.parametrize("settings", [{}, {"solver": "gd"}, {"model": "huber"}, {"model": "lasso", "alpha": 1}])
def test_constant_target(fit, settings):
    result = fit(frame(x=[1, 2, 3], y=[0.1] * 3), fit=settings)
    assert estimates(result) == approx({"(Intercept)": 0.1, "x": 0})
    assert result.metrics["train_r2"] is None


def test_no_residual_freedom(fit):
    result = fit(frame(x=[2, 5], y=[4, 10]))
    assert estimates(result)["x"] == approx(2)
    assert result.coefficients["std_error"].to_list() == [None, None]
    assert result.metrics["train_adj_r2"] is None


def test_no_intercept(fit):
    result = fit(frame(x=[1, 2, 3], y=[10, 11, 12]), fit={"intercept": False})
    assert estimates(result) == approx({"x": 34 / 7})
    assert result.metrics["train_r2"] == approx(-16.357, abs=1e-3)


def test_intercept_is_not_penalised(fit):
    result = fit(frame(x=[-1, 0, 1], y=[98, 100, 102]), fit={"model": "ridge", "alpha": 1})
    assert estimates(result) == approx({"(Intercept)": 100, "x": 1})


def test_weighted_r2(fit):
    result = fit(frame(x=range(4), y=[50, 52, 51, 53], w=[1, 1, 9, 9]), fit={"weights": "w"})
    assert result.metrics["train_r2"] == approx(0.695443, abs=1e-6)


def test_dropped_rows_and_clusters(fit):
    result = fit(
        frame(x=[1, 2, None, 4, 5, 6, 7], y=[2, 1, 9, 5, 4, 8, 6], g=[1, 1, 1, 2, 2, 3, 3]),
        validate={"on_failure": "drop", "max_dropped": 1 / 7},
        evaluate={"std_errors": {"cluster": "g"}},
    )
    assert result.metrics["rows_train"] == 6
    assert (estimates(result)["x"], estimates(result, "std_error")["x"]) == approx((0.956522, 0.067485), abs=1e-6)


def test_imputation_does_not_leak(fit):
    data = frame(x=[2, 4, None, 90], y=[20, 40, 30, 0], part=["train"] * 3 + ["test"])
    model = fit(data, features={"x": {"missing": "mean"}}, split=LABELLED).model
    assert model.predict(frame(x=[None, 3.0]))["prediction"].to_list() == approx([30, 30])


def test_metrics_under_a_transform(fit):
    data = frame(x=range(4), y=[10, 100, 1000, 9000], part=["train"] * 3 + ["test"])
    result = fit(data, target={"column": "y", "transform": "log"}, split=LABELLED)
    assert (result.predictions["prediction"][0], result.metrics["test_mae"]) == approx((10000, 1000))


def test_one_row_batch_and_unseen_level(fit):
    model = fit(frame(g=["a", "b", "c"], y=[1, 4, 9])).model
    assert model.predict(frame(g=["c"])).select("prediction", "note").row(0) == (approx(9), None)
    assert model.predict(frame(g=["d"])).select("prediction", "note").row(0) == (
        approx(14 / 3),
        "g=d is an unseen level",
    )


def test_lossy_coercion_is_refused(fit):
    with pytest.raises(DataError, match=r'row 2, column "x": "2\.5" is not a whole number'):
        fit(frame(x=[1, 2.5, 3], y=[1, 2, 3]), validate={"columns": {"x": {"dtype": "int"}}})


def test_infinity_is_refused(fit):
    with pytest.raises(DataError, match='"inf" is not finite'):
        fit(frame(x=[1, math.inf, 3], y=[1, 2, 3]), validate={"columns": {"x": {"greater_than": 0}}})


def test_words_that_look_null(fit):
    path = write("d.csv", "g,x,y\nNone,1,1\nNA,NA,2\nNone,3,4\nNA,5,9\nNone,3,1\n")
    result = fit(path, features={"g": {}, "x": {"missing": "mean"}})
    assert result.model.layout.levels == {"g": ("NA", "None")}
    assert result.model.ranges["x"].mean == approx(3)
