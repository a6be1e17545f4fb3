"""Standard errors for panels and for time, and those that are undefined."""

import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pytest import approx

import lrpipe
from tests.support import estimates, finding, panel, public, sample


@pytest.fixture(params=["in memory", "on disk"])
def either_way(request, monkeypatch, small_batches):
    if request.param == "on disk":
        small_batches()
        monkeypatch.setattr("lrpipe.memory.KEYED_CELLS", 200)


def matrix(result):
    return pl.read_csv(result.folder / "covariance.csv").drop("term").to_numpy()


@pytest.mark.parametrize(
    ("cluster", "published"),
    [("firm", [0.0670, 0.0506]), ("year", [0.0234, 0.0334]), (["firm", "year"], [0.0651, 0.0536])],
)
def test_petersens_published_errors(fit, cluster, published):
    result = fit(public("sandwich", "PetersenCL"), features=["x"], evaluate={"std_errors": {"cluster": cluster}})
    assert_allclose(result.coefficients["std_error"], published, atol=5e-5)


def test_two_way_clusters_are_statsmodels(fit, either_way):
    rows = panel().with_columns(kind=pl.format("k{}", pl.int_range(pl.len()) % 30))
    result = fit(rows, features=["a", "b", "kind"], evaluate={"std_errors": {"cluster": ["worker", "firm"]}})
    groups = rows.select("worker", pl.col("firm").rank("dense")).to_numpy().astype(int)
    theirs = smf.ols("y ~ a + b + kind", rows.to_pandas()).fit(
        cov_type="cluster", cov_kwds={"groups": groups}, use_t=True
    )
    order = [0, -2, -1, *range(1, 30)]
    assert_allclose(matrix(result), theirs.cov_params().iloc[order, order], rtol=1e-7, atol=1e-12)
    assert_allclose(result.coefficients["p_value"], theirs.pvalues.iloc[order], rtol=1e-6)


@pytest.mark.parametrize(("lags", "used"), [(None, 5), (0, 0), (90, 90)])
def test_newey_west_is_statsmodels_in_any_order_of_rows(fit, either_way, lags, used):
    rows = sample().with_columns(pl.col("y").ewm_mean(alpha=0.5), day=pl.int_range(400).cast(pl.Date))
    settings = {"std_errors": {"hac": "day", "lags": lags}}
    result = fit(rows.sample(fraction=1, shuffle=True, seed=0).drop("g"), fit={}, evaluate=settings)
    options = {"maxlags": used, "use_correction": True}
    theirs = smf.ols("y ~ a + b", rows.to_pandas()).fit(cov_type="HAC", cov_kwds=options, use_t=True)
    assert_allclose(matrix(result), theirs.cov_params(), rtol=1e-8)
    assert_allclose(result.coefficients["conf_low"], theirs.conf_int()[0], rtol=1e-8)


def test_driscoll_kraay_is_statsmodels(fit, either_way):
    rows = panel(years=20)
    result = fit(rows, features=["a", "b"], evaluate={"std_errors": {"hac": "year", "lags": 3}})
    options = {"time": rows["year"].to_numpy() - 2001, "maxlags": 3, "use_correction": "cluster"}
    theirs = smf.ols("y ~ a + b", rows.to_pandas()).fit(cov_type="hac-groupsum", cov_kwds=options)
    assert_allclose(matrix(result), theirs.cov_params(), rtol=1e-8)


def test_the_saved_covariance_is_in_the_terms_own_units_for_each_group(fit):
    rows = sample()
    result = fit(rows, features={"a": {"degree": 2}, "b": {}}, fit={"by": "g"})
    theirs = smf.ols("y ~ a + I(a**2) + b", rows.filter(g="r").to_pandas()).fit()
    assert_allclose(result.covariance.filter(g="r").drop("g", "term").to_numpy(), theirs.cov_params(), rtol=1e-7)
    assert fit(rows, fit={"model": "ridge", "alpha": 1}).covariance is None


def test_hc3_is_undefined_for_a_level_of_one_row(fit):
    rows = pl.DataFrame({"g": ["a"] * 20 + ["b"], "y": [-1.0, 1.0] * 10 + [1.0]})
    result = fit(rows, evaluate={"std_errors": "hc3"})
    assert estimates(result, "std_error") == {"(Intercept)": pytest.approx(20**0.5 / 19), "g=b": None}
    assert estimates(result, "p_value")["g=b"] is None
    assert result.feature_tests["p_value"].to_list() == [None]
    assert '"g=b", because the estimate rests on rows that the fit passes through' in finding(
        result, "undefined_errors"
    )


@pytest.mark.parametrize(
    ("features", "std_errors", "why"),
    [
        (["a"], {"cluster": "one"}, 'only one cluster of "one"'),
        (["g"], {"cluster": "g"}, "the clustered variance is zero or less"),
        (["a"], {"hac": "t", "lags": 10}, '4 times in "t" cannot give 10 lags'),
    ],
)
def test_an_error_that_is_undefined_is_null_and_explained(fit, features, std_errors, why):
    rows = sample().with_columns(one=1, t=pl.int_range(400) % 4)
    result = fit(rows, features=features, evaluate={"std_errors": std_errors})
    assert (
        result.coefficients.select("std_error", "p_value", "conf_low").null_count().row(0)
        == (len(result.coefficients),) * 3
    )
    assert why in finding(result, "undefined_errors")


def test_hac_needs_a_time(fit):
    with pytest.raises(lrpipe.DataError, match="HAC errors need dates or numbers"):
        fit(sample(), evaluate={"std_errors": {"hac": "g"}})
    with pytest.raises(lrpipe.ConfigError, match=r"\{cluster: \[COLUMN, COLUMN\]\}"):
        fit(sample(), evaluate={"std_errors": {"cluster": ["a", "b", "g"]}})


def test_clusters_are_counted_and_refused_before_any_fit(fit, monkeypatch, small_batches):
    small_batches()
    rows, settings = sample(1500).with_columns(c=pl.int_range(1500) % 100), {"std_errors": {"cluster": "c"}}
    expected = fit(rows, features=["a", "b"], evaluate=settings).coefficients["std_error"].to_list()
    monkeypatch.setattr("lrpipe.memory.KEYED_CELLS", 60)  # so that the sums are written, and merged, many times
    monkeypatch.setattr("lrpipe.limits.CLUSTER_CELLS", 300)
    assert fit(rows, features=["a", "b"], evaluate=settings).coefficients["std_error"].to_list() == approx(expected)
    monkeypatch.setattr("lrpipe.limits.CLUSTER_CELLS", 299)
    monkeypatch.setattr("lrpipe.stages.fit.problem.Problem.of", None)
    with pytest.raises(lrpipe.DataError, match="100 clusters or times × 3 terms"):
        fit(rows, features=["a", "b"], evaluate=settings)
