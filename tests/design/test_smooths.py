"""Smooths, shrunk categories, logs and clips."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pytest import approx
from scipy import interpolate, optimize, stats

import lrpipe
from lrpipe.numeric.splines import line_and_waves
from tests.support import CURVES, curves, estimates, held_out, predicted


def by_feature(result, column):
    return dict(result.feature_tests.select("feature", column).iter_rows())


def waves(knots, x):
    """SciPy's B-splines, mixed by cosines."""
    count = len(knots) + 2
    splines = interpolate.BSpline.design_matrix(np.clip(x, knots[0], knots[-1]), np.pad(knots, 3, "edge"), 3).toarray()
    return splines @ np.cos(np.pi * np.outer(np.arange(count) + 0.5, np.arange(1, count)) / count)


def test_the_waves_are_b_splines_even_on_knots_of_very_unequal_spacing():
    knots = (0.0, 1e-6, 0.5, 0.6, 40.0, 1e5)
    x = np.r_[-1, knots, np.geomspace(1e-7, 2e5, 50)]
    assert_allclose(line_and_waves(knots).at(x)[1:].T, waves(np.array(knots), x), atol=1e-11)


def test_the_fit_its_freedom_and_its_bands_are_those_of_a_dense_solve_by_reml(fit):
    rows = curves(400)
    result = fit(rows, features={"x": CURVES["x"], "shop": CURVES["shop"]}, fit={"weights": "w"})
    knots, roots = np.array(result.model.layout.basis.named["x"].knots), np.sqrt(rows["w"].to_numpy())
    curve, shops = np.c_[rows["x"], waves(knots, rows["x"].to_numpy())], rows["shop"].to_dummies().to_numpy()
    design = np.c_[np.ones(400), curve, shops]
    x, y = design * roots[:, None], rows["y"].to_numpy() * roots

    def solve(logs):
        penalty = np.r_[0, 0, np.exp(logs[0]) * np.arange(1, 14) ** 2, np.full(shops.shape[1], np.exp(logs[1]))]
        inverse = np.linalg.inv(x.T @ x + np.diag(penalty))
        b = inverse @ x.T @ y
        cost = 398 * np.log(y @ (y - x @ b)) - np.linalg.slogdet(inverse)[1] - np.log(penalty[2:]).sum()
        return cost, b, inverse

    _, b, inverse = solve(optimize.minimize(lambda logs: solve(logs)[0], [0, 0], method="Nelder-Mead").x)
    edf = np.diag(inverse @ x.T @ x)
    assert_allclose(predicted(result, rows), design @ b, atol=1e-3)
    assert by_feature(result, "df") == approx({"x": edf[1:15].sum(), "shop": edf[15:].sum()}, abs=0.02)
    assert result.metrics["rank"] == approx(edf.sum(), abs=0.02)

    shown = result.effects.filter(feature="x")
    gaps = np.c_[shown["value"], waves(knots, shown["value"].to_numpy())] - curve.mean(axis=0)
    variance = ((y - x @ b) ** 2).sum() / (400 - edf.sum())
    margins = stats.t.ppf(0.975, 400 - edf.sum()) * np.sqrt(variance * (gaps @ inverse[1:15, 1:15] * gaps).sum(axis=1))
    assert_allclose(shown["effect"], gaps @ b[1:15], atol=1e-3)
    assert_allclose(shown["conf_high"] - shown["effect"], margins, rtol=2e-3)


def test_a_shrunk_category_is_mgcvs_random_effect(fit):
    """The figures are from mgcv 1.9.4: gam(y ~ line + s(shop, bs = "re"), weights = w, method = "REML")."""
    result = fit(curves(), features={"line": {}, "shop": CURVES["shop"]}, fit={"weights": "w"})
    assert_allclose(
        predicted(result, curves()[:5]), [10.1375351, 9.888767, 9.9277065, 9.4527167, 10.0221897], atol=1e-4
    )
    assert by_feature(result, "df")["shop"] == approx(35.433303, abs=0.01)
    assert estimates(result)["line"] == approx(0.43259113, rel=1e-5)
    assert estimates(result, "std_error")["line"] == approx(0.026890075, rel=1e-4)
    new = pl.DataFrame({"line": [0.0], "shop": ["new"]})
    assert predicted(result, new) == approx(10.03595613, abs=1e-4)


