"""Nothing that the first rows suggest stands against the rest. Each table is read in both orders."""

import json
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from pytest import approx

import lrpipe
from lrpipe import DataError
from tests.support import estimates, write

CATEGORICAL = {"c": {"type": "categorical"}}


@pytest.fixture(params=[1, -1], ids=["late", "early"])
def csv(request):
    """Call it with a header and lines. The many lines at their start are more than is looked at first."""
    return lambda header, lines: write("d.csv", "\n".join([header, *lines[:: request.param]]))


@pytest.mark.parametrize(
    ("usual", "late"), [("7", "007"), ("1.1", "1.10"), ("7", "A1"), ("7", "7.0"), ("2020-01-01", "2020/01/01")]
)
@pytest.mark.parametrize("load", [{}, {"where": "c is not null"}])
def test_labels_keep_their_spelling(fit, csv, usual, late, load):
    if load and late in ("7.0", "2020/01/01"):
        load = {}  # to a formula they are the same value
    path = csv("c,y", [f"{usual},1.000000001"] * 150_000 + [f"{late},5"] * 20)
    result = fit(
        path, load=load, features={"c": {"type": "categorical", "reference": usual}}, validate={"on_failure": "drop"}
    )
    assert estimates(result) == approx({"(Intercept)": 1, f"c={late}": 4})


def test_keys_keep_their_spelling(fit, csv, small_batches):
    small_batches()
    result = fit(csv("c,y", ["7,1"] * 500 + ["007,5"] * 20), fit={"by": "c"})
    assert dict(result.coefficients.select("c", "estimate").iter_rows()) == approx({"7": 1, "007": 5})


def test_labels_that_files_store_in_different_types_are_one_column(fit):
    for name, labels in (("a", [7, 8]), ("b", [7.0, 8.5]), ("c", ["7", "A1"])):
        pl.DataFrame({"c": labels, "y": [1, 5]}).write_parquet(write(f"t/{name}.parquet", ""))
    assert fit("t", features=CATEGORICAL).model.layout.levels["c"] == ("7", "8", "8.5", "A1")


def test_a_column_is_of_the_kind_of_most_of_all_its_cells(fit, csv, small_batches):
    small_batches()
    drop = {"on_failure": "drop", "max_dropped": 1}
    words = fit(csv("x,y", ["3,1"] * 300 + ["a,5", "b,7"] * 300), validate=drop)
    assert estimates(words) == approx({"(Intercept)": 1, "x=a": 4, "x=b": 6})
    numbers = fit(csv("x,y", ["soon,1"] * 300 + ["1,5", "2,7"] * 300), validate=drop)
    assert (numbers.metrics["rows_dropped"], estimates(numbers)["x"]) == (300, approx(2))
    target = fit(csv("x,y", ["1,soon"] * 300 + ["1,5", "2,7"] * 300), validate=drop)
    assert estimates(target)["x"] == approx(2)
    truths = fit(csv("x,y", ["true,1", "false,2"] * 300 + ["maybe,5"] * 5))
    assert estimates(truths)["x=maybe"] == approx(3)


def test_words_that_come_again_in_every_file_do_not_hide_the_numbers_that_join_them(fit):
    for day in range(12):
        numbers = "1,5\n2,7\n" * 20 if day >= 8 else ""
        write(f"t/{day:02}.csv", "x,y\nsoon,1\nlater,1\n" + numbers)
    result = fit("t", validate={"on_failure": "drop", "max_dropped": 1})
    assert (result.metrics["rows_dropped"], estimates(result)["x"]) == (24, approx(2))


def test_a_late_zero_in_front_of_a_code_is_noticed(fit, csv, small_batches):
    small_batches()
    with pytest.raises(DataError, match=r"features\.zip\.type"):
        fit(csv("zip,y", ["10001,1", "10002,2"] * 300 + ["02139,5"]))


def test_a_point_is_judged_by_every_row(fit, csv, small_batches):
    small_batches()
    with pytest.raises(DataError, match="could mark decimals or thousands"):
        fit(csv("x,y", ["950,1", "980,2"] * 300 + ["1.000,3"]))
    assert estimates(fit(csv("x;y", ["1.250;5", "2.000;8"] * 300 + ["0.5;2"])))["x"] == approx(4)


def test_a_spelling_that_needs_a_setting_is_noticed_behind_any_number_of_bad_cells(fit, csv):
    path = csv("x,y", [f"bad{at},1" for at in range(300)] + ['"1,200",3'] + ["5,1", "6,2"] * 400)
    with pytest.raises(DataError, match=r"load\.thousands"):
        fit(path, validate={"on_failure": "drop", "max_dropped": 1})


