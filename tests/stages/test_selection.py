"""Penalties and cross-validation against scikit-learn, on the same folds."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pytest import approx
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import ElasticNet, LinearRegression, Ridge
from sklearn.model_selection import PredefinedSplit, TimeSeriesSplit, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from lrpipe import DataError, pipeline
from lrpipe.config.metrics import METRICS
from lrpipe.config.reading import read_config
from lrpipe.inputs.source import Workplace
from lrpipe.stream.columns import FOLD
from lrpipe.stream.stream import Stream
from tests.support import sample

SHARES = {"ridge": 0, "lasso": 1, "elastic_net": 0.5}


def correlated(rows, columns):
    random = np.random.default_rng(3)
    x = (random.normal(size=(rows, columns)) + random.normal(size=(rows, 1))) * 10.0 ** random.integers(-3, 4, columns)
    y = (x[:, :5] / x[:, :5].std(axis=0)) @ [3, -2, 1, 0.5, 0.1] + 7 + random.normal(size=rows)
    return x, y, pl.DataFrame(x).with_columns(y=y)


def estimator(model, alpha, total_weight):
    if model == "ridge":
        return Ridge(alpha * total_weight, solver="svd")
    return ElasticNet(alpha, l1_ratio=SHARES[model], tol=1e-14, max_iter=1_000_000)


def folds_of(data, split, **sections):
    config = read_config({"target": "y", "split": split, **sections})
    blocks = pipeline.read(config, data, Workplace(Path())).scanned.train.batches()
    return PredefinedSplit(np.concatenate([batch.frame[FOLD] for batch in blocks]))


@pytest.mark.parametrize("model", SHARES)
@pytest.mark.parametrize(("rows", "columns", "alpha"), [(200, 12, 0.05), (200, 12, 1e-4), (30, 80, 0.05)])
@pytest.mark.parametrize("weighted", [False, True])
def test_penalties_agree_with_scikit_learn(fit, model, rows, columns, alpha, weighted):
    x, y, data = correlated(rows, columns)
    weights = 1.0 + weighted * (np.arange(rows) % 4)
    result = fit(
        data.with_columns(w=weights),
        features=data.columns[:-1],
        fit={"model": model, "alpha": alpha, "weights": "w" if weighted else None},
    )
    scaler = StandardScaler().fit(x, sample_weight=weights)
    reference = estimator(model, alpha, weights.sum()).fit(scaler.transform(x), y, sample_weight=weights)
    slopes = result.coefficients["estimate"].to_numpy()[1:] * scaler.scale_
    assert_allclose(slopes, reference.coef_, atol=1e-7)
    assert np.array_equal(slopes == 0, reference.coef_ == 0)
    assert_allclose(result.model.predict(data)["prediction"], reference.predict(scaler.transform(x)), atol=1e-7)
    assert result.coefficients["p_value"].null_count() == columns + 1


@pytest.mark.parametrize("split", [{"method": "random"}, {"method": "group", "column": "key"}])
def test_each_fold_relearns_means_levels_and_scales(fit, split):
    row = pl.int_range(pl.len())
    data = sample().with_columns(b=pl.when(row % 4 > 0).then("b"), key=row // 7)
    split, features = {**split, "test": 0, "folds": 4}, {"a": {}, "b": {"missing": "mean"}, "g": {}}
    result = fit(data, features=features, split=split, fit={"model": "lasso", "alpha": 0.2})
    encoder = make_column_transformer(
        (SimpleImputer(), ["a", "b"]), (OneHotEncoder(drop="first"), ["g"]), sparse_threshold=0
    )
    folds = folds_of(data, split, features=features)
    scores = cross_validate(
        make_pipeline(encoder, StandardScaler(), estimator("lasso", 0.2, 0)),
        data.to_pandas(),
        data["y"],
        cv=folds,
        scoring=["neg_mean_squared_error", "r2"],
    )
    mse = -scores["test_neg_mean_squared_error"]
    assert [result.metrics[name] for name in ("cv_mse", "cv_mse_std", "cv_r2")] == approx(
        [mse.mean(), mse.std(ddof=1), scores["test_r2"].mean()], rel=1e-7
    )
    if "column" in split:
        assert data.with_columns(fold=folds.test_fold).group_by("key").agg(pl.col("fold").n_unique())["fold"].max() == 1


def test_time_folds_only_look_forward(fit):
    data = sample().with_columns(t=pl.int_range(400))
    result = fit(data.reverse(), features=["a", "b"], split={"method": "time", "column": "t", "test": 0.25, "folds": 4})
    scores = cross_validate(
        LinearRegression(tol=0),
        data[:300].select("a", "b").to_numpy(),
        data["y"][:300],
        cv=TimeSeriesSplit(4),
        scoring="neg_mean_squared_error",
    )
    assert result.metrics["cv_mse"] == approx(-scores["test_score"].mean())


def test_a_level_that_only_the_scored_fold_has_gets_the_average_effect(fit):
    data = pl.DataFrame({"g": ["a", "b", "b", "c", "c", "c"], "t": range(6), "y": [0, 3, 3, 2, 2, 2]})
    longer = pl.concat([data, data[3:].with_columns(pl.col("t") + 3)])
    result = fit(longer, features=["g"], split={"method": "time", "column": "t", "test": 0, "folds": 2})
    assert result.metrics["cv_mse"] == approx(0)


def test_a_log_target_is_cross_validated_in_its_own_units(fit):
    data, split = sample(), {"test": 0, "folds": 3}
    x, y, errors = data.select("a", "b").to_numpy(), data["y"].to_numpy(), []
    for train, test in folds_of(data, split).split():
        model = LinearRegression(tol=0).fit(x[train], np.log(y[train]))
        smearing = np.mean(y[train] / np.exp(model.predict(x[train])))
        errors.append(np.mean((y[test] - smearing * np.exp(model.predict(x[test]))) ** 2))
    assert fit(data, features=["a", "b"], target={"column": "y", "transform": "log"}, split=split).metrics[
        "cv_mse"
    ] == approx(np.mean(errors))


def test_the_path_chooses_the_alpha_that_scikit_learn_scores_best(fit):
    x, y, data = correlated(100, 20)
    result = fit(data, fit={"model": "lasso"})
    folds, path = folds_of(data, {"test": 0, "folds": 5}), result.candidates
    scores = [
        -cross_validate(
            make_pipeline(StandardScaler(), estimator("lasso", alpha, 0)),
            x,
            y,
            cv=folds,
            scoring="neg_mean_squared_error",
        )["test_score"].mean()
        for alpha in path["alpha"]
    ]
    assert path.height == 30
    assert_allclose(path["cv_mse"], scores, rtol=1e-6)
    assert result.metrics["alpha"] == path["alpha"][int(np.argmin(scores))]


def test_the_table_of_metrics_has_exactly_those_that_runs_give(fit):
    fits = [{}, {"model": "ridge", "solver": "gd", "alpha": 1}, {"by": "g"}, {"model": "quantile"}]
    runs = [fit(sample(300), features=["a"], fit=each, split={"test": 0.2, "folds": 3}) for each in fits]
    runs.append(fit(sample(30).with_row_index("t"), split={}, forecast={"time": "t", "horizon": 2}))
    runs.append(fit(sample(300), features={"g": {"absorb": True}}))
    runs.append(fit(sample(300), split={"test": 0.2}, evaluate={"gates": {"drift_max": {"max": 9}}}))
    assert {name for run in runs for name in run.metrics} == set(METRICS)


def test_the_search_finds_the_true_degree_in_one_read(fit, monkeypatch):
    passes, original = [], Stream.map
    monkeypatch.setattr(
        Stream, "map", lambda self, task, doing, merge=False: passes.append(doing) or original(self, task, doing, merge)
    )
    data = sample(40_000).with_columns(y=pl.col("y") + pl.col("b") ** 2)
    grid = {"features.b.degree": [1, 2], "fit.model": ["ols", "ridge"], "fit.alpha": [1, 10]}
    result = fit(data, features=["a", "b", "g"], search=grid, split={"test": 0.2})
    assert result.choices == {"features.b.degree": 2, "fit.model": "ols"}
    assert result.candidates.height == 6  # alpha does not apply to ols
    assert passes == ["Reading", "Evaluating"]
    alone = fit(data, features={"a": {}, "b": {"degree": 2}, "g": {}}, split={"test": 0.2, "folds": 5})
    assert result.metrics == approx(alone.metrics)


def test_a_candidate_that_cannot_be_fitted_loses(fit):
    result = fit(sample(), fit={"solver": "gd"}, search={"fit.learning_rate": [50, 0.3]})
    assert result.choices == {"fit.learning_rate": 0.3}
    assert "diverged" in result.candidates["note"][0]


def test_lasso_by_group_equals_separate_fits(fit):
    settings = {"model": "lasso", "alpha": 0.8}
    together = fit(sample(), fit={**settings, "by": "g"}).coefficients
    for (name,), part in sample().group_by("g"):
        assert_allclose(
            together.filter(g=name)["estimate"], fit(part.drop("g"), fit=settings).coefficients["estimate"], atol=1e-9
        )


def test_too_few_groups_for_the_folds(fit):
    with pytest.raises(DataError, match="too few training groups to fill 5 folds"):
        fit(sample(), split={"method": "group", "column": "g", "test": 0, "folds": 5})


def test_a_candidate_cannot_win_by_leaving_the_hard_groups_unfitted(fit):
    random = np.random.default_rng(0)
    group = np.r_[np.zeros(400), np.arange(1, 21).repeat(5)]
    data = pl.DataFrame(random.normal(size=(500, 5)), list("xpqrs")).with_columns(g=group)
    data = data.with_columns(y=20 * pl.col("x") + random.normal(size=500) * np.where(group, 3, 1))
    assert fit(data, fit={"by": "g"}, search={"features": [["x"], list("xpqrs")]}).choices == {"features": ["x"]}
