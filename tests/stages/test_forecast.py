"""Forecasts: their times, their treatment of untidy series, their backtests and their saved models."""

import datetime as dt
import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import lrpipe
from lrpipe.series.grids import Clock, Months, Numbers
from lrpipe.series.known import Holidays
from tests.support import ROOT, cli, finding, job, public


def sales(series=6, steps=96, season=12, seed=0, every="1mo", start=dt.datetime(2012, 1, 1), noise=1.0):
    """Each shop has its own size, trend and season."""
    random, t = np.random.default_rng(seed), np.arange(steps)
    times = pl.datetime_range(
        start, pl.lit(start).dt.offset_by(f"{steps * int(every[0])}{every[1:]}"), every, eager=True
    )
    parts = []
    for shop in range(series):
        shape = 100 + random.uniform(0, 30) * t / steps + 15 * np.sin(2 * np.pi * t / season + shop)
        y = (shape + random.normal(0, 3 * noise, steps)) * (1 + shop)
        parts.append(pl.DataFrame({"shop": f"s{shop}", "date": times[:steps], "y": y}))
    return pl.concat(parts)


@pytest.fixture
def run(fit):
    def forecast(rows, horizon=6, more=None, **settings):
        series = ["shop"] if "shop" in rows.columns else []
        return fit(
            rows, split={}, forecast={"time": "date", "series": series, "horizon": horizon, **settings}, **more or {}
        )

    return forecast


def beside_actuals(result, rows):
    keys = result.forecast.columns[:-4]
    return result.forecast.with_columns(pl.col("date").cast(rows["date"].dtype)).join(rows, keys)


def test_the_forecast_is_near_the_truth_and_beats_seasonal_naive(run):
    rows = sales(40, 108)
    result = run(rows.filter(pl.col("date").dt.year() < 2020), 12)
    assert result.forecast.columns == ["shop", "date", "step", "prediction", "lower", "upper"]
    both = beside_actuals(result, rows)
    assert both.height == 40 * 12
    assert ((both["prediction"] / both["y"] - 1).abs().mean()) < 0.027  # the noise alone gives 0.021
    assert both["y"].is_between(both["lower"], both["upper"]).mean() == pytest.approx(0.95, abs=0.04)
    assert result.metrics["test_mase"] < 0.85 * result.metrics["baseline_mase"]
    assert not result.findings
    assert_frame_equal(pl.read_csv(result.folder / "forecast.csv", try_parse_dates=True), result.forecast)


def test_the_backtests_metrics_are_those_of_its_forecasts(run):
    rows = sales()
    result = run(rows)
    tested = result.predictions.with_columns(pl.col("origin", "date").cast(pl.Datetime("us")))
    scales = rows.select(
        "shop", origin="date", scale=pl.col("y").diff(12).abs().cumulative_eval(pl.element().mean()).over("shop")
    )
    year_before = rows.select("shop", pl.col("date").dt.offset_by("1y"), before="y")
    tested = tested.join(scales, ["shop", "origin"]).join(year_before, ["shop", "date"]).join(rows, ["shop", "date"])
    error = pl.col("prediction") - pl.col("y")
    metrics = {
        "test_mase": (error.abs() / pl.col("scale")).mean(),
        "baseline_mase": ((pl.col("before") - pl.col("y")).abs() / pl.col("scale")).mean(),
        "test_wape": error.abs().sum() / pl.col("y").sum(),
        "test_bias": error.mean(),
        "test_mse": (error**2).mean(),
        "test_coverage": pl.col("y").is_between("lower", "upper").mean(),
    }
    assert {name: result.metrics[name] for name in metrics} == pytest.approx(
        tested.select(**metrics).row(0, named=True)
    )
    for key, table in (("step", result.steps), ("shop", result.series)):
        assert_frame_equal(table.select(key, *metrics), tested.group_by(key).agg(**metrics).sort(key))


