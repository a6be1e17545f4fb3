import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from polars.testing import assert_frame_equal

import lrpipe
from tests.support import ROOT, cli, day, finding, job, logged_runs, sample, write, write_day

NEW = sample(500, seed=1)


@pytest.fixture
def trained(fit):
    return fit(sample(), features=["a", "b"])


def judge(model, data, **options):
    return lrpipe.evaluate(model, data, track=False, **options)


def expected_metrics(rows, level=0.95):
    def design(frame):
        return np.c_[np.ones(frame.height), frame["a"], frame["b"]]

    found = sm.OLS(sample()["y"].to_numpy(), design(sample())).fit().get_prediction(design(rows))
    y, (lower, upper) = rows["y"].to_numpy(), found.conf_int(obs=True, alpha=1 - level).T
    errors = found.predicted_mean - y
    return {
        "test_mse": np.mean(errors**2),
        "test_r2": 1 - np.mean(errors**2) / y.var(),
        "test_mae": np.abs(errors).mean(),
        "test_bias": errors.mean(),
        "test_wape": np.abs(errors).sum() / np.abs(y).sum(),
        "test_coverage": np.mean((lower <= y) & (y <= upper)),
    }


def test_the_metrics_and_each_slices_agree_with_statsmodels(trained, small_batches):
    small_batches()
    NEW.write_csv("new.csv")
    result = judge(trained.folder, "new.csv", overrides={"evaluate.slices": ["g"], "evaluate.level": 0.8})
    expected = expected_metrics(NEW, 0.8)
    assert {name: result.metrics[name] for name in expected} == pytest.approx(expected)
    assert result.metrics["baseline_mse"] == pytest.approx(((NEW["y"] - sample()["y"].mean()) ** 2).mean())
    assert_frame_equal(pl.read_csv(result.folder / "slices.csv"), result.slices)
    assert result.slices["value"].to_list() == ["p", "q", "r", "s"]
    for row in result.slices.iter_rows(named=True):
        rows = NEW.filter(g=row["value"])
        assert {name: row[name] for name in expected} == pytest.approx(expected_metrics(rows, 0.8))
        assert row["rows"] == rows.height


def test_a_run_slices_its_held_out_rows(fit):
    result = fit(NEW, features=["a"], split={"test": 0.3}, evaluate={"slices": "g"})
    held = result.predictions.with_columns(g=NEW["g"].gather(result.predictions["row"]))
    expected = held.group_by("g").agg((pl.col("prediction") - pl.col("actual")).mean()).sort("g")
    assert result.slices["test_bias"].to_list() == pytest.approx(expected["prediction"].to_list())
    assert "g=p" in (result.folder / "report.html").read_text()


def test_drift_is_in_training_sds_and_a_gate_on_it_is_exit_5(trained):
    NEW.with_columns(pl.col("a") + 20).write_csv("new.csv")
    gate = "evaluate.gates.drift_max.max=1"
    found = json.loads(cli("evaluate", "run-0", "new.csv", "--set", gate, "--no-track", "--json", code=5).stdout)
    moved = (NEW["a"].mean() + 20 - sample()["a"].mean()) / sample()["a"].std(ddof=0)
    assert found["metrics"]["drift_max"] == pytest.approx(moved, rel=0.01)
    assert (found["drift"][0]["feature"], found["error"]["kind"]) == ("a", "GateError")
    assert "has drifted" in Path(found["folder"], "report.html").read_text()


def test_rows_without_an_actual_wait_and_rows_that_cannot_be_scored_are_bounded(trained):
    rows = NEW.with_columns(y=pl.when(pl.int_range(500) >= 100).then("y"), a=pl.when(pl.int_range(500) < 490).then("a"))
    result = judge(trained.model, rows)
    assert [result.metrics[f"rows_{fate}"] for fate in ("filtered", "test", "unscored")] == [100, 400, 10]
    assert result.metrics["test_mse"] == pytest.approx(expected_metrics(NEW[100:490])["test_mse"])
    assert result.predictions["row"].to_list() == list(range(100, 490))
    assert "100 rows" in finding(result, "no_actual")
    with pytest.raises(lrpipe.DataError, match="10 of 400 rows"):
        judge(trained.model, rows, max_unscored=0.01)
    with pytest.raises(lrpipe.NoRows, match="actuals have arrived"):
        judge(trained.model, rows[:100])
    with pytest.raises(lrpipe.DataError, match='no column "y"'):
        judge(trained.model, NEW.drop("y"))


