"""`sign` against SciPy's bounded least squares and scikit-learn's positive penalties."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize
from sklearn.linear_model import ElasticNet, Ridge

import lrpipe
from tests.support import estimates

NAMES = [f"x{at}" for at in range(8)]
SIGNS = np.array([1, 1, 1, -1, -1, 1, 0, 0])
FEATURES = {
    name: {"sign": {1: "positive", -1: "negative", 0: None}[sign]} for name, sign in zip(NAMES, SIGNS, strict=True)
}


def spend(seed, rows=300):
    random = np.random.default_rng(seed)
    x = (random.normal(size=(rows, 8)) + 2 * random.normal(size=(rows, 1))) * 10.0 ** (np.arange(8) % 3) + 30
    y = x @ (random.normal(size=8) / 10.0 ** (np.arange(8) % 3)) + random.normal(size=rows)
    return pl.DataFrame(x, NAMES).with_columns(y=y, g=np.arange(rows) % 3)


def bounded(rows):
    bounds = np.where(SIGNS > 0, 0, -np.inf), np.where(SIGNS < 0, 0, np.inf)
    x, y = rows[NAMES].to_numpy(), rows["y"].to_numpy()
    return optimize.lsq_linear(x - x.mean(axis=0), y - y.mean(), bounds, "bvls").x


@pytest.mark.parametrize("seed", range(6))
def test_least_squares_is_scipys_and_held_terms_have_no_tests(fit, seed):
    rows = spend(seed)
    result, expected = fit(rows, features=FEATURES), bounded(rows)
    table, is_held = result.coefficients[1:], expected == 0
    assert_allclose(table["estimate"], expected, rtol=1e-8)
    assert is_held.any()
    assert table["held_at_zero"].to_list() == table["p_value"].is_null().to_list() == is_held.tolist()
    others = sm.OLS(rows["y"].to_numpy(), sm.add_constant(rows[NAMES].to_numpy()[:, ~is_held])).fit()
    assert_allclose(result.coefficients["std_error"].drop_nulls(), others.bse, rtol=1e-8)
    assert "held at 0" in (result.folder / "report.html").read_text()
    assert not {"dependent", "undefined_errors"} & {each.name for each in result.findings}


def test_each_group_holds_its_own(fit):
    rows = pl.concat([spend(seed).with_columns(g=seed) for seed in range(4)])
    table = fit(rows, features=FEATURES, fit={"by": "g"}).coefficients
    for seed in range(4):
        assert_allclose(table.filter(g=str(seed))["estimate"][1:], bounded(spend(seed)), rtol=1e-8)


@pytest.mark.parametrize(
    ("settings", "peer"),
    [
        ({"model": "ridge"}, Ridge(0.05 * 300, positive=True, tol=1e-14)),
        ({"model": "lasso"}, ElasticNet(0.05, l1_ratio=1, positive=True, tol=1e-13, max_iter=10**5)),
        ({"model": "elastic_net"}, ElasticNet(0.05, positive=True, tol=1e-13, max_iter=10**5)),
    ],
)
def test_the_penalties_are_scikit_learns(fit, settings, peer):
    rows = spend(1)
    result = fit(rows, features={name: FEATURES[name] for name in NAMES[:6]}, fit=settings | {"alpha": 0.05})
    x = rows[NAMES[:6]].to_numpy() * SIGNS[:6]
    expected = peer.fit(x / x.std(axis=0), rows["y"]).coef_ / x.std(axis=0) * SIGNS[:6]
    assert_allclose(result.coefficients["estimate"][1:], expected, rtol=1e-5)
    assert result.coefficients["held_at_zero"].any()


def test_auto_keeps_the_signs(fit):
    result = fit(spend(2, 1500), features=FEATURES, search="auto")
    assert all(estimates(result)[name] * sign >= 0 for name, sign in zip(NAMES[:6], SIGNS, strict=False))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"features": {"x0": {"sign": "positive", "degree": 2}}}, "needs one slope"),
        ({"features": FEATURES, "interactions": [["x0", "x7"]]}, "member of an interaction"),
        ({"features": FEATURES, "fit": {"model": "huber"}}, "does not go with fit.model: huber"),
        ({"features": {"g": {"sign": "positive", "type": "categorical"}}}, "applies to numeric features"),
    ],
)
def test_what_does_not_combine_is_refused(fit, settings, words):
    with pytest.raises(lrpipe.ConfigError, match=words):
        fit(spend(0), **settings)