@pytest.mark.parametrize("seed", range(4))
def test_values_after_an_origin_cannot_change_the_forecast_from_it(run, seed):
    random = np.random.default_rng(seed)
    rows = sales(4, 70, seed=seed).with_columns(promo=random.random(280) < 0.2).filter(random.random(280) < 0.95)
    rows = pl.concat([rows, sales(4, 76).filter(pl.col("date") > rows["date"].max()).with_columns(y=None, promo=False)])
    settings = {"features": ["promo"]} if seed % 2 else {}
    before = run(rows, more=settings).predictions
    origin = before["origin"].unique().sort()[int(random.integers(12))]
    wild = pl.col("y") * random.normal(0, 50, rows.height)
    after = run(
        rows.with_columns(y=pl.when(pl.col("date") > origin).then(wild).otherwise("y")), more=settings
    ).predictions
    assert_frame_equal(
        *(each.filter(pl.col("origin") <= origin).drop("actual") for each in (before, after)), rel_tol=1e-9
    )
    assert not np.allclose(before["prediction"], after["prediction"])


def test_the_order_of_rows_and_the_batches_make_no_difference(run, small_batches):
    rows = sales()
    expected = run(rows)
    small_batches()
    assert_frame_equal(run(rows.sample(fraction=1, shuffle=True, seed=1)).forecast, expected.forecast)


def days(*weekdays):
    return [
        day for day in pl.date_range(dt.date(2020, 1, 1), dt.date(2020, 4, 24), eager=True) if day.weekday() in weekdays
    ]


@pytest.mark.parametrize(
    ("times", "season", "following"),
    [
        (sales(1, 200, every="1h")["date"], 24, dt.datetime(2012, 1, 9, 8)),
        (days(*range(7)), 7, dt.date(2020, 4, 25)),
        (days(*range(5)), 5, dt.date(2020, 4, 27)),
        (days(2), 52, dt.date(2020, 4, 29)),
        (sales(1, 25)["date"].dt.month_end(), 12, dt.date(2014, 2, 28)),
        (sales(1, 20, every="3mo", start=dt.datetime(2012, 2, 15))["date"], 4, dt.date(2017, 2, 15)),
        (sales(1, 10, every="1y")["date"], 1, dt.date(2022, 1, 1)),
        (sales(1, 25)["date"].dt.strftime("%Y-%m"), 12, dt.date(2014, 2, 1)),
        (range(1990, 2020, 2), 1, 2020),
        ((2000 + np.arange(30) / 12).round(3), 12, 2002.5),
    ],
)
def test_the_step_and_the_season_are_read_from_the_times(run, times, season, following):
    result = run(pl.DataFrame({"date": times}).with_columns(y=pl.int_range(pl.len()).sin() + 5))
    assert (result.model.plan.season, result.forecast["date"][0]) == (season, following)


def test_days_in_a_zone_whose_clocks_change_are_still_days(run):
    rows = sales(1, 200, 7, every="1d").with_columns(pl.col("date").dt.replace_time_zone("Europe/Berlin"))
    assert_allclose(run(rows).forecast["prediction"], run(sales(1, 200, 7, every="1d")).forecast["prediction"])


def test_a_given_step_takes_any_time_within_it(run):
    rows = sales(1, 40).drop("shop")
    moved = rows.with_columns(pl.col("date") + pl.duration(days=np.random.default_rng(0).integers(0, 27, 40)))
    assert_allclose(
        run(moved, every="1mo", season=6).forecast["prediction"], run(rows, season=6).forecast["prediction"]
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            lambda rows: pl.concat([rows, rows[100]]),
            r'"s1" at 2012-04-10 has 2 rows: job\.csv, line 102; job\.csv, line 202',
        ),
        (
            lambda rows: rows.with_columns(rows["date"].scatter(5, dt.datetime(2012, 1, 6, 13))),
            "13:00:00 is off that grid",
        ),
        (lambda rows: rows.with_columns(rows["date"].scatter(5, dt.datetime(1012, 1, 6))), "longest gap is 1012-01-06"),
        (lambda rows: rows.with_columns(date=pl.col("date").dt.strftime("%Y%m%d")), "look like dates"),
        (lambda rows: rows.filter(pl.col("date").dt.ordinal_day() < 4), "at most 3 steps"),
        (lambda rows: rows.with_columns(date=pl.lit("soon")), "forecasts need dates or numbers"),
    ],
)
def test_times_that_are_not_a_series_are_refused_by_name(change, words):
    rows = sales(2, 100, every="1d").with_columns(pl.col("date") + pl.duration(days=100 * (pl.col("shop") == "s1")))
    config = job(change(rows), forecast={"time": "date", "series": "shop", "horizon": 3})
    with pytest.raises(lrpipe.DataError, match=words):
        lrpipe.run(config, track=False)