def test_smooths_are_close_to_mgcvs_on_its_own_splines(fit):
    """From mgcv 1.9.4, by REML, with "cr" splines of 12 knots, a "cc" spline of 13 and the same random effect."""
    result = fit(curves(), features=CURVES, fit={"weights": "w"})
    assert_allclose(predicted(result, curves()[:5]), [10.339939, 10.739578, 10.888306, 10.094157, 9.97556], atol=0.01)
    assert by_feature(result, "df") == approx({"x": 8.93, "hour": 9.72, "line": 1.0, "shop": 51.61}, rel=0.2)
    assert by_feature(result, "f_statistic")["line"] == approx(1763.03, rel=0.01)
    shown = result.effects.filter(feature="x")
    points, errors = [0.1, 0.25, 0.5, 0.75, 0.9], (shown["conf_high"] - shown["effect"]) / 1.96
    assert_allclose(
        np.interp(points, shown["value"], shown["effect"]), [0.6394, 1.0147, 0.1768, -0.933, -0.7891], atol=0.03
    )
    assert_allclose(np.interp(points, shown["value"], errors), [0.0348, 0.0328, 0.0327, 0.0343, 0.0351], rtol=0.25)


def test_features_with_no_effect_are_seldom_significant(fit):
    p_values = []
    for seed in range(12):
        random = np.random.default_rng(seed)
        columns = {f"x{at}": random.normal(size=500) for at in range(6)}
        columns |= {f"g{at}": random.choice(list("abcdefghij"), 500) for at in range(4)}
        features = {name: {"smooth" if name[0] == "x" else "shrink": True} for name in columns}
        p_values += by_feature(fit({**columns, "y": random.normal(size=500)}, features=features), "p_value").values()
    assert len(p_values) == 120
    assert np.mean(np.array(p_values) < 0.05) < 0.12


def test_beyond_the_training_rows_a_curve_goes_straight_and_a_cycle_repeats(fit):
    result = fit(curves(), features=CURVES, interactions=[["x", "hour"], ["x", "shop"]])
    rows = pl.DataFrame({"x": [2.0, 3, 4, 1000], "hour": 5.0, "line": 0.0, "shop": "s1"})
    found = predicted(result, rows)
    assert_allclose(np.diff(found) / np.diff(rows["x"]), found[1] - found[0])
    assert abs(found[1] - found[0]) < 3
    assert_allclose(predicted(result, rows.with_columns(hour=pl.Series([29.0, -19, 5, 245]))), found)


@pytest.mark.parametrize("settings", [{}, {"target": {"column": "y", "transform": "log"}}, {"fit": {"shrink": True}}])
def test_neither_the_rows_order_nor_the_held_out_rows_change_the_model(fit, small_batches, settings):
    rows = curves().with_columns(
        side=pl.when(pl.int_range(pl.len()) % 4 == 0).then(pl.lit("test")).otherwise(pl.lit("train"))
    )
    features = CURVES | {"w": {"transform": "log", "clip": 0.01}}
    settings = {
        "features": features,
        "interactions": [["x", "w"]],
        "split": {"method": "column", "column": "side"},
        **settings,
    }
    first = fit(rows, **settings).model.predict(rows)
    small_batches()
    changed = rows.with_columns(pl.when(side="test").then(pl.col("x", "w", "y") * 7).otherwise(pl.col("x", "w", "y")))
    second = fit(changed.sort("x"), **settings).model.predict(rows)
    assert_allclose(*(each.select("prediction", "lower", "upper") for each in (first, second)), rtol=1e-6)