@pytest.mark.parametrize("step", [1, -1])
def test_groups_that_lie_far_apart_each_keep_their_powers(fit, step):
    random = np.random.default_rng(0)
    z = random.uniform(-3, 3, 3000)
    is_far = np.arange(3000) < 1500
    y = z**3 - 2 * z + random.normal(size=3000) / 3
    rows = pl.DataFrame({"g": is_far, "x": z + np.where(is_far, 1e5, 10), "y": y})
    result = fit(rows[::step], features={"x": {"degree": 3}}, fit={"by": "g"})
    cubes = result.coefficients.filter(term="x^3")["estimate"].to_list()
    assert cubes == approx([np.polyfit(z[side], y[side], 3)[0] for side in (~is_far, is_far)], rel=1e-8)


@pytest.mark.parametrize("step", [1, -1])
def test_a_timestamp_that_starts_empty_keeps_its_powers(fit, small_batches, step):
    small_batches()
    z = np.linspace(-1, 1, 2000)
    rows = pl.DataFrame({"t": [None] * 1000 + list(1.7e9 + 1e5 * z), "y": np.r_[np.zeros(1000), z**5 - z**2]})
    result = fit(rows[::step], features={"t": {"degree": 5, "missing": "mean"}})
    assert (result.metrics["rank"], estimates(result)["t^5"]) == (6, approx(1e-25, rel=1e-8, abs=0))


@pytest.mark.parametrize("features", [{"x": {}, "z": {"missing": 0}}, None])
def test_a_key_of_json_lines_may_first_appear_late(fit, features):
    lines = [{"x": at % 7, "y": 2 * (at % 7)} for at in range(80_000)] + [
        {"x": 1, "z": at, "y": 2 + 5 * at} for at in range(9)
    ]
    path = write("d.jsonl", "\n".join(map(json.dumps, lines)))
    if features:
        assert estimates(fit(path, features=features)) == approx({"(Intercept)": 0, "x": 2, "z": 5}, abs=1e-9)
    else:
        with pytest.raises(DataError, match=r"features\.z\.missing"):
            fit(path)


def test_a_lasso_shares_a_slope_evenly_among_identical_terms(fit):
    x = np.random.default_rng(0).normal(size=200)
    rows = pl.DataFrame({"x": x, "copy": 7 - 3 * x, "y": 2 * x})
    slope = 2 - 0.1 / x.std()  # of the lasso on x alone
    for order in (rows, rows.sort("x")):
        found = estimates(fit(order, fit={"model": "lasso", "alpha": 0.1}))
        assert (found["x"], found["copy"]) == approx((slope / 2, -slope / 6), rel=1e-10)


def test_a_late_json_number_among_decimal_commas_is_a_number(fit, small_batches):
    small_batches()
    path = write("d.jsonl", '{"x": "1,5", "y": 3}\n' * 300 + '{"x": 2.125, "y": 4.25}\n')
    assert estimates(fit(path, load={"decimal": ",", "thousands": "."}))["x"] == approx(2)


@pytest.mark.parametrize(("known", "new"), [("1.1", "1.10"), ("7", "007"), ("7", "7.0")])
def test_text_that_is_spelt_otherwise_is_an_unseen_level(fit, known, new):
    model = fit(
        write("d.csv", f"c,y\n{known},1\n2,5\n"), features={"c": {"type": "categorical", "unseen": "error"}}
    ).model
    lrpipe.predict(model, str(write("new.csv", f"c\n{known}\n{new}\n")), "out.csv", max_unscored=1)
    for scored in (pl.read_csv("out.csv"), model.predict({"c": [known, new]})):
        assert scored.select("prediction", "note").rows() == [(approx(1), None), (None, f"c={new} is an unseen level")]


def test_a_stored_time_or_null_finds_the_level_that_text_spelt(fit):
    rows = "c,y\n2020-01-01T00:00:00,1\nNA,5\n2020-01-02T06:00:00,9\n"
    model = fit(write("d.csv", rows), features=CATEGORICAL).model
    new = {"c": [datetime(2020, 1, 1), None, datetime(2020, 1, 2, 6)]}
    assert model.predict(new)["prediction"].to_list() == approx([1, 5, 9])


def test_an_id_that_pandas_wrote_as_a_float_is_still_a_repeat(fit):
    with pytest.raises(DataError, match=r'line 4, column "id": "7\.0" repeats'):
        fit(write("d.csv", "id,y\n7,1\n007,2\n7.0,4\n"), validate={"columns": {"id": {"unique": True}}})


def test_a_key_is_known_as_a_stored_number_and_as_pandas_writes_it(fit):
    model = fit(write("d.csv", "c,y\n" + "7,1\n8,5\n" * 2), fit={"by": "c"}).model
    for keys in ([7, 8], [7.0, 8.0], ["7.0", "8.0"]):
        assert model.predict({"c": keys})["prediction"].to_list() == approx([1, 5])
