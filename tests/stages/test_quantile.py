"""Quantile regression against SciPy's linear programs, statsmodels and R's quantreg."""

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize
from sklearn.metrics import mean_pinball_loss

import lrpipe
from tests.support import cli, estimates, finding, held_out, job, predicted, public, sample


def quantile(share=0.9, **more):
    return {"model": "quantile", "quantile": share, **more}


def least_loss(x, y, share, weights):
    """By the dual program: the greatest y'a with X'a = 0, and each a within its row's bounds."""
    found = optimize.linprog(-y, A_eq=x.T, b_eq=np.zeros(x.shape[1]), bounds=np.outer(weights, [share - 1, share]))
    return -found.fun / weights.sum()


def awkward(kind, rows=4000):
    random = np.random.default_rng(1)
    a, g = random.lognormal(size=rows), random.choice(5, rows, p=[0.5, 0.3, 0.19, 0.007, 0.003])
    y = {
        "heavy tails": 3 * a + g + random.standard_cauchy(rows) * a,
        "whole days": random.poisson(2 + g).astype(float),
        "mostly zero": random.exponential(50, rows) * (random.random(rows) < 0.05 + 0.1 * g),
        "one wild row": np.where(np.arange(rows) == 7, 1e7, a + random.normal(size=rows)),
    }[kind]
    return pl.DataFrame({"a": a, "g": [f"g{each}" for each in g], "w": random.uniform(0.2, 5, rows), "y": y})


@pytest.mark.parametrize("kind", ["heavy tails", "whole days", "mostly zero", "one wild row"])
@pytest.mark.parametrize(("share", "weights"), [(0.5, None), (0.9, "w"), (0.02, None)])
@pytest.mark.parametrize("sampled", [25_000, 400])
def test_the_loss_is_the_linear_programs(fit, monkeypatch, kind, share, weights, sampled):
    monkeypatch.setattr("lrpipe.stages.fit.pinball_descent._FEWEST_SAMPLED", sampled)
    rows = awkward(kind)
    result = fit(rows, features=["a", "g"], fit=quantile(share, weights=weights))
    x, w = rows.select("a", "g").to_dummies("g").to_numpy(), rows["w"].to_numpy() if weights else np.ones(len(rows))
    loss = mean_pinball_loss(rows["y"], predicted(result, rows), sample_weight=w, alpha=share)
    tolerance = 1e-4 if (kind, sampled) == ("mostly zero", 400) else 1e-8  # ties that a tiny sample cannot hold
    assert loss == pytest.approx(least_loss(x, rows["y"].to_numpy(), share, w), rel=tolerance)
    assert result.metrics["train_pinball"] == pytest.approx(loss, rel=1e-9)


def test_engels_curve_is_statsmodels_and_its_errors_quantregs(fit, small_batches):
    small_batches()
    rows = public("quantreg", "engel")
    result = fit(rows, target="foodexp", fit=quantile())
    assert_allclose(
        result.coefficients["estimate"], smf.quantreg("foodexp ~ income", rows.to_pandas()).fit(0.9).params, rtol=1e-5
    )
    # summary(rq(foodexp ~ income, 0.9, engel), se = "ker") in quantreg 6.1
    assert_allclose(result.coefficients["std_error"], [22.5691951, 0.0279602328], rtol=1e-6)


@pytest.mark.parametrize("std_errors", ["classical", {"cluster": "shop"}])
def test_standard_errors_match_the_spread_of_estimates_when_the_errors_are_uneven(fit, std_errors):
    random, copies = np.random.default_rng(0), 1 if std_errors == "classical" else 3
    x = random.uniform(1, 5, 30_000)
    rows = pl.DataFrame({"x": x, "shop": np.arange(len(x)), "y": x + x * random.normal(size=len(x))})
    result = fit(pl.concat([rows] * copies), features=["x"], fit=quantile(0.75), evaluate={"std_errors": std_errors})
    design = np.column_stack([np.ones_like(x), x])
    bread = np.linalg.inv(design.T * 0.317777 / x @ design)  # the errors' density at their 0.75 quantile
    expected = np.sqrt(np.diag(0.75 * 0.25 * bread @ design.T @ design @ bread))
    assert_allclose(result.coefficients["std_error"], expected, rtol=0.08)