def test_a_refit_places_its_own_knots_and_keeps_the_earlier_ones(fit):
    rows = curves()
    split = {"method": "time", "column": "x", "test": 0.3}
    refitted, before = (fit(rows, features=CURVES, split=split, fit={"refit": each}) for each in (True, False))
    assert_allclose(predicted(refitted, rows), predicted(fit(rows, features=CURVES), rows), rtol=1e-7)
    earlier = lrpipe.load_model(refitted.folder).as_evaluated()
    assert_allclose(earlier.predict(rows)["prediction"], predicted(before, rows))


def test_cross_validation_prefers_the_curve_and_finds_the_noise(fit):
    result = fit(curves(), features=CURVES, fit={"weights": "w"}, search={"features.x.smooth": [False, True]})
    assert result.choices == {"features.x.smooth": True}
    assert result.metrics["cv_mse"] == approx(0.25 / 1.25, rel=0.12)


@pytest.mark.parametrize("partner", [{"shrink": True}, {}])
def test_an_interaction_gives_each_level_its_own_curve(fit, partner):
    random = np.random.default_rng(0)
    x, level = random.uniform(0, 1, 3000), random.integers(0, 3, 3000)
    truth = np.choose(level, [x, np.sin(4 * x), (2 * x - 1) ** 2])
    rows = pl.DataFrame({"x": x, "g": np.array(list("abc"))[level], "y": truth + random.normal(0, 0.2, 3000)})
    result = fit(rows, features={"x": {"smooth": True}, "g": partner}, interactions=[["g", "x"]])
    assert np.std(predicted(result, rows) - truth) < 0.03


def test_each_group_learns_its_own_smoothness(fit):
    rows = curves().with_columns(g=pl.col("w") > 1).with_columns(y=pl.when("g").then("y").otherwise("line"))
    result = fit(rows, features={"x": CURVES["x"]}, fit={"by": "g"})
    assert result.feature_tests["df"][0] < 3 < 6 < result.feature_tests["df"][1]


@pytest.mark.parametrize("errors", ["hc1", "hc3", {"cluster": "part"}])
def test_robust_errors_of_a_slope_beside_smooths_are_near_the_classical_ones_for_even_noise(fit, errors):
    rows = curves().with_columns(part=pl.int_range(pl.len()) % 300)
    settings = {"features": CURVES | {"line": {}}, "fit": {"weights": "w"}}
    robust, classical = (fit(rows, evaluate={"std_errors": each}, **settings) for each in (errors, "classical"))
    assert estimates(robust, "std_error")["line"] == approx(estimates(classical, "std_error")["line"], rel=0.12)


def test_a_log_and_a_clip_are_least_squares_on_the_changed_column(fit):
    rows = curves().with_columns(size=pl.col("line").exp())
    result = fit(rows, features={"size": {"transform": "log", "clip": 0.02}}, split={"test": 0.2})
    train, test = held_out(result, rows)
    limits = np.quantile(train["size"], [0.02, 0.98])
    reference = sm.OLS(train["y"].to_numpy(), sm.add_constant(np.log(train["size"].clip(*limits).to_numpy()))).fit()
    assert estimates(result) == approx(dict(zip(["(Intercept)", "log(size)"], reference.params, strict=True)))
    assert_allclose(predicted(result, test), np.polyval(reference.params[::-1], np.log(test["size"].clip(*limits))))
    assert result.model.ranges["size"].mean == approx(train["size"].mean())


def test_a_log_refuses_what_is_not_positive_in_training_and_in_scoring(fit):
    with pytest.raises(lrpipe.DataError, match=r"line.*greater_than: 0"):
        fit(curves(), features={"line": {"transform": "log"}})
    with pytest.raises(lrpipe.DataError, match="no logarithm"):
        fit(curves(), features={"line": {"transform": "log", "clip": 0.01}})
    scored = fit(curves(), features={"w": {"transform": "log"}}).model.predict({"w": [1.0, 0.0]})
    assert scored["prediction"].is_null().to_list() == [False, True]