def test_gaps_and_short_constant_zero_late_and_ended_series(run):
    rows, of, t = sales(8), pl.col("shop").is_in, pl.int_range(pl.len()).over("shop")
    rows = rows.with_columns(t=t, y=pl.when(of(["s0"])).then(7.0).when(of(["s1"])).then(0.0).otherwise("y"))
    lost = (of(["s2"]) & pl.col("t").is_in([40, 41, 42, 93])) | (of(["s3"]) & (pl.col("t") < 93))
    lost |= (of(["s4"]) & (pl.col("t") > 60)) | (of(["s5"]) & (pl.col("t") > 93))
    result, whole = run(rows.filter(~lost)), run(rows)
    found, expected = (each.forecast.partition_by("shop", as_dict=True) for each in (result, whole))
    assert ("s4",) not in found
    assert result.forecast["date"].n_unique() == 6
    assert found["s0",].select("prediction", "lower", "upper").unique().rows() == [pytest.approx((7, 7, 7))]
    assert not found["s1",].select("prediction", "lower", "upper").to_numpy().any()
    for shop in ("s2", "s5"):  # a lag that slid across the gap would put the season out of step
        assert_allclose(found[shop,]["prediction"], expected[shop,]["prediction"], rtol=0.04)
    assert_allclose(found["s3",]["prediction"], rows.filter(shop="s3")["y"].tail(3).mean(), rtol=0.1)
    assert '6 steps in "s2", "s5"' in finding(result, "gaps")
    assert '"s3"' in finding(result, "short_series")
    assert '"s4"' in finding(result, "ended_series")


def test_gaps_can_be_zeros_and_counts_add_up(run):
    rows = sales(100, 150, every="1d").with_columns(y=np.random.default_rng(0).poisson(0.4, 15_000))
    rows = rows.with_columns(y=pl.when(pl.col("date") == pl.col("date").min()).then(1).otherwise("y"))
    result = run(rows.filter(pl.col("y") > 0), gaps="zero")
    assert_frame_equal(result.forecast, run(rows).forecast)
    assert result.forecast["prediction"].mean() == pytest.approx(0.4, rel=0.15)
    assert result.forecast["lower"].min() == 0


def test_series_that_end_at_their_own_times_are_each_forecast_from_there(run):
    rows = sales(5).with_columns(
        pl.col("date").dt.offset_by(pl.format("-{}y", 2 * pl.col("shop").str.slice(1).cast(int)))
    )
    result = run(rows)
    assert_allclose(result.forecast["prediction"], run(sales(5)).forecast["prediction"])
    assert finding(result, "staggered_series")


def test_a_series_that_crosses_zero_and_a_clean_trend(run):
    t = np.arange(132)
    for y in (10 * np.sin(t * np.pi / 6) + 1, 10 + 2 * t + 5 * np.sin(t * np.pi / 6)):
        noisy = y + np.random.default_rng(0).normal(0, 0.2, 132)
        assert_allclose(
            run(pl.DataFrame({"date": t, "y": noisy})[:120], 12, season=12).forecast["prediction"], y[120:], atol=3
        )


def promoted(as_share):
    rows = sales(8, 310, 7, every="1d").with_columns(promo=np.random.default_rng(1).random(8 * 310) < 0.15)
    rows = rows.with_columns(y=pl.col("y") + pl.col("promo") * (0.4 * pl.col("y") if as_share else 80))
    return rows, rows.with_columns(y=pl.when(pl.col("date") < dt.date(2012, 10, 27)).then("y"))


