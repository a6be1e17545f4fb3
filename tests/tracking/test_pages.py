"""What MLflow's pages are told of runs and versions."""

from html import unescape
from pathlib import Path

import mlflow
import pytest

import lrpipe
from tests.support import cli, job, logged_runs, sample, store


def note(run):
    return unescape(run.data.tags["mlflow.note.content"])


def test_runs_whose_configs_differ_start_with_the_difference():
    lrpipe.run(job(sample()))
    for sections in (
        {"load": {"path": "job.csv", "where": "a > 40"}},
        {"features": ["a", "g"]},
        {"features": {"a": {"degree": 2}, "g": {}}},
    ):
        lrpipe.run(job(**sections))
    lrpipe.run(job(), overrides={"load.where": "b < 3"})
    starts = ["ols-exact", "where=a > 40", "−b", "a.degree=2", "where=b < 3"]
    assert [run.info.run_name[: len(start)] for run, start in zip(logged_runs(), starts, strict=True)] == starts


def test_a_searchs_winner_is_marked():
    lrpipe.run(job(sample(), features=["a", "b"], search={"fit.intercept": [False, True]}))
    children = {run.info.run_name for run in logged_runs() if "mlflow.parentRunId" in run.data.tags}
    assert children == {"intercept=false", "★ intercept=true"}


def test_each_run_and_version_says_what_was_decided_and_why():
    track, data = {"register": "sales", "promote": "champion"}, sample()
    lrpipe.run(job(data, features=["a", "g"], track=track))
    lrpipe.run(job(features=["a"], track=track))
    best = lrpipe.run(job(track=track))
    with pytest.raises(lrpipe.GateError):
        lrpipe.run(job(track=track), overrides={"load.where": "a > 40"})
    with pytest.raises(lrpipe.GateError):
        lrpipe.run(job(track=track, evaluate={"gates": {"test_r2": {"min": 0.99}}}))
    runs = logged_runs()
    assert [run.info.run_name.split()[0] for run in runs] == ["★", "−g", "★", "✗", "✗"]
    assert note(runs[1]).startswith("Not promoted: held-out MSE is")
    assert note(runs[3]).startswith("Refused: version 3 is a model of another population")
    assert note(runs[4]).startswith("Gate FAILED: test_r2 is")

    def about(version):
        return unescape(store().get_model_version("sales", str(version)).description)

    starts = ["Gave up champion to version 3", "Not promoted: held-out", "Promoted to champion: held-out", "Refused:"]
    assert [about(at)[: len(start)] for at, start in enumerate(starts, 1)] == starts
    assert f"R² {best.metrics['test_r2']:.4g}" in about(3)
    assert f"Trained on {best.metrics['rows_train']} rows of job.csv" in about(3)
    cli("promote", "models:/sales/2", "--alias", "champion")
    assert about(2).startswith("Promoted to champion by hand")
    assert about(3).startswith("Gave up champion to version 2")
    assert store().get_logged_model(best.record["mlflow"]["model_id"]).name == f"job-{best.record['id'][:6]}"


def test_a_description_holds_the_findings():
    result = lrpipe.run(job(sample().with_columns(twin="a")))
    assert result.findings[0].text in note(logged_runs()[0])


@pytest.mark.parametrize("bad", [{"fit": {"model": "lassoo"}}, {"split": {"test": 7}}, {"load": {"path": "${UNSET}"}}])
def test_a_bad_config_value_is_a_failed_run(bad):
    lrpipe.run(job(sample()))
    message = cli("run", job(**bad), code=2).stderr.removeprefix("error: ").splitlines()[0]
    assert [run.info.status for run in logged_runs()] == ["FINISHED", "FAILED"]
    assert note(logged_runs()[1]).startswith(message)


def test_a_bad_config_is_told_to_its_own_server_and_makes_no_store(mlflow_server):
    cli("run", job(sample(), fit={"model": "lassoo"}), code=2)
    cli("run", job(name="nightly-typo", fit={"model": "lassoo"}, track={"uri": mlflow_server}), code=2)
    assert [run.info.status for run in logged_runs("nightly-typo", mlflow_server)] == ["FAILED"]
    assert not Path("mlflow.db").exists()


def test_mlflow_loads_a_runs_model_from_its_usual_address(monkeypatch):
    result = lrpipe.run(job(sample()))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", result.record["mlflow"]["uri"])
    found = mlflow.pyfunc.load_model(f"runs:/{result.record['mlflow']['run_id']}/model").predict(sample(3).to_pandas())
    assert list(found["prediction"]) == pytest.approx(list(result.model.predict(sample(3))["prediction"]))