@pytest.mark.parametrize("options", [{}, {"degree": 2}, {"smooth": True}, {"smooth": True, "period": 2}])
def test_an_indicator_gives_missing_values_their_own_mean(fit, options):
    rows = curves().with_columns(x=pl.when(pl.col("line") < 1).then("x"))
    result = fit(rows, features={"x": {"missing": "indicator", **options}})
    gaps, others = (rows.filter(pl.col("x").is_null() == each) for each in (True, False))
    assert_allclose(predicted(result, gaps), gaps["y"].mean())
    if "degree" not in options:
        assert estimates(result)["x=(null)"] == approx(gaps["y"].mean() - others["y"].mean())


@pytest.mark.parametrize("values", [[1.0], [0.0, 1], [0.0, 1, 2], [0.0] * 97 + [1, 2, 1e6]])
def test_a_smooth_of_few_values_fits_their_means(fit, values):
    x = np.resize(values, 1000)
    rows = pl.DataFrame({"x": x, "y": np.cos(x) + np.random.default_rng(0).normal(0, 1e-3, 1000)})
    assert_allclose(predicted(fit(rows, features={"x": {"smooth": True}}), rows), np.cos(x), atol=2e-3)


@pytest.mark.parametrize(("rows", "width"), [(30, 50), (60, 20), (100, 120)])
@pytest.mark.parametrize("settings", [{"fit": {"shrink": True}}, {"search": "auto"}])
def test_many_penalties_on_few_rows_do_not_take_noise_for_signal(fit, rows, width, settings):
    x = np.random.default_rng(0).normal(size=(rows + 500, width + 1))
    frame = pl.DataFrame(x[:, 1:]).with_columns(y=x[:, 0] + x[:, 1], side=pl.Series(["train"] * rows + ["test"] * 500))
    metrics = fit(frame, split={"method": "column", "column": "side"}, **settings).metrics
    assert metrics["test_rmse"] < 1.4  # the noise has 1, and the mean would get 1.41
    assert 0.8 < metrics["test_coverage"] < 0.995


def test_a_number_that_is_seldom_other_than_zero_gets_no_curve(fit):
    rows = curves().with_columns(pool=pl.when(pl.int_range(pl.len()) < 8).then("x").otherwise(0))
    rows = rows.with_columns(y=pl.col("y") + 50 * (pl.col("pool") * 1000).sin())
    assert_allclose(
        predicted(fit(rows, features={"pool": {"smooth": True}}), rows), predicted(fit(rows, features=["pool"]), rows)
    )


def test_a_date_has_no_log(fit):
    with pytest.raises(lrpipe.ConfigError, match="a date has no logarithm"):
        fit({"day": ["2026-01-01", "2026-01-02"], "y": [1, 2]}, features={"day": {"transform": "log"}})


@pytest.mark.parametrize(
    ("features", "settings", "message"),
    [
        ({"x": {"smooth": True, "degree": 2}}, {}, "x.degree.*with smooth"),
        ({"x": {"period": 1}}, {}, "only with smooth"),
        ({"x": {"smooth": 2}}, {}, "4 to 100 knots"),
        ({"x": {"smooth": True, "period": 1, "clip": 0.1}}, {}, "break the cycle"),
        ({"x": {"transform": "log", "missing": 0}}, {}, "above 0"),
        ({"x": {"shrink": True}}, {}, "applies to categorical"),
        ({"shop": {"smooth": True}}, {}, "applies to numeric"),
        ({"shop": {"shrink": True, "reference": "s1"}}, {}, "with shrink"),
        ({"x": {"smooth": True}}, {"model": "lasso"}, "x.smooth.*It needs ols"),
        ({"shop": {"shrink": True}}, {"solver": "gd"}, "solver: exact"),
    ],
)
def test_options_that_do_not_combine_are_refused(fit, features, settings, message):
    with pytest.raises(lrpipe.ConfigError, match=message):
        fit(curves(100), features=features, fit=settings)