@pytest.mark.parametrize("as_share", [True, False])
def test_a_feature_that_is_known_in_advance_is_used(run, as_share):
    rows, known = promoted(as_share)
    both = beside_actuals(run(known, 10, {"features": ["promo"]}), rows).filter("promo")
    assert both.height > 5
    assert (both["prediction"] / both["y"] - 1).abs().mean() < 0.04


def test_missing_future_values_are_named(run):
    rows = promoted(True)[1].filter((pl.col("shop") != "s3") | (pl.col("date") != dt.date(2012, 10, 29)))
    with pytest.raises(lrpipe.DataError, match='"promo" is missing for 1 of 80 forecasts, such as "s3" at 2012-10-29'):
        run(rows, 10, {"features": ["promo"]})


def test_holidays_are_learned_by_name(run):
    rows = sales(4, 1100, 7, every="1d").with_columns(day=pl.col("date").dt.strftime("%m-%d"))
    rows = rows.with_columns(y=pl.col("y") * pl.col("day").replace_strict({"12-25": 0.3, "07-04": 1.5}, default=1))
    result = run(rows.filter(pl.col("date") < dt.date(2014, 12, 20)), 10, holidays="US")
    both = beside_actuals(result, rows)
    assert_allclose(both["prediction"], both["y"], rtol=0.2)
    assert "holiday=Christmas Day" in result.coefficients["term"]
    with pytest.raises(lrpipe.ConfigError, match="not a known country"):
        run(rows, holidays="Narnia")


@pytest.mark.parametrize(("every", "day"), [("1mo", "month_end"), ("1mo", "mid_month"), ("3mo", "month_end")])
def test_a_months_holidays_do_not_depend_on_the_day_that_names_it(run, every, day):
    rows = sales(3, 60, 4, every=every)
    last_day = pl.col("date").dt.offset_by(every) - dt.timedelta(days=1)
    renamed = rows.with_columns(last_day if day == "month_end" else pl.col("date") + dt.timedelta(days=14))
    found, expected = (run(each, holidays="GB") for each in (renamed, rows))
    assert_frame_equal(found.coefficients, expected.coefficients)
    assert_allclose(found.forecast["prediction"], expected.forecast["prediction"])


def test_good_friday_of_2024_is_in_the_month_that_ends_on_31_march():
    february_to_april = (2024 - 1970) * 12 + np.arange(1, 4)
    found = Holidays(region="GB", names=("Good Friday",)).columns(Months(first=0, step=1, day=31), february_to_april)
    assert found[-1].tolist() == [0, 1, 0]


def test_a_series_column_may_have_the_name_of_a_metric(fit):
    rows = sales(2).rename({"shop": "test_bias"})
    result = fit(rows, split={}, forecast={"time": "date", "series": "test_bias", "horizon": 2})
    assert result.series["input_test_bias"].to_list() == ["s0", "s1"]


def test_texas_house_sales_beat_the_same_month_last_year(run):
    rows = public("ggplot2", "txhousing").select(shop="city", date="date", y="sales")
    metrics = run(rows, 12).metrics
    assert metrics["test_wape"] < metrics["baseline_wape"]


def test_losing_to_seasonal_naive_is_a_finding(run):
    y = np.tile([5.0, 9, 2, 14], 20) + np.where(np.arange(80) == 9, 3, 0)
    y[30::17] += 6
    assert "Repeating the last season did better" in finding(
        run(pl.DataFrame({"date": range(80), "y": y}), season=4), "worse_than_naive"
    )


