import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

import lrpipe
from lrpipe.jobs.sync import sync
from tests.support import ROOT, cli, day, finding, held_out, job, logged_runs, sample, start, store, write_day

DATA = sample(900).with_columns(id=pl.int_range(900), part=pl.Series(["train", "train", "test"] * 300))
SPLITS = {
    "random": {},
    "group": {"method": "group", "column": "id"},
    "time": {"method": "time", "column": "id"},
    "column": {"method": "column", "column": "part"},
}


@pytest.fixture(scope="module")
def uri(tmp_path_factory):
    return f"sqlite:///{tmp_path_factory.mktemp('store')}/mlflow.db"


@pytest.fixture
def night(uri, tmp_path):
    """Retrain and try to promote, under a name of this test's own."""

    def run(data, features, promote=(), **sections):
        track = {"uri": uri, "register": tmp_path.name, "promote": {"alias": "champion", **dict(promote)}}
        return lrpipe.run(
            {"name": tmp_path.name, "target": "y", "features": features, "track": track, **sections}, data
        )

    run.champion = lambda: int(store(uri).get_registered_model(tmp_path.name).aliases["champion"])
    return run


@pytest.mark.parametrize("split", SPLITS.values(), ids=SPLITS)
def test_the_alias_moves_only_to_a_model_that_does_no_worse(night, split):
    assert "no holder yet" in night(DATA[:500], ["a"], split=split).record["promotion"]["reason"]
    assert night.champion() == 1
    night(DATA[:700], ["a", "b", "g"], split=split)
    assert night.champion() == 2
    assert night(DATA, ["b"], split=split).record["promotion"]["decision"] == "keep"
    assert night.champion() == 2


def test_both_errors_and_the_paired_interval_are_logged(night, uri, tmp_path):
    holder = night(DATA[:500], ["a", "g"]).model
    result = night(DATA, ["a", "b"])
    test = held_out(result, DATA)[1]
    new, old = ((model.predict(test)["prediction"] - test["y"]).to_numpy() ** 2 for model in (result.model, holder))
    logged = logged_runs(tmp_path.name, uri)[-1].data.metrics
    expected = [new.mean(), old.mean(), np.mean(new - old), *stats.ttest_rel(new, old).confidence_interval()]
    assert [
        logged[f"promotion_{name}"] for name in ("new_mse", "holder_mse", "difference", "low", "high")
    ] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("first", "data", "second"),
    [
        ({}, DATA.reverse(), {}),
        ({}, DATA[1:], {}),
        ({}, DATA, {"seed": 1}),
        ({}, DATA, SPLITS["group"]),
        (SPLITS["group"], DATA, SPLITS["group"] | {"seed": 1}),
        (SPLITS["group"], DATA, SPLITS["group"] | {"test": 0.3}),
        (SPLITS["time"], DATA, SPLITS["time"] | {"test": 0.7}),
        (SPLITS["column"], DATA.with_columns(pl.col("part").reverse()), SPLITS["column"]),
    ],
)
def test_it_refuses_where_the_holder_may_have_trained_on_the_held_out_rows(night, first, data, second):
    night(DATA[:500], ["a"], split=first)
    with pytest.raises(lrpipe.GateError, match=r"may have trained on[\s\S]*method: group"):
        night(data, ["a", "b"], split=second)
    assert night.champion() == 1


def test_a_holder_that_cannot_be_loaded_is_not_taken_for_no_holder(night, uri):
    model_id = night(DATA, ["a"]).record["mlflow"]["model_id"]
    shutil.rmtree(Path(store(uri).get_logged_model(model_id).artifact_location.removeprefix("file://")))
    with pytest.raises(lrpipe.GateError, match="could not load the holder"):
        night(DATA, ["a", "b"])
    assert night.champion() == 1


def test_a_failed_gate_is_logged_and_not_registered(night, uri, tmp_path):
    with pytest.raises(lrpipe.GateError, match="gate test_r2 failed"):
        night(DATA, ["a"], evaluate={"gates": {"test_r2": {"min": 0.99}}})
    assert logged_runs(tmp_path.name, uri)[0].data.tags["lrpipe.gates"] == "failed"
    assert not store(uri).search_model_versions(f"name = '{tmp_path.name}'")


