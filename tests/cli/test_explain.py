"""Importance, effects and `predict --explain`."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pytest import approx

import lrpipe
from tests.support import CURVES, ROOT, cli, curves, estimates, sample

LOG = {"column": "y", "transform": "log"}


def parts(scored):
    return scored.select("base", pl.selectors.starts_with("effect_")).to_numpy()


def test_a_lines_effect_is_its_slope_times_the_distance_from_the_mean(fit):
    rows = sample()
    result = fit(rows)
    found, scored = estimates(result), result.model.predict(rows, explain=True)
    levels = rows["g"].replace_strict({level: found.get(f"g={level}", 0.0) for level in "pqrs"})
    expected = {name: found[name] * (rows[name] - rows[name].mean()) for name in "ab"} | {"g": levels - levels.mean()}
    assert_allclose(scored["base"], rows["y"].mean())
    for name, effect in expected.items():
        assert_allclose(scored[f"effect_{name}"], effect, atol=1e-9)
    sizes = sorted(
        ((name, approx(each.std(ddof=0))) for name, each in expected.items()), key=lambda pair: -pair[1].expected
    )
    assert pl.read_csv(result.folder / "importance.csv").rows() == sizes
    assert result.model.importance(rows).rows() == sizes
    top = result.effects.filter(feature="a").row(-1, named=True)
    low, high = (
        estimates(result, end)["a"] * (rows["a"].max() - rows["a"].mean()) for end in ("conf_low", "conf_high")
    )
    assert (top["value"], top["conf_low"], top["conf_high"]) == approx((rows["a"].max(), low, high))


def test_under_a_log_effects_are_percentages(fit):
    rows = pl.DataFrame({"g": ["a", "b"] * 10, "y": [100.0, 400.0] * 10})
    result = fit(rows, target=LOG)
    assert result.effects.select("level", "effect").rows() == [("a", approx(-50)), ("b", approx(100))]
    assert result.importance.rows() == [("g", approx(100))]


def test_an_interaction_is_what_the_features_leave(fit):
    rows = sample().with_columns(y=pl.col("a") * pl.col("b"))
    scored = fit(rows, features=["a", "b"], interactions=[["a", "b"]]).model.predict(rows, explain=True)
    a, b = (rows[name] - rows[name].mean() for name in "ab")
    assert_allclose(scored["effect_a:b"], a * b, atol=1e-8)
    assert_allclose(scored["effect_a"], a * rows["b"].mean(), atol=1e-8)


@pytest.mark.parametrize("target", ["y", LOG])
@pytest.mark.parametrize(
    "settings",
    [
        {"features": CURVES, "interactions": [["x", "shop"], ["hour", "w"], ["shop", "half"]]},
        {"features": {"gappy": {"degree": 3, "missing": "mean"}}, "interactions": [["half", "gappy"], ["gappy", "w"]]},
        {
            "features": {"gappy": {"smooth": True, "missing": "indicator"}, "w": {"transform": "log"}},
            "fit": {"by": "half"},
        },
        {"features": ["x", "shop"], "fit": {"model": "lasso", "intercept": False}},
    ],
)
def test_the_parts_give_the_prediction_exactly_and_match_the_table_of_effects(fit, settings, target):
    rows = curves().with_columns(half=pl.col("w") > 1.2, gappy=pl.when(pl.col("line") < 1).then("x"))
    model = lrpipe.load_model(fit(rows, target=target, **settings).folder)
    scored = model.predict(pl.concat([rows, rows[:1].with_columns(shop=pl.lit("new"), x=9.0)]), explain=True)
    assert_allclose(parts(scored).sum(axis=1) if target == "y" else parts(scored).prod(axis=1), scored["prediction"])
    name = next(iter(settings["features"]))
    table = model.effects().filter(pl.col("value").is_not_null(), feature=name).head(3)
    effects = model.predict(rows[:3].with_columns(table["value"].alias(name), half=False), explain=True)[
        f"effect_{name}"
    ]
    assert_allclose(table["effect"], effects if target == "y" else 100 * (effects - 1), atol=1e-9)


def test_a_model_of_format_1_is_explained():
    folder = ROOT / "tests/fixtures/format-1"
    cli("predict", folder / "run", folder / "data.csv", "--explain", "--out", "scored.parquet")
    scored = pl.read_parquet("scored.parquet")
    assert scored.columns[-4:] == ["base", "effect_half", "effect_g", "effect_half:g"]
    assert_allclose(parts(scored).prod(axis=1), scored["prediction"])
    assert set(lrpipe.load_model(folder / "run").effects()["feature"]) == {"half", "g"}


def test_an_input_named_base_is_kept_and_a_row_that_is_not_scored_has_no_parts(fit):
    rows = sample().rename({"a": "base"})
    folder = fit(rows).folder
    rows.with_columns(pl.Series("b", np.r_[np.nan, rows["b"][1:]], nan_to_null=True)).write_csv("new.csv")
    cli("predict", folder, "new.csv", "--explain", "--out", "scored.csv")
    scored = pl.read_csv("scored.csv")
    assert_allclose(scored["input_base"], rows["base"])
    assert scored.select("base", "effect_base").row(0) == (None, None)


def test_a_model_with_no_features_is_its_base(fit):
    scored = fit(sample(), features=[]).model.predict(sample(), explain=True)
    assert_allclose(scored.select("prediction", "base"), np.full((400, 2), sample()["y"].mean()))
