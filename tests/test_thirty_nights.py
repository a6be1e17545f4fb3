"""A month of a scheduled job on a growing lake, against a real MLflow server."""

import shutil

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lrpipe
from lrpipe.jobs.sync import sync
from tests.support import day, estimates, free_port, logged_runs, store, write, write_day

CONFIG = """
load: {path: lake, window: {column: date, last: 14d}}
split: {method: time, column: date, last: 3d}
target: y
features: [a, b]
evaluate: {gates: {test_r2: {min: 0.9}}}
track: {register: month, promote: champion}
"""
CHAMPION = "models:/month@champion"
CORRECTION, COMPACTION, NEW_COLUMN, BAD_NIGHT, BACKFILL, RETRY, OUTAGE, ROLLBACK, RELEASE = (
    5,
    8,
    11,
    14,
    17,
    19,
    22,
    25,
    28,
)

# The night whose model must be the champion after each night. The slope climbs, so a newer model is always better.
CHAMPIONS = [*range(1, 14), 13, *range(15, 22), 21, 23, 24, 20, 20, 20, 28, 29, 30]


def rows_of(number, seed=0):
    random = np.random.default_rng([number + 100, seed])
    a, b, noise = random.normal(size=(3, 50))
    return pl.DataFrame({"a": a, "b": b, "y": (3 + number / 20) * a - b + noise / 100})


def least_squares(days, night):
    """The coefficients from the window's days that are not held out."""
    rows = pl.concat(days[number].select("a", "b", "y") for number in range(night - 13, night - 2))
    return np.linalg.lstsq(np.c_[np.ones(rows.height), rows["a"], rows["b"]], rows["y"].to_numpy())[0]


def change_the_lake(days, night):
    rows = rows_of(night).with_columns(channel=pl.lit("web")) if night >= NEW_COLUMN else rows_of(night)
    days[night] = write_day(night, rows.with_columns(pl.col("y").reverse()) if night == BAD_NIGHT else rows)
    if night == CORRECTION:
        days[0] = write_day(0, rows_of(0, seed=1))
    if night == COMPACTION:
        pl.concat(days[number] for number in range(-6, 1)).write_parquet("lake/compacted.parquet")
        for number in range(-6, 1):
            shutil.rmtree(f"lake/date={day(number)}")
    if night == BAD_NIGHT + 1:
        days[BAD_NIGHT] = write_day(BAD_NIGHT, rows_of(BAD_NIGHT))


def retrain(night):
    return lrpipe.run("month.yaml", overrides={"load.as_of": day(night)})


def test_each_night_ends_with_the_champion_that_it_should(mlflow_server, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_server)
    registry, versions, fits = store(mlflow_server), {}, {}
    write("month.yaml", CONFIG)
    days = {number: write_day(number, rows_of(number)) for number in range(-12, 1)}

    for night, champion in enumerate(CHAMPIONS, 1):
        change_the_lake(days, night)
        if night in (ROLLBACK, RELEASE):
            lrpipe.promote(f"models:/month/{versions[20]}", "champion", pin=night == ROLLBACK)

        if night == BAD_NIGHT:
            with pytest.raises(lrpipe.GateError, match="test_r2") as caught:
                retrain(night)
            result = caught.value.result
        elif night == OUTAGE:
            with monkeypatch.context() as outage, pytest.raises(lrpipe.TrackingError) as caught:
                outage.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{free_port()}")
                retrain(night)
            result = caught.value.result
            versions[night] = sync(result.folder)["ids"]["version"]
        else:
            result = retrain(night)
            versions[night] = result.record["mlflow"]["version"]
        fits[night] = least_squares(days, night)
        assert_allclose(list(estimates(result).values()), fits[night], atol=1e-10)
        # The new day, the one that is no longer held out, and one that was corrected or compacted.
        if night not in (1, BACKFILL + 1):
            assert result.record["data"]["files_read"] <= 3

        if night == BACKFILL:
            assert retrain(9).record["promotion"]["decision"] == "keep"
        if night == RETRY:
            assert retrain(night).record["mlflow"]["version"] == versions[night]
        assert registry.get_model_version_by_alias("month", "champion").version == versions[champion], night

        tonight = {"load.as_of": day(night), "load.window.last": "1d"}
        lrpipe.predict(CHAMPION, "month.yaml", "scored", partition_by="date", keep=["a", "b", "y"], overrides=tonight)
        lrpipe.evaluate(CHAMPION, "month.yaml", overrides=tonight, unset=["evaluate.gates"])

    # Nothing for the bad night, the retry or the backfill, whose rows and settings are those of night 9.
    assert len(registry.search_model_versions("name = 'month'")) == 29
    evaluations = logged_runs("month-evaluations", mlflow_server)
    for night, (champion, evaluation) in enumerate(zip(CHAMPIONS, evaluations, strict=True), 1):
        file = f"scored/date={day(night)}/predictions.parquet"
        scored = pl.read_parquet(file)
        expected = np.c_[np.ones(50), scored["a"], scored["b"]] @ fits[champion]
        assert_allclose(scored["prediction"], expected, atol=1e-9)
        assert pl.read_parquet_metadata(file)["lrpipe.model_version"] == versions[champion]
        assert evaluation.data.tags["lrpipe.model_version"] == versions[champion]
        assert evaluation.data.metrics["test_mse"] == pytest.approx(np.mean((expected - scored["y"].to_numpy()) ** 2))
