"""Advice is tried before it is given, runs as printed, and starts from the root cause."""

import json
import re
import shlex

import numpy as np
import polars as pl
import pytest

import lrpipe
from tests.support import ROOT, cli, finding, job, public, sample


def followed(config, data):
    """The results of taking each piece of advice in turn, until none is left."""
    results, overrides = [], {}
    for _ in range(12):
        results.append(lrpipe.run(config, data, overrides=overrides, out="out", track=False))
        changes = next((each.changes for each in results[-1].findings if each.changes), None)
        if not changes:
            return results
        overrides |= changes
    raise AssertionError("the advice goes round in circles")


def names(result):
    return [each.name for each in result.findings]


def line(rows, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=rows)
    return pl.DataFrame({"x": x, "y": 2 * x + random.normal(size=rows)})


def with_cell(data, name, row, value):
    return data.with_columns(data[name].scatter(row, value))


def test_the_dearest_diamonds_have_intervals_that_hold_before_and_after_the_advice():
    results = followed({"target": "price"}, public("ggplot2", "diamonds"))
    for result in (results[0], results[-1]):
        assert result.coverage.row(-1)[-1] == pytest.approx(0.95, abs=0.02)
    assert results[-1].metrics["test_rmse"] < results[0].metrics["test_rmse"]


def test_advice_on_a_time_split_does_not_chase_the_trend():
    config = {
        "target": {"column": "sales", "transform": "log"},
        "features": {"date": {}, "month": {"type": "categorical"}},
        "fit": {"by": "city"},
        "split": {"method": "time", "column": "date"},
    }
    results = followed(config, public("ggplot2", "txhousing").drop_nulls("sales"))
    assert results[-1].metrics["test_rmse"] <= 1.05 * results[0].metrics["test_rmse"]
    assert "degree" not in finding(results[0], "curve")


@pytest.mark.parametrize("rows", [20_000, 300_000])
def test_one_mistyped_value_is_named_and_is_not_taken_for_a_curve(rows):
    data = with_cell(line(rows), "x", 12_345, 400.0)
    result = lrpipe.run(job(data, split={"test": 0}), track=False)
    assert names(result) == ["outliers"]
    text = result.findings[0].text
    assert re.search(r'job.csv, line 12,347, where "x" is 400', text)
    import statsmodels.api as sm

    influence = sm.OLS(data["y"].to_numpy(), sm.add_constant(data["x"].to_numpy())).fit().get_influence()
    cook = influence.cooks_distance[0].max()
    assert float(re.search(r"distance of ([\d,]+)", text)[1].replace(",", "")) == pytest.approx(cook, rel=0.01)
    shown = re.search(r"distance shown is ([\d.e+]+);", (result.folder / "report.html").read_text())[1]
    assert float(shown) == pytest.approx(cook, rel=0.06)


@pytest.mark.parametrize("row", [150_002, 150_003])  # the second is held out
def test_a_placeholder_is_found_wherever_it_is(row):
    result = lrpipe.run(job(with_cell(line(200_000), "x", row, -999.0)), track=False)
    assert f"job.csv, line {row + 2:,}." in finding(result, "placeholder")
    assert names(result) == ["placeholder"]


def test_one_house_that_ruins_the_held_out_score_is_named(fit):
    data = public("modeldata", "ames").select("Gr_Liv_Area", "Total_Bsmt_SF", "Year_Built", y="Sale_Price")
    target = {"column": "y", "transform": "log"}
    results = (fit(data, target=target, split={"seed": seed}) for seed in range(30))
    result = next(each for each in results if each.metrics["test_r2"] < 0)
    worst = result.predictions.sort((pl.col("actual") - pl.col("prediction")).abs())["row"][-1]
    named = f'row {worst + 1:,}, where "Total_Bsmt_SF" is {data["Total_Bsmt_SF"][worst]}'
    assert named in finding(result, "held_out_outliers")
    assert "overfitting" not in names(result)


def test_a_fit_that_is_good_on_the_log_scale_is_said_to_be(fit):
    data = public("ggplot2", "diamonds").select("carat", "cut", "color", y="price")
    result = fit(data, target={"column": "y", "transform": "log"}, split={})
    assert re.search(
        r"R² is 0.8[67] on the log scale.*--set features.carat.transform=log", finding(result, "log_scale")
    )
    assert "no_signal" not in names(result)


def test_heavy_tails_do_not_lead_to_huber_or_to_dropping_held_out_rows():
    data = public("Ecdat", "MedExp")
    results = followed({"target": "med"}, data)
    assert not re.search("huber|where:|load.where|filter", " ".join(each.advice for each in results[0].findings))
    assert results[-1].predictions["prediction"].mean() == pytest.approx(data["med"].mean(), rel=0.25)


def test_autocorrelation_is_found_and_still_told_once_the_errors_allow_for_it():
    data = public("datasets", "Seatbelts").select("drivers", "kms", "PetrolPrice").with_row_index("t")
    config = {"target": "drivers", "features": ["kms", "PetrolPrice"], "split": {"method": "time", "column": "t"}}
    first, *_, last = followed(config, data)
    from statsmodels.stats.stattools import durbin_watson

    train = data.head(first.metrics["rows_train"])
    expected = durbin_watson((train["drivers"] - first.model.predict(train)["prediction"]).to_numpy())
    for result in (first, last):
        assert f"statistic is {expected:.1f}" in finding(result, "autocorrelation")


