"""Calibrated intervals."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pytest import approx
from scipy import stats

import lrpipe
from tests.support import sample


def uneven(rows, seed=0):
    """The errors are skewed, and grow with the prediction, with a number that has no effect, and in one region."""
    random = np.random.default_rng(seed)
    x, z, region = random.uniform(0, 1, rows), random.uniform(0, 1, rows), random.choice(list("abcd"), rows)
    errors = (random.gamma(3, size=rows) - 3) / 2 * (0.2 + x) * (0.3 + z) * np.where(region == "a", 3, 1)
    return pl.DataFrame({"x": x, "z": z, "region": region, "y": 20 + 10 * x + errors})


def inside(result, rows, level=None):
    scored = lrpipe.load_model(result.folder).predict(rows, level)
    return scored.with_columns(inside=pl.col("y").is_between("lower", "upper"))


@pytest.mark.parametrize("settings", [{}, {"model": "ridge"}, {"model": "lasso"}, {"model": "huber"}, {"by": "region"}])
def test_they_hold_wherever_the_errors_change(fit, settings):
    scored = inside(fit(uneven(16_000), fit=settings), uneven(40_000, seed=1))
    for part in (pl.col("prediction").rank() // 8001, pl.col("z").rank() // 8001, pl.col("region")):
        assert_allclose(scored.group_by(part).agg(pl.col("inside").mean())["inside"], 0.95, atol=0.02)
    assert (scored["y"] < scored["lower"]).mean() == approx(0.025, abs=0.01)


@pytest.mark.parametrize("level", [0.5, 0.8, 0.99])
def test_they_hold_at_any_level(fit, level):
    assert inside(fit(uneven(10_000)), uneven(20_000, seed=1), level)["inside"].mean() == approx(level, abs=0.015)


@pytest.mark.parametrize(
    ("rows", "setting", "is_classical"),
    [(999, None, True), (1000, None, False), (5000, "classical", True), (200, "calibrated", False)],
)
def test_the_default_changes_at_a_thousand_rows(fit, rows, setting, is_classical):
    frame = uneven(rows).select("x", "y")
    scored = fit(frame, evaluate={"intervals": setting}).model.predict(frame)
    textbook = (
        sm.OLS(frame["y"].to_numpy(), sm.add_constant(frame["x"].to_numpy())).fit().get_prediction().conf_int(obs=True)
    )
    assert np.allclose(scored.select("lower", "upper"), textbook) == is_classical


def test_for_normal_errors_with_weights_they_are_near_the_textbooks(fit):
    rows = sample(8000).with_columns(w=pl.Series(np.resize([0.25, 1, 4], 8000)))
    rows = rows.with_columns(y=pl.col("a") + pl.Series(np.random.default_rng(1).normal(size=8000)) / pl.col("w").sqrt())
    scored = fit(rows, fit={"weights": "w"}).model.predict(rows)
    assert_allclose((scored["upper"] - scored["lower"]) * np.sqrt(rows["w"]), 2 * stats.norm.ppf(0.975), rtol=0.08)


@pytest.mark.parametrize("model", ["ridge", "lasso"])
def test_they_hold_when_a_penalised_fit_has_nearly_as_many_terms_as_rows(fit, model):
    random = np.random.default_rng(0)
    x = random.normal(size=(3200, 150))
    rows = pl.DataFrame(x).with_columns(y=x.sum(axis=1) + random.normal(size=3200))
    result = fit(rows[:200], fit={"model": model, "alpha": 0.001})
    assert inside(result, rows[200:])["inside"].mean() == approx(0.95, abs=0.04)


def test_under_a_group_split_they_allow_for_a_new_group(fit):
    random = np.random.default_rng(0)
    shop, x, own = np.arange(6000) % 400, random.normal(size=(400, 25)), random.normal(size=400)
    rows = pl.DataFrame(x[shop]).with_columns(shop=shop, y=own[shop] + random.normal(0, 0.05, 6000))
    result = fit(rows, split={"method": "group", "column": "shop", "test": 0.85}, evaluate={"intervals": "calibrated"})
    assert result.metrics["test_coverage"] > 0.88


def test_coverage_is_reported_for_each_fifth(fit, small_batches):
    small_batches()
    rows = uneven(5000)
    result = fit(rows, split={"test": 0.2}, evaluate={"intervals": "classical"})
    scored = inside(result, rows[result.predictions["row"]]).sort("prediction")
    expected = scored["inside"].to_numpy().reshape(5, 200).mean(axis=1)
    assert_allclose(pl.read_csv(result.folder / "coverage.csv")["coverage"], expected)
    assert result.metrics["test_coverage_min"] == approx(expected.min())


def test_classical_ones_are_refused_for_a_model_that_has_none(fit):
    with pytest.raises(lrpipe.ConfigError, match=r"evaluate\.intervals.*needs ols"):
        fit(sample(), fit={"model": "ridge"}, evaluate={"intervals": "classical"})


def test_an_exact_fit_is_not_missed_by_rounding(fit):
    rows = sample(3000).with_columns(y=2 * pl.col("a") + 1)
    assert fit(rows, split={"test": 0.2}).metrics["test_coverage_min"] == 1
