"""Groups and designs that are too many to hold are fitted a part at a time, and give the same answers."""

import pickle

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from polars.testing import assert_frame_equal
from pytest import approx

import lrpipe
from tests.support import finding, sample


def stores(rows=4000):
    """Forty stores in two regions. The first few have one row each, and a level that occurs only in the last."""
    random = np.random.default_rng(1)
    store = np.append(np.arange(6), random.integers(6, 40, rows - 6))
    found = sample(rows).with_columns(store=store, region=pl.Series(["n", "s"]).gather(store % 2))
    return found.with_columns(
        y=pl.col("y") + pl.col("store") * pl.col("b") / 9,
        g=pl.when(pl.col("store") == 39, pl.col("b") > 1).then(pl.lit("z")).otherwise("g"),
        w=random.uniform(0.5, 2, rows),
    )


@pytest.fixture(params=["summarised in the scan", "deferred"])
def in_parts(request, monkeypatch):
    """Call it to have about three groups solved at a time."""

    def shrink():
        monkeypatch.setattr("lrpipe.memory.PART_CELLS", 600)
        if request.param == "deferred":
            monkeypatch.setattr("lrpipe.memory.SCAN_SUMMARY_CELLS", 10)

    return shrink


def test_each_groups_fit_is_statsmodels(fit, in_parts):
    rows = stores()
    in_parts()
    table = fit(rows, features=["a", "b"], fit={"by": "store"}, evaluate={"std_errors": "hc3"}).coefficients
    assert table["store"].unique(maintain_order=True).to_list() == [str(each) for each in range(6, 40)]
    for (store,), own in rows.filter(pl.col("store") >= 6).group_by("store"):
        expected = sm.OLS(own["y"].to_numpy(), sm.add_constant(own["a", "b"].to_numpy())).fit(cov_type="HC3")
        found = table.filter(store=str(store))
        assert found["estimate"].to_list() == approx(expected.params, rel=1e-9)
        assert found["std_error"].to_list() == approx(expected.bse, rel=1e-9)


BY = {"by": ["region", "store"]}
CASES = {
    "plain": {"fit": BY},
    "weights and a log": {"fit": BY | {"weights": "w"}, "target": {"column": "y", "transform": "log"}},
    "a lasso's path": {"fit": BY | {"model": "lasso"}},
    "calibrated, and refitted": {"fit": BY | {"refit": True}, "evaluate": {"intervals": "calibrated"}},
    "curves": {"fit": BY, "features": {"a": {"smooth": 5}, "b": {"clip": 0.01}, "g": {"shrink": True}}},
    "a sign": {"fit": BY, "features": {"a": {}, "b": {"sign": "negative"}}},
    "a search in groups": {"fit": BY, "search": {"features.a.degree": [1, 2]}},
    "a search of designs": {"search": {"features.a.degree": [1, 2], "features.b.degree": [2, 1]}},
}


@pytest.mark.parametrize("case", CASES)
def test_parts_change_nothing(fit, in_parts, case):
    rows, settings = stores(), {"features": {"a": {}, "b": {}, "g": {}}, "split": {"test": 0.2}} | CASES[case]
    whole = fit(rows, **settings)
    in_parts()
    parts = fit(rows, **settings)
    assert parts.metrics == approx(whole.metrics, rel=1e-6, abs=1e-9)
    assert [each.name for each in parts.findings] == [each.name for each in whole.findings]
    for name in ("coefficients", "feature_tests", "covariance", "groups", "importance", "candidates"):
        if (expected := getattr(whole, name)) is not None:
            assert_frame_equal(getattr(parts, name), expected, rel_tol=1e-5)
    assert_frame_equal(lrpipe.load_model(parts.folder).predict(rows), whole.model.predict(rows), rel_tol=1e-6)
    assert pl.read_csv(parts.folder / "coefficients.csv").height == whole.coefficients.height


def test_a_wild_row_is_named_in_whichever_part_it_is(fit, in_parts):
    rows = stores()
    in_parts()
    result = fit(rows.with_columns(rows["y"].scatter(2345, 1e5)), features=["a", "b"], fit={"by": "store"})
    assert "row 2,346" in finding(result, "outliers")


def test_groups_that_are_all_too_small_are_refused(fit, in_parts):
    in_parts()
    with pytest.raises(lrpipe.FitError, match="the largest has 2 training rows"):
        fit(sample(60).with_columns(store=np.arange(60) // 2), features=["a", "b"], fit={"by": "store"})


def test_a_result_whose_tables_wait_on_disk_outlives_its_run_and_can_be_pickled(fit, in_parts, monkeypatch):
    monkeypatch.setattr("lrpipe.stream.spill.SpillFile.__init__.__defaults__", (0,))
    in_parts()
    result = fit(stores(), features=["a", "b"], fit={"by": "store"})
    assert pickle.loads(pickle.dumps(result)).coefficients.height == 34 * 3


def test_a_category_of_hundreds_of_levels_has_the_errors_and_intervals_of_statsmodels(fit):
    random = np.random.default_rng(0)
    rows = sample(6000).with_columns(g=random.integers(0, 650, 6000).astype(str))
    result = fit(rows, features={"a": {}, "b": {}, "g": {"type": "categorical"}}, evaluate={"intervals": "classical"})
    levels = np.unique(rows["g"].cast(int))
    design = np.column_stack(
        [np.ones(6000), rows["a", "b"], np.equal.outer(rows["g"].cast(int).to_numpy(), levels[1:])]
    )
    expected = sm.OLS(rows["y"].to_numpy(), design).fit()
    assert result.coefficients["estimate"].to_list() == approx(expected.params, rel=1e-8)
    assert result.coefficients["std_error"].to_list() == approx(expected.bse, rel=1e-9)
    assert result.metrics["f_statistic"] == approx(expected.fvalue, rel=1e-9)
    bounds = expected.get_prediction(design[:50]).conf_int(obs=True)
    assert result.model.predict(rows.head(50))["lower", "upper"].to_numpy() == approx(bounds, rel=1e-9)


def test_zero_and_minus_zero_are_one_group(fit, in_parts):
    rows = sample(2000).with_columns(key=np.round(np.random.default_rng(0).uniform(-3, 3, 2000)))
    in_parts()
    table = fit(rows, features=["a", "b"], fit={"by": "key"}).coefficients.filter(key="0")
    own = rows.filter(pl.col("key") == 0)
    expected = sm.OLS(own["y"].to_numpy(), sm.add_constant(own["a", "b"].to_numpy())).fit()
    assert table["estimate"].to_list() == approx(expected.params)


def test_auto_still_chooses_where_only_the_folds_defer_the_scan(fit, monkeypatch):
    monkeypatch.setattr("lrpipe.memory.SCAN_SUMMARY_CELLS", 3000)
    rows = stores().with_columns(y=(pl.col("b") + pl.col("w") / 9).exp())
    result = fit(rows, features=["a", "b"], fit={"by": "store"}, search="auto", split={"folds": 5})
    assert result.config.target.transform == "log"


def test_groups_without_a_model_have_no_say_in_the_kind_of_interval(fit):
    rows = sample(2480).with_columns(store=np.append(np.arange(2400) % 2, 2 + np.arange(80) // 4))
    assert '"calibrated"' in (fit(rows, fit={"by": "store"}).folder / "model.json").read_text()