def test_promotion_and_loading_through_a_server(mlflow_server, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_server)
    for features in (["a"], ["a", "b"]):
        lrpipe.run({"target": "y", "features": features, "track": {"register": "served", "promote": "champion"}}, DATA)
    assert lrpipe.load_model("models:/served@champion").inputs == ["a", "b"]
    with pytest.raises(lrpipe.DataError, match="cannot load models:/served@nobody"):
        lrpipe.load_model("models:/served@nobody")


def test_a_model_that_scores_fewer_rows_is_not_promoted(night):
    data = DATA.with_columns(store=pl.when(pl.col("id") % 10 < 3).then("id").otherwise(-1))
    night(data, ["a"])
    assert (
        "fewer of the held-out rows" in night(data, ["a", "b", "g"], fit={"by": "store"}).record["promotion"]["reason"]
    )
    assert night.champion() == 1


DATED = DATA.with_columns(date=pl.Series([day(1 + at // 30) for at in range(900)]))
LAST_DAYS = {"method": "time", "column": "date", "last": "3d"}


def until(number, **window):
    return {"as_of": day(number), "window": {"column": "date", **window}}


def reason(result):
    return result.record["promotion"]["reason"]


def test_a_better_model_from_an_earlier_date_or_older_data_does_not_take_the_alias(night):
    night(DATED, ["a"], load=until(30), split=SPLITS["group"])
    backfill = night(DATED, ["a", "b", "g"], load=until(20), split=SPLITS["group"])
    assert f"as of {day(20)}" in reason(backfill)
    stale = night(DATED[:600], ["a", "b", "g"], load=until(31), split=SPLITS["group"])
    assert f"ends at {day(20)}, and not {day(30)}" in reason(stale)
    assert (night.champion(), stale.record["promotion"]["holder_age_days"]) == (1, 1)


def test_a_model_of_another_population_is_refused_but_spelling_is_not_a_population(night):
    night(DATA, ["a"], load={"where": "g <> 'p'"}, split=SPLITS["group"])
    with pytest.raises(lrpipe.GateError, match=r"another population[\s\S]*load\.window"):
        night(DATA, ["a", "b"], load={"where": "g = 'q'"}, split=SPLITS["group"])
    assert night.champion() == 1
    night(DATA, ["a", "b"], load={"where": "G  <>  'p'"}, split=SPLITS["group"])
    assert night.champion() == 3


def test_tolerance_lets_a_newer_model_win_only_a_near_tie(night):
    holder, worse = night(DATA, ["a", "b", "g"]), night(DATA, ["a", "b"])
    excess = worse.metrics["test_mse"] / holder.metrics["test_mse"] - 1
    night(DATA, ["a", "b"], promote={"tolerance": excess * 0.99})
    assert night.champion() == 1
    assert "within tolerance" in reason(night(DATA, ["a", "b"], promote={"tolerance": excess * 1.01}))
    assert night.champion() == 2


def test_past_max_age_any_model_that_passes_its_gates_takes_the_alias(night):
    options = {"split": LAST_DAYS, "promote": {"max_age": "7d"}}
    night(DATED, ["a", "b", "g"], load=until(10), **options)
    night(DATED, ["a"], load=until(17), **options)
    with pytest.raises(lrpipe.GateError):
        night(DATED, ["a"], load=until(18), evaluate={"gates": {"test_r2": {"min": 0.99}}}, **options)
    assert night.champion() == 1
    assert "8 days old" in reason(night(DATED, ["a"], load=until(18), **options))
    assert night.champion() == 3


def test_a_refitted_holder_is_judged_by_its_coefficients_from_before_the_refit(night):
    options = {"split": LAST_DAYS, "fit": {"refit": True}}
    night(DATED, ["a", "b"], load=until(10), **options)
    found = night(DATED, ["a", "b"], load=until(11), **options).record["promotion"]["comparison"]
    design, y = np.c_[np.ones(900), DATED["a"], DATED["b"]], DATED["y"].to_numpy()
    for name, training_rows in (("holder_mse", 210), ("new_mse", 240)):
        slopes = np.linalg.lstsq(design[:training_rows], y[:training_rows])[0]
        assert found[name] == pytest.approx(np.mean((design @ slopes - y)[240:330] ** 2))


def test_a_random_split_is_judged_while_its_window_rolls_on(night):
    for number in range(1, 13):
        write_day(number)
    for number in (10, 11, 12):
        result = night("lake", ["a", "b"], load=until(number, last="7d"))
        assert ("comparison" in result.record["promotion"], finding(result, "unfair_split")) == (number > 10, None)
    write_day(9, sample(60, seed=1))
    with pytest.raises(lrpipe.GateError, match="may have trained on"):
        night("lake", ["a", "b"], load=until(13, last="7d"))


def test_a_split_that_cannot_stay_fair_is_named_on_the_first_night(fit):
    DATED.write_delta("table")
    with closing(sqlite3.connect("sales.db")) as database:
        DATA.to_pandas().to_sql("sales", database, index=False)
    sources = [
        {"path": "table"},
        {"database": "sqlite:///sales.db", "query": "SELECT * FROM sales"},
        {"path": str(job(DATED).with_suffix(".csv")), "where": "date > current_date - 9", "as_of": day(30)},
    ]
    for load in sources:
        options = {"load": load, "features": ["a"], "track": {"register": "m", "promote": "champion"}}
        assert "method: time" in finding(fit(None, split={"test": 0.2}, **options), "unfair_split")
        assert not finding(fit(None, split=SPLITS["group"], **options), "unfair_split")


def test_a_holder_from_format_1_is_still_judged():
    shutil.copytree(ROOT / "tests/fixtures/format-1", "old")
    record = json.loads(Path("old/run/run.json").read_text())
    Path("old/run/run.json").write_text(json.dumps(record | {"register": "m", "tracking_uri": None}))
    sync(Path("old/run"))
    lrpipe.promote("models:/m/1", "champion")
    result = lrpipe.run("old/config.yaml", overrides={"track": {"register": "m", "promote": "champion"}})
    expected = json.loads(Path("old/run/metrics.json").read_text())["test_mse"]
    assert result.record["promotion"]["comparison"]["holder_mse"] == pytest.approx(expected)


def test_an_alias_that_is_pinned_by_hand_stays_until_it_is_released(night, uri, tmp_path):
    night(DATA, ["a"])
    night(DATA, ["a", "b"])
    command = ["promote", f"models:/{tmp_path.name}/1", "--alias", "champion", "--set", f"track.uri={uri}"]
    assert "is now version 1, from version 2" in cli(*command, "--pin").stdout
    assert "pinned to version 1" in reason(night(DATA, ["a", "b", "g"]))
    assert json.loads(cli(*command, "--json").stdout)["pinned"] is False
    night(DATA, ["a", "b", "g"])
    assert night.champion() == 3
    with pytest.raises(lrpipe.DataError, match="has no version 9"):
        lrpipe.promote(f"models:/{tmp_path.name}/9", "champion", overrides={"track.uri": uri})
    with pytest.raises(lrpipe.ConfigError, match="not a registered version"):
        lrpipe.promote(f"models:/{tmp_path.name}@champion", "champion")


def test_of_eight_jobs_at_once_with_one_folder_each_logs_its_own_model_and_the_best_wins():
    random = np.random.default_rng(0)
    columns = {f"x{at}": random.normal(size=2000) for at in range(8)}
    data = pl.DataFrame(columns).with_columns(y=pl.sum_horizontal(*columns) + random.normal(size=2000))
    config = job(data, track={"register": "m", "promote": "best"}, evaluate={"gates": {"test_r2": {"min": 0.17}}})
    lists = [list(columns)[:count] for count in range(1, 9)]
    jobs = [start("run", config, "--out", "live", "--set", f"features={names}") for names in lists]
    assert [(each.communicate(), each.returncode)[1] for each in jobs] == [5] + [0] * 7
    assert [run.info.status for run in logged_runs()] == ["FINISHED"] * 8
    assert sorted(lrpipe.load_model(f"models:/m/{number}").inputs for number in range(1, 8)) == lists[1:]
    assert lrpipe.load_model("models:/m@best").inputs == lists[-1]
    assert lrpipe.load_model("live").inputs in lists[1:]
