import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

import lrpipe
from tests.support import held_out, logged_runs, sample, store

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

    def run(data, features, **sections):
        track = {"uri": uri, "register": tmp_path.name, "promote": "champion"}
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
