import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lrpipe
from tests.support import ROOT, estimates, sample


def test_without_momentum_it_is_the_textbook_iteration(fit):
    data = sample().select("a", "b", "y")
    result = fit(data, fit={"solver": "gd", "learning_rate": 0.1, "momentum": False})
    x, y = data.select("a", "b").to_numpy(), data["y"].to_numpy()
    design, theta, costs = np.column_stack([np.ones(len(y)), (x - x.mean(axis=0)) / x.std(axis=0)]), np.zeros(3), []
    for _ in range(result.history.height):
        costs.append(np.mean((design @ theta - y) ** 2) / 2)
        theta -= 0.1 * design.T @ (design @ theta - y) / len(y)
    assert_allclose(result.history["cost"], costs, rtol=1e-10)
    assert_allclose(theta, np.linalg.lstsq(design, y)[0], rtol=1e-6)  # so the history is whole
    assert pl.read_csv(result.folder / "history.csv").columns == ["iteration", "cost"]


@pytest.mark.parametrize("batch_size", [None, 32, 100_000])
def test_it_needs_no_tuning_on_house_prices(batch_size):
    exact = lrpipe.run(ROOT / "configs/housing.yaml", track=False)
    descent = lrpipe.run(ROOT / "configs/housing_gd.yaml", overrides={"fit.batch_size": batch_size}, track=False)
    assert estimates(descent) == pytest.approx(estimates(exact), rel=1e-6)
    assert descent.history["cost"][-1] == pytest.approx(exact.metrics["train_mse"] / 2)


@pytest.mark.parametrize("batch_size", [None, 1, 16])
def test_ridge_with_weights_and_no_intercept(fit, batch_size):
    data, settings = (
        sample().with_columns(w=pl.col("a") / 9),
        {"model": "ridge", "alpha": 0.3, "weights": "w", "intercept": False},
    )
    found = fit(data, fit={**settings, "solver": "gd", "batch_size": batch_size})
    assert estimates(found) == pytest.approx(estimates(fit(data, fit=settings)), rel=1e-5)


def test_divergence_says_what_rate_would_do(fit):
    with pytest.raises(lrpipe.FitError, match=r"diverged[\s\S]*set it below 0\.\d+"):
        fit(sample(), fit={"solver": "gd", "learning_rate": 5})


def test_too_few_iterations_is_a_failure(fit):
    with pytest.raises(lrpipe.FitError, match=r"did not converge in 3 iterations[\s\S]*fit\.max_iter"):
        fit(sample(), fit={"solver": "gd", "max_iter": 3})
