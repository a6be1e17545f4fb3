"""`search: auto`."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
import yaml
from numpy.testing import assert_allclose

import lrpipe
from tests.support import cli, curves, job, logged_runs, predicted, sample


def prices(rows=2000, seed=0):
    """A product of effects, in which the two numbers interact and a missing age matters."""
    random = np.random.default_rng(seed)
    a, b, age = random.uniform(0, 1, (3, rows))
    town, is_known = random.integers(0, 40, rows), random.random(rows) > 0.1
    logs = np.sin(5 * a) + 3 * (a - 0.5) * (b - 0.5) + random.normal(0, 0.3, 40)[town] + 0.4 * is_known
    frame = pl.DataFrame({"a": a, "b": b, "age": np.where(is_known, age, np.nan), "town": [f"t{at}" for at in town]})
    return frame.fill_nan(None).with_columns(y=np.exp(logs + random.normal(0, 0.1, rows)))


def chosen(result):
    return yaml.safe_load((result.folder / "chosen.yaml").read_text())


def test_it_finds_the_scale_the_curve_the_pair_and_the_gaps_and_says_so():
    done = cli("run", job(prices(), search="auto"), "--out", "out")
    found = yaml.safe_load(Path("out/chosen.yaml").read_text())
    assert found["target"]["transform"] == "log"
    assert found["features"]["a"]["smooth"]
    assert found["features"]["age"]["missing"] == "indicator"
    assert found["features"]["town"] == {"shrink": True}
    assert found["interactions"][0] == ["a", "b"]
    for words in ("the log of y", "an effect for missing age", "curves for a", "a × b", "1,600 training rows"):
        assert words in done.stdout
    (run,) = logged_runs()
    assert run.data.params["search"] == "auto"
    assert run.data.metrics["test_r2"] > 0.96

    expected = lrpipe.load_model("out").predict(prices()).select("prediction", "lower", "upper")
    for config in ("out/chosen.yaml", "out/config.yaml"):
        again = lrpipe.run(config, track=False).model.predict(prices())
        assert_allclose(again.select(expected.columns), expected, rtol=1e-8)


@pytest.mark.parametrize("seed", range(4))
def test_it_keeps_the_plain_model_when_that_is_true(fit, seed):
    rows = sample(3000, seed)
    result = fit(rows, search="auto")
    assert [words for words, _ in result.auto.steps] == ["the plain model"]
    assert_allclose(predicted(result, rows), predicted(fit(rows), rows))


def test_nothing_in_the_held_out_rows_changes_the_choice(fit):
    rows = prices().with_columns(side=pl.Series(["train", "train", "train", "test"] * 500))
    is_test = pl.col("side") == "test"
    wrecked = rows.with_columns(y=pl.when(is_test).then(-pl.col("a")).otherwise("y"), b=pl.when(~is_test).then("b"))
    first, second = (fit(each, search="auto", split={"method": "column", "column": "side"}) for each in (rows, wrecked))
    assert chosen(first) == chosen(second)
    assert_allclose(predicted(first, rows), predicted(second, rows))
    assert second.metrics["test_r2"] < 0
    with pytest.raises(lrpipe.DataError, match="transform: none"):
        fit(wrecked, search="auto", split={"method": "column", "column": "side"}, fit={"refit": True})


def test_it_leaves_alone_what_the_config_sets(fit):
    features = {"a": {"degree": 2}, "b": {"smooth": False}, "age": {"missing": 0.5}, "town": {"reference": "t1"}}
    settings = {"target": {"column": "y", "transform": "none"}, "features": features, "interactions": []}
    result = fit(prices(), search="auto", **settings)
    again = lrpipe.run(result.folder / "config.yaml", prices(), track=False)
    for config in (result.config, again.config):
        a, b, age, town = config.features.values()
        assert (config.target.transform, config.interactions) == ("none", ())
        assert (a.degree, a.smooth, b.smooth, age.missing, town.reference, town.shrink) == (
            2,
            False,
            False,
            0.5,
            "t1",
            False,
        )


@pytest.mark.parametrize("settings", [{"model": "ridge"}, {"model": "huber"}, {"solver": "gd"}, {"by": "half"}])
def test_with_a_fit_that_takes_no_curves_it_chooses_the_scale_and_the_gaps(fit, settings):
    rows = prices().with_columns(half=pl.col("a") > 0.5, y=pl.col("y") ** 0.1 * (4 * pl.col("b")).exp())
    result = fit(rows, search="auto", fit=settings)
    assert result.auto.is_limited
    assert result.config.target.transform == "log"
    assert chosen(result)["fit"].keys() >= settings.keys()
    assert not any(each.is_penalised for each in result.config.features.values())


def test_a_trend_in_time_is_not_clipped(fit):
    random = np.random.default_rng(0)
    x, t = random.uniform(-2, 2, 1000), np.arange(1000.0)
    rows = pl.DataFrame({"t": t, "age": t * 2, "x": x, "y": t / 100 - 5 + x**2 + random.normal(0, 0.2, 1000)})
    result = fit(rows, search="auto", features=["age", "x"], split={"method": "time", "column": "t"})
    assert result.metrics["test_rmse"] < 0.25


def test_under_a_group_split_it_does_not_learn_the_groups_by_their_features(fit):
    random = np.random.default_rng(0)
    shop, (a, b, own) = np.arange(4000) % 80, random.normal(size=(3, 80))
    rows = pl.DataFrame({"shop": shop, "a": a[shop], "b": b[shop], "y": (a + own)[shop] + random.normal(0, 0.1, 4000)})
    settings = {"split": {"method": "group", "column": "shop"}}
    assert fit(rows, search="auto", **settings).metrics["test_rmse"] < 1.03 * fit(rows, **settings).metrics["test_rmse"]


def test_a_value_that_was_never_missing_in_training_is_noted(fit):
    model = fit(prices(), search="auto").model
    scored = model.predict({"a": [None, 0.5], "b": [0.5, 0.5], "age": [0.5, None], "town": ["t1", "t1"]})
    assert scored["note"].to_list() == ["a is missing, as it never was in training", None]


@pytest.mark.parametrize("rows", [3, 8, 30])
def test_a_tiny_table_gets_a_model(fit, rows):
    frame = curves(rows).select("x", "line", y=pl.col("x") - pl.col("line"))
    assert_allclose(predicted(fit(frame, search="auto"), frame), frame["y"], atol=1e-4)


def test_another_word_is_refused(fit):
    with pytest.raises(lrpipe.ConfigError, match="search: must be auto, or a mapping"):
        fit(sample(), search="best")


def test_the_chosen_config_has_no_date_to_hold_a_window_still(fit):
    result = fit(sample(), search="auto", load={"as_of": "2026-06-30"})
    assert "as_of" not in (result.folder / "chosen.yaml").read_text()