def test_three_clusters_are_too_few(fit):
    data = sample().filter(pl.col("g") != "s")
    result = fit(data, features=["a", "b"], evaluate={"std_errors": {"cluster": "g"}})
    assert "only 3 clusters" in finding(result, "few_clusters")


def test_an_alpha_at_the_edge_of_its_grid_is_noted(fit):
    data = line(500).with_columns(y=1000 * pl.col("x") + pl.col("y").reverse() / 100)
    assert "least of those tried" in finding(fit(data, fit={"model": "lasso"}), "alpha_at_edge")


def test_a_row_that_a_deficient_fit_cannot_estimate_is_noted(fit):
    data = with_cell(line(100).with_columns(twin="x"), "twin", 99, 0.5).with_row_index("t")
    result = fit(data, features=["x", "twin"], split={"method": "time", "column": "t"})
    assert "1 held-out row" in finding(result, "inestimable")
    notes = result.model.predict(data.tail(2))["note"]
    assert notes[0] is None
    assert notes[1]


def test_bias_and_a_bad_slice_and_a_bad_group_are_named(fit):
    data = sample(4000).with_row_index("t")
    moved = data.with_columns(y=pl.col("y") + 4 * (pl.col("t") >= 3200))
    result = fit(moved, features=["a", "b", "g"], split={"method": "time", "column": "t"})
    assert float(re.search(r"are ([\d.]+) too low", finding(result, "bias"))[1]) == pytest.approx(4, abs=0.4)
    noisy = data.with_columns(y=pl.when(g="q").then(pl.col("y").shuffle(0) * 3 - 250).otherwise("y"))
    assert '"g" is "q".' in finding(
        fit(noisy, features=["a", "b", "g"], split={}, evaluate={"slices": ["g"]}), "worse_slices"
    )
    turned = data.with_columns(b=pl.when(pl.col("t") >= 3200, g="q").then(-pl.col("b")).otherwise("b"))
    result = fit(turned, features=["a", "b"], fit={"by": "g"}, split={"method": "time", "column": "t"})
    assert 'for "q"' in finding(result, "worse_groups")


def test_an_interaction_is_advised_with_its_gain(fit):
    data = sample(3000).with_columns(y=pl.col("y") + 0.15 * pl.col("b") * (pl.col("a") - 50))
    first, last = followed({"target": "y"}, data)
    # The product's SD is 0.15 × 2 × 10, as large as the noise's, so the RMSE should fall by 1 − 1/√2.
    assert float(re.search(r"RMSE by (\d+)%", finding(first, "interaction"))[1]) == pytest.approx(29, abs=3)
    assert last.findings == []


def test_advice_is_the_same_whatever_the_held_out_rows_hold(fit):
    data = sample(2000).with_columns(y=pl.col("y") + pl.col("b") ** 2)
    first = fit(data, split={})
    is_held_out = pl.int_range(pl.len()).is_in(first.predictions["row"].to_list())
    other = fit(data.with_columns(y=pl.when(is_held_out).then(pl.col("y").shuffle(1)).otherwise("y")), split={})
    assert finding(other, "curve") == finding(first, "curve")
    assert "--set" in finding(first, "curve")


@pytest.mark.parametrize("config", ["housing", "housing_gd"])
def test_the_advice_on_an_example_runs_as_it_is_printed(config):
    command = ["run", ROOT / f"configs/{config}.yaml", "--no-track", "--json"]
    first = json.loads(cli(*command).stdout)
    printed = [
        each["advice"][each["advice"].index("--set") :] for each in first["findings"] if "--set" in each["advice"]
    ]
    assert printed
    for options in printed:
        after = json.loads(cli(*command, *shlex.split(options)).stdout)
        assert after["metrics"]["train_rmse"] <= first["metrics"]["train_rmse"]


def test_a_mistyped_value_is_named_among_absorbed_levels(fit):
    data = with_cell(line(1500), "x", 7, 5500.0).with_columns(id=pl.int_range(pl.len()) % 100)
    result = fit(data, features={"x": {}, "id": {"absorb": True}})
    assert names(result) == ["outliers"]
    assert 'row 8, where "x" is 5500' in result.findings[0].text


def test_a_constant_target_is_told_and_its_rounding_is_not_judged(fit):
    assert names(fit(sample(1500).with_columns(y=3.0), split={})) == ["constant_target"]


def test_a_grid_that_is_too_narrow_is_not_blamed_on_the_features(fit):
    data = line(500).filter(pl.col("x").abs() < 2).with_columns(y=pl.col("y") + 3 * pl.col("x") ** 3)
    result = fit(data, features=["x"], search={"features.x.degree": [1, 2]})
    assert "search's values of features.x.degree" in finding(result, "curve")


@pytest.mark.parametrize("settings", [{"model": "quantile", "quantile": 0.9}, {"model": "huber"}, {"model": "ridge"}])
def test_every_estimator_names_a_mistyped_feature_and_is_quiet_without_one(fit, settings):
    assert 'row 8, where "x" is 5500' in finding(fit(with_cell(line(1500), "x", 7, 5500.0), fit=settings), "outliers")
    assert "outliers" not in names(fit(line(1500), fit=settings))