def test_a_saved_model_forecasts_from_newer_history_by_every_route(monkeypatch):
    import mlflow

    rows = sales().with_columns(pl.col("date").dt.date())
    track = {"register": "sales", "promote": {"alias": "champion", "tolerance": 0.5}}
    config = job(rows, forecast={"time": "date", "series": "shop", "horizon": 6}, track=track)
    first = lrpipe.run(config, overrides={"load.as_of": "2018-06-30"})
    assert first.forecast["date"].min() == dt.date(2018, 7, 1)
    model = lrpipe.load_model(first.folder)
    assert_frame_equal(model.forecast(rows, as_of=dt.date(2018, 6, 30)), first.forecast)
    expected = model.forecast(rows)
    assert expected["date"].min() == dt.date(2020, 1, 1)
    cli("forecast", "models:/sales@champion", "job.csv", "--out", "next.parquet")
    assert_frame_equal(pl.read_parquet("next.parquet"), expected)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", first.record["mlflow"]["uri"])
    served = mlflow.pyfunc.load_model("models:/sales@champion").predict(rows.to_pandas())
    assert_allclose(served["prediction"], expected["prediction"])
    assert "Use lrpipe forecast" in cli("predict", first.folder, "job.csv", "--out", "x.csv", code=2).stderr
    rerun = lrpipe.run(first.folder / "config.yaml", track=False)
    assert_frame_equal(rerun.forecast, first.forecast)
    assert json.loads(cli("compare", first.folder, rerun.folder, "--json").stdout)["comparable"]

    later = lrpipe.run(config)
    last = later.predictions.filter(pl.col("origin") == pl.col("origin").max())
    assert later.record["promotion"]["decision"] == "promote"
    assert later.record["promotion"]["comparison"]["rows"] == last["shop"].n_unique()
    assert lrpipe.run(config, overrides={"load.as_of": "2019-01-31"}).record["promotion"]["decision"] == "keep"
    with pytest.raises(lrpipe.GateError, match="another horizon"):
        lrpipe.run(config, overrides={"forecast.horizon": 3})
    with pytest.raises(lrpipe.GateError, match="gate test_mase failed"):
        lrpipe.run(config, overrides={"evaluate.gates.test_mase.max": 0.01})


def test_a_holder_whose_days_began_at_another_hour_is_refused_in_words():
    rows = sales(2, 60, 7, every="1d")
    settings = {
        "forecast": {"time": "date", "series": "shop", "horizon": 3},
        "track": {"register": "s", "promote": "a"},
    }
    lrpipe.run(job(rows, **settings))
    with pytest.raises(lrpipe.GateError, match="09:00:00 is off that grid"):
        lrpipe.run(job(rows.with_columns(pl.col("date") + dt.timedelta(hours=9)), **settings))


def test_a_stored_forecaster_forecasts_as_when_it_was_saved():
    folder = ROOT / "tests/fixtures/format-2/forecast"
    found = lrpipe.load_model(folder / "model.json").forecast(pl.read_csv(folder / "data.csv"))
    assert_frame_equal(found, pl.read_csv(folder / "forecast.csv", try_parse_dates=True), rel_tol=1e-8)


@pytest.mark.parametrize(
    "settings",
    [
        {"fit": {"model": "lasso"}},
        {"search": "auto"},
        {"features": {"x": {"degree": 2}}},
        {"evaluate": {"slices": "a"}},
    ],
)
def test_what_does_not_apply_is_refused(run, settings):
    with pytest.raises(lrpipe.ConfigError, match="does not apply to a forecast"):
        run(sales(), more=settings)


def test_only_the_option_that_does_not_apply_is_named(run):
    with pytest.raises(lrpipe.ConfigError, match=r"features\.x\.missing") as refusal:
        run(sales(), more={"features": {"x": {"transform": "log", "missing": "mean"}}})
    assert "features.x.transform" not in str(refusal.value)


def test_a_time_belongs_to_the_day_or_the_span_that_it_falls_in():
    hour = 3600e6
    assert Clock(first=9 * hour, step=24 * hour).steps(np.array([0, 7, 9, 23, 24]) * hour).tolist() == [0, 0, 0, 0, 1]
    assert Numbers(first=0, step=10).steps(np.array([300, 309, 310])).tolist() == [30, 30, 31]


def test_a_target_too_large_to_multiply_is_refused(run):
    rows = sales(2)
    with pytest.raises(lrpipe.FitError, match="too large to multiply"):
        run(rows.with_columns(rows["y"].scatter(5, -1e200)))