def test_ties_leave_the_errors_undefined(fit):
    result = fit(awkward("mostly zero"), features=["a"], fit=quantile(0.5))
    assert estimates(result, "std_error") == {"(Intercept)": None, "a": None}
    assert "most rows lie exactly on the fit" in finding(result, "undefined_errors")


def test_held_out_metrics_are_of_the_quantile_and_a_log_needs_no_smearing(fit):
    rows = sample(6000).with_columns(y=(pl.col("y") / 10).exp())
    settings = {"target": {"column": "y", "transform": "log"}, "split": {}, "evaluate": {"slices": "g"}}
    result = fit(rows, fit=quantile(), **settings)
    train, test = held_out(result, rows)
    assert (train["y"] < predicted(result, train)).mean() == pytest.approx(0.9, abs=0.002)
    assert result.metrics["test_below"] == pytest.approx((test["y"] <= predicted(result, test)).mean())
    assert result.metrics["test_pinball"] == pytest.approx(
        mean_pinball_loss(test["y"], predicted(result, test), alpha=0.9)
    )
    constant = np.full(test.height, np.quantile(train["y"], 0.9))
    assert result.metrics["baseline_pinball"] == pytest.approx(mean_pinball_loss(test["y"], constant, alpha=0.9))
    assert result.metrics["test_coverage"] == pytest.approx(0.95, abs=0.02)
    assert result.slices["test_below"].mean() == pytest.approx(0.9, abs=0.03)
    assert not result.findings
    assert (
        f"at or below</td><td></td><td>{result.metrics['test_below']:.1%}"
        in (result.folder / "report.html").read_text()
    )
    judged = lrpipe.evaluate(result.folder, test, track=False)
    assert judged.metrics["test_pinball"] == pytest.approx(result.metrics["test_pinball"])


def spread_only(rows=3000):
    """The spread of y grows with a, and its mean with nothing."""
    random = np.random.default_rng(0)
    a = random.uniform(0, 1, rows)
    return pl.DataFrame({"a": a, "b": random.normal(size=rows), "y": random.normal(size=rows) * (0.2 + a)})


def test_a_search_and_a_promotion_go_by_the_pinball_loss():
    track = {"register": "p90", "promote": "champion"}
    config = job(spread_only(), features=["b"], fit=quantile(), track=track)
    flat = lrpipe.run(config)
    result = lrpipe.run(config, overrides={"search": {"features": [["b"], ["a"]]}})
    assert list(result.config.features) == ["a"]
    assert result.metrics["test_mse"] > flat.metrics["test_mse"]
    assert result.record["promotion"]["decision"] == "promote"
    assert result.record["promotion"]["comparison"]["holder_pinball"] == pytest.approx(flat.metrics["test_pinball"])
    with pytest.raises(lrpipe.GateError, match=r"predicts the 0\.9 quantile, and this model the 0\.5 quantile"):
        lrpipe.run(config, overrides={"fit.quantile": 0.5})
    screen = cli("compare", "models:/p90/1", "models:/p90@champion").stdout
    assert "test_pinball" in screen
    assert f"({estimates(result, 'std_error')['a']:.3g})" in screen


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"search": "auto", "fit": quantile()}, "does not suit a quantile"),
        ({"search": {"fit.model": ["ols", "quantile"]}}, "cannot mix quantile"),
        ({"search": {"fit.quantile": [0.5, 0.9]}, "fit": quantile()}, "cannot be searched"),
        ({"fit": {"quantile": 0.9}}, "applies only with fit.model: quantile"),
        ({"fit": quantile(90)}, "less than or equal to 0.999"),
        ({"fit": quantile(by="g")}, "does not go with fit.model: quantile"),
    ],
)
def test_what_does_not_combine_is_refused(fit, settings, words):
    with pytest.raises(lrpipe.ConfigError, match=words):
        fit("absent.csv", **settings)


@pytest.mark.parametrize("wild", [1e10, 9.97e36])
def test_how_far_out_a_wild_row_is_makes_no_difference(fit, wild):
    rows = sample(600)
    usual, found = (fit(rows.with_columns(rows["y"].scatter(7, each)), fit=quantile(0.4731)) for each in (1e4, wild))
    for column in ("estimate", "std_error"):
        assert_allclose(found.coefficients[column], usual.coefficients[column], rtol=1e-4)


def test_a_quantile_with_few_rows_beyond_it_has_no_standard_errors(fit):
    assert "about 4 rows lie beyond the quantile" in finding(fit(sample(), fit=quantile(0.99)), "undefined_errors")