def test_a_config_chooses_the_rows_and_the_saved_one_chooses_the_same_later(trained):
    days = [write_day(number) for number in range(1, 6)]
    write(f"lake/date={day(1)}/part.parquet", "damaged")
    config = write("new.yaml", "load: {path: lake, window: {column: date, last: 2d}, where: g <> 'p'}")
    screen = cli("evaluate", "run-0", config, "--as-of", day(4), "--out", "judged").stdout
    expected = expected_metrics(pl.concat(days[2:4]).filter(pl.col("g") != "p"))["test_mse"]
    (logged,) = logged_runs("lrpipe-evaluations")
    assert logged.data.metrics["test_mse"] == pytest.approx(expected) and "bias" in screen
    assert judge("run-0", "judged/config.yaml").metrics["test_mse"] == pytest.approx(expected)
    assert "Nothing was judged" in cli("evaluate", "run-0", config, "--no-track", "--allow-empty").stdout
    assert "--allow-empty" in cli("evaluate", "run-0", config, "--no-track", code=3).stderr


def test_an_evaluation_never_replaces_a_model(trained):
    with pytest.raises(lrpipe.ConfigError, match="holds a model's run"):
        judge(trained.folder, NEW, out=trained.folder)


def test_a_model_of_format_1_is_judged():
    folder = ROOT / "tests/fixtures/format-1"
    held = pl.read_parquet(folder / "run/predictions.parquet")
    result = judge(folder / "run", pl.read_csv(folder / "data.csv")[held["row"]])
    assert result.metrics["test_mse"] == pytest.approx(
        json.loads((folder / "run/metrics.json").read_text())["test_mse"]
    )


def test_a_failed_run_does_not_replace_a_good_one_and_does_not_score():
    config = job(sample(), evaluate={"gates": {"test_r2": {"min": 0.7}}, "level": 0.8})
    good = lrpipe.run(config, out="live", track=False)
    predictions = pl.read_parquet("live/predictions.parquet")
    with pytest.raises(lrpipe.GateError):
        lrpipe.run(config, out="live", track=False, overrides={"features": ["g"]})
    assert lrpipe.predict("live", "job.csv", "scored.csv").level == 0.8
    assert pl.read_csv("scored.csv")["upper"].to_list() == pytest.approx(good.model.predict(sample(), 0.8)["upper"])
    for reference in ("live.failed", "live.failed/model.json"):
        with pytest.raises(lrpipe.DataError, match='failed its gate on "test_r2"'):
            lrpipe.predict(reference, "job.csv", "scored.csv")
    lrpipe.run(config, out="live", track=False, overrides={"split.seed": 1})
    assert_frame_equal(good.predictions, predictions)


def test_the_training_rows_and_a_single_day_have_not_drifted(fit):
    rows = sample(1400).with_columns(date=pl.Series([day(1 + at % 28) for at in range(1400)]))
    gaps = rows.with_columns(a=pl.when(pl.col("b") > 0).then("a"))
    weighted = rows.with_columns(w=(pl.col("a") / 5).exp())
    calendar = {"derive": {"weekday": "extract(isodow from date)", "name": "strftime(date, '%a')"}}
    cases = [
        (fit(gaps, features={"a": {"missing": 0}}), gaps),
        (fit(weighted, features=["a"], fit={"weights": "w"}), weighted),
        (fit(rows, load=calendar, features=["weekday", "name", "b"]), rows.filter(date=day(7))),
    ]
    for result, new in cases:
        assert lrpipe.predict(result.model, new, "scored.csv").drifted == {}
        assert judge(result.model, new).metrics["drift_max"] < 0.5


def test_the_error_over_time_has_a_line_for_the_rmse_and_one_for_the_bias(trained):
    sample().with_columns(day=pl.date(2026, 6, 1 + pl.int_range(400) % 9)).write_csv("days.csv")
    result = judge(trained.folder, "days.csv", overrides={"evaluate.slices": ["day"]})
    plot = (result.folder / "plots/time.svg").read_text()
    assert len(set(re.findall(r'<polyline [^>]* stroke="(#\w+)"', plot))) == 2
    assert "</tspan> bias" in plot
