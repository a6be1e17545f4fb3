"""Frames and dicts that are handed over in Python."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx

from lrpipe import ConfigError, DataError
from tests.support import estimates, sample


def test_a_lazy_frame_runs_once_so_that_no_held_out_row_trains(fit):
    noise = pl.DataFrame(np.random.default_rng(0).normal(size=(300, 101)), [*(f"x{at}" for at in range(100)), "y"])
    orders = []

    def shuffled(frame):
        orders.append(frame.sample(fraction=1, shuffle=True, seed=len(orders)))
        return orders[-1]

    found = fit(noise.lazy().map_batches(shuffled), split={})
    assert len(orders) == 1
    assert found.metrics == approx(fit(orders[0], split={}).metrics)
    assert found.metrics["test_r2"] < 0


@pytest.mark.parametrize(
    "convert",
    [
        pl.DataFrame.to_pandas,
        lambda rows: rows.to_pandas().astype({"g": "category"}).set_axis(np.arange(400)[::-1]),
        lambda rows: rows.to_pandas().convert_dtypes().set_index("g"),
        lambda rows: rows.to_dict(as_series=False),
        lambda rows: {name: rows[name].to_numpy() for name in rows.columns},
    ],
)
def test_pandas_frames_and_dicts_fit_and_score_as_polars_frames_do(fit, convert):
    rows = sample().with_columns(b=pl.when(pl.int_range(400) % 9 > 0).then("b"))
    features = {"a": {}, "b": {"missing": "mean"}, "g": {}}
    found, expected = fit(convert(rows), features=features), fit(rows, features=features)
    assert estimates(found) == approx(estimates(expected))
    assert_frame_equal(found.model.predict(convert(rows))[:, -4:], expected.model.predict(rows)[:, -4:])


def test_a_pandas_category_of_ranges_is_a_category(fit):
    rows = pd.DataFrame({"band": pd.cut([1, 2, 7, 8], [0, 5, 10]), "y": [1, 1, 5, 5]})
    assert estimates(fit(rows))["band=(5, 10]"] == approx(4)


def test_one_row_may_be_a_dict_of_values(fit):
    model = fit({"x": [1, 2, 3], "g": ["a", "b", "a"], "y": [2, 9, 6]}).model
    assert model.predict({"x": 5, "g": "b"})["prediction"].to_list() == approx([15])


def test_a_column_of_mixed_types_loses_nothing(fit):
    rows = pd.DataFrame({0: [1, Decimal("2.5"), "3", None], "y": [2, 5, 6, 13 / 3]})
    assert estimates(fit(rows, features={"0": {"type": "numeric", "missing": "mean"}}))["0"] == approx(2)
    with pytest.raises(DataError, match='row 3, column "y": "six" is not a number'):
        fit({"x": [1, 2, 3, 4], "y": [2, 4, "six", 8]})


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        (pd.DataFrame([[1, 2, 3]], columns=["x", "y", "y"]), DataError, 'duplicate column, "y"'),
        ({"x": [1, 2], "y": [1]}, DataError, "'y' has 1 values, and 'x' has 2"),
        (pd.DataFrame({"x": [5, 7], "y": [1, 2]}).to_dict(), DataError, "its columns are dicts"),
        ({"x": pd.Series([5, 7]), "y": pd.Series([1, 2])[::-1]}, DataError, "unlike indexes"),
        (np.zeros((3, 2)), ConfigError, "a dict of columns"),
        (pl.LazyFrame({"y": [1]}).select("nope"), DataError, "nope"),
    ],
)
def test_what_is_not_a_table_is_refused(fit, data, error, message):
    with pytest.raises(error, match=message):
        fit(data)
