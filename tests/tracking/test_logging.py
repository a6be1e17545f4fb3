import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
import zipfile
from pathlib import Path

import polars as pl
import pytest

import lrpipe
from lrpipe.tracking.address import environment
from tests.support import cli, free_port, job, logged_runs, sample, serving, start, store


def test_a_run_has_its_parameters_metrics_cost_dataset_commit_and_artifacts():
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "start"], check=True)
    data = sample().rename({"a": "a (m²)"})
    result = lrpipe.run(job(data, features={"a (m²)": {"degree": 2}, "b": {}}, fit={"solver": "gd"}))
    (run,) = logged_runs()
    assert (run.info.status, run.info.run_id) == (
        "FINISHED",
        json.loads((result.folder / "run.json").read_text())["mlflow"]["run_id"],
    )
    assert run.info.run_name.startswith("ols-gd ")
    assert {"fit.solver": "gd", "split.test": "0.2", "target.column": "y"}.items() <= run.data.params.items()
    assert [value for key, value in run.data.params.items() if "degree" in key] == ["2"]
    assert {
        key: value for key, value in result.metrics.items() if value is not None
    }.items() <= run.data.metrics.items()
    history = sorted((each.step, each.value) for each in store().get_metric_history(run.info.run_id, "cost"))
    assert history == result.history.rows()
    assert run.inputs.dataset_inputs[0].dataset.digest == result.record["data"]["fingerprint"]
    assert (
        run.data.tags["mlflow.source.git.commit"]
        == subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    )
    artifacts = {each.path for folder in (None, "plots") for each in store().list_artifacts(run.info.run_id, folder)}
    assert {"report.html", "model.json", "coefficients.csv", "plots/cost.svg"} <= artifacts
    assert not [path for path in artifacts if path.endswith(".parquet")]


def test_failed_runs_show_as_failed_with_the_reason():
    config = job(sample())
    for overrides in ({"validate.columns.a.less_than": 60}, {"fit.solver": "gd", "fit.max_iter": 2}):
        with pytest.raises(lrpipe.LrpipeError):
            lrpipe.run(config, overrides=overrides)
    refused, unconverged = logged_runs()
    assert (refused.info.status, unconverged.info.status) == ("FAILED", "FAILED")
    assert "fails less_than" in refused.data.tags["lrpipe.error"]
    assert "did not converge" in unconverged.data.tags["lrpipe.error"]
    assert unconverged.data.params["fit.max_iter"] == "2"
    assert "validation.json" in {each.path for each in store().list_artifacts(refused.info.run_id)}


def test_a_search_is_a_parent_with_children_and_a_path_is_a_series():
    result = lrpipe.run(job(sample(), search={"fit.model": ["ols", "lasso"]}))
    runs = {run.info.run_name.removeprefix("★ ").split("-")[0].split()[-1]: run for run in logged_runs()}
    parent = runs.pop(result.config.fit.model)
    assert {name: run.data.tags["mlflow.parentRunId"] for name, run in runs.items()} == dict.fromkeys(
        ["model=ols", "model=lasso"], parent.info.run_id
    )
    assert min(run.data.metrics["cv_mse"] for run in runs.values()) == parent.data.metrics["cv_mse"]
    assert len(store().get_metric_history(runs["model=lasso"].info.run_id, "path_cv_mse")) == 30
    assert not any("test_mse" in run.data.metrics for run in runs.values())


def test_telemetry_is_off_unless_the_user_turned_it_on(monkeypatch):
    monkeypatch.delenv("MLFLOW_DISABLE_TELEMETRY")
    assert environment()["MLFLOW_DISABLE_TELEMETRY"] == "true"
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "false")
    assert environment()["MLFLOW_DISABLE_TELEMETRY"] == "false"


def test_a_store_in_a_folder_with_an_awkward_name(monkeypatch):
    folder = Path("50% of ?what #1 é")
    folder.mkdir()
    monkeypatch.chdir(folder)
    result = lrpipe.run(job(sample()))
    assert lrpipe.load_model(f"runs:/{result.record['mlflow']['run_id']}/model").inputs == ["a", "b", "g"]
    assert [path.name for path in Path.cwd().parent.iterdir()] == [folder.name]


def test_a_server_that_is_down_costs_little_and_sync_logs_exactly_once(mlflow_server):
    config = job(
        sample(),
        name="late",
        track={"uri": f"http://me:hunter2@127.0.0.1:{free_port()}", "register": "late"},
        search={"fit.intercept": [True, False]},
    )
    done = cli("run", config, "--out", "out", code=6, timeout=30)
    assert "lrpipe sync" in done.stderr and "Connection refused" in done.stderr
    assert "hunter2" not in done.stderr + "".join(path.read_text() for path in Path("out").glob("*.[jyh]*"))
    shutil.copytree("out", "copy")
    server = {"MLFLOW_TRACKING_URI": mlflow_server}
    assert [line.split()[1] for line in cli("sync", "out", "out", "copy", env=server).stdout.splitlines()] == [
        "logged",
        "already",
        "already",
    ]
    assert len(logged_runs("late", mlflow_server)) == 3  # the run and its two candidates
    assert len(store(mlflow_server).search_model_versions("name = 'late'")) == 1


def test_debugging_shows_mlflows_traceback_without_the_password():
    config = job(sample(), track={"uri": f"http://me:hunter2@127.0.0.1:{free_port()}"})
    with start("run", config, env=os.environ | {"LRPIPE_DEBUG": "1"}) as process:
        errors = process.communicate()[1]
    assert "mlflow: Traceback" in errors and "hunter2" not in errors


def test_a_logged_model_with_no_inputs_predicts_the_mean_for_every_row():
    import mlflow
    import pandas as pd

    lrpipe.run(job(sample(), features=[], split={"test": 0}))
    scored = mlflow.pyfunc.load_model(str(next(Path().rglob("MLmodel")).parent)).predict(pd.DataFrame(index=range(3)))
    assert scored["prediction"].tolist() == pytest.approx([sample()["y"].mean()] * 3)


def test_sync_completes_a_run_that_was_cut_short_without_repeating_any_of_it():
    result = lrpipe.run(
        job(sample(), track={"register": "m"}, fit={"solver": "gd"}, search={"fit.intercept": [True, False]})
    )
    run_id = result.record["mlflow"]["run_id"]
    store().delete_tag(run_id, "lrpipe.logged")
    store().set_terminated(run_id, "KILLED")
    cli("sync", result.folder)
    assert [run.info.status for run in logged_runs()] == ["FINISHED"] * 3
    assert len(store().get_metric_history(run_id, "test_r2")) == len(store().search_model_versions()) == 1
    assert len(store().search_logged_models([result.record["mlflow"]["experiment_id"]])) == 1


def test_a_server_that_hangs_costs_at_most_thirty_seconds():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        config = job(
            sample(), track={"uri": f"http://127.0.0.1:{silent.getsockname()[1]}", "register": "m", "promote": "best"}
        )
        with start(
            "run",
            config,
            "--out",
            "out",
            env={"MLFLOW_HTTP_REQUEST_TIMEOUT": "600", "MLFLOW_DISABLE_TELEMETRY": "true"},
        ) as process:
            silent.settimeout(60)
            with silent.accept()[0]:
                began = time.monotonic()
                assert "did not answer" in process.communicate()[1]
    assert time.monotonic() - began < 30
    assert process.returncode == 6
    assert json.loads(Path("out/run.json").read_text())["promotion"]["decision"] == "refuse"


def test_a_deleted_experiment_is_a_clear_error_and_the_run_is_saved():
    first = lrpipe.run(job(sample()))
    store().delete_experiment(first.record["mlflow"]["experiment_id"])
    with pytest.raises(lrpipe.TrackingError, match=r"was deleted[\s\S]*experiments restore") as caught:
        lrpipe.run("job.yaml")
    store().restore_experiment(first.record["mlflow"]["experiment_id"])
    cli("sync", caught.value.result.folder)
    assert len(logged_runs()) == 2


@pytest.fixture
def logged():
    """A registered model, new rows with whole numbers, a gap and an unseen level, and their scores."""
    data = sample().with_columns(pl.col("a").round(), d=pl.date(2020, 1, 1 + pl.int_range(400) % 28))
    data = data.with_columns(pl.col("g").replace({"q": "NA", "r": "007", "s": "None"}))
    features = {"a": {}, "b": {"missing": "mean"}, "g": {}, "d": {}}
    model = lrpipe.run({"target": "y", "features": features, "track": {"register": "m"}}, data).model
    rows = pl.DataFrame({"a": [50, 61, 40], "b": [1.5, None, 0], "g": ["p", "new", None], "d": ["2020-01-05"] * 3})
    return rows, model.predict(rows).select("prediction", "lower", "upper", "note")


def test_pyfunc_scores_as_lrpipe_does_from_integers_or_floats(logged, monkeypatch):
    import mlflow

    rows, expected = logged
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{Path.cwd()}/mlflow.db")
    monkeypatch.setenv("MLFLOW_ALLOW_PICKLE_DESERIALIZATION", "false")
    model = mlflow.pyfunc.load_model("models:/m/1")
    assert model.metadata.get_input_schema().input_names() == rows.columns
    for frame in (rows, rows.cast({"a": pl.Float64}), rows.with_columns(pl.col("d").str.to_date())):
        assert pl.from_pandas(model.predict(frame.to_pandas())).rows() == expected.rows()
    assert model.predict(rows.to_pandas())["note"].tolist() == expected["note"].to_list()  # None, never NaN


def test_mlflow_models_serve_scores_as_lrpipe_does(logged):
    (rows, expected), port = logged, free_port()
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    options = ["-m", "models:/m/1", "--env-manager", "local", "-h", "127.0.0.1", "-p", port]
    with serving(["-m", "mlflow", "models", "serve", *options], port, "/ping", env=os.environ | path):

        def scores(body, kind):
            request = urllib.request.Request(
                f"http://127.0.0.1:{port}/invocations", body.encode(), {"Content-Type": kind}
            )
            with urllib.request.urlopen(request) as reply:
                return pl.DataFrame(json.load(reply)["predictions"]).fill_nan(None).rows()

        def by_json(frame):
            return scores(json.dumps({"dataframe_records": frame.to_dicts()}), "application/json")

        assert by_json(rows) == by_json(rows.cast({"a": pl.Float64})) == expected.rows()
        for levels in (["NA", "None", "null"], ["007", "007", "7"], ["NA", None, "007"]):
            frame = rows.with_columns(g=pl.Series(levels))
            served = scores(frame.write_csv(), "text/csv")
            assert served == by_json(frame)
            assert served[0][0] is not None and served[0][3] is None
        with pytest.raises(urllib.request.HTTPError, match="400"):
            scores('a,b\n"1', "text/csv")


def test_a_logged_model_carries_its_code_and_never_asks_an_index_for_lrpipe(logged):
    (package,) = Path("mlruns").glob("*/models/*/artifacts")
    assert not any(
        "lrpipe" in (package / name).read_text() for name in ("requirements.txt", "conda.yaml", "python_env.yaml")
    )
    assert not list(package.rglob("*.pkl"))
    assert "lrpipe/model/scoring.py" in zipfile.ZipFile(package / "code/lrpipe.zip").namelist()
    logged[0].write_parquet("rows.parquet")
    Path("lrpipe").mkdir()  # a checkout of that name is not the package
    # Without the site module and PYTHONPATH, an editable install or a checkout of lrpipe is out of sight.
    script = (
        f"import sys; sys.path += [{str(package / 'code')!r}, {str(Path(pl.__file__).parents[1])!r}]\n"
        "import pandas, lrpipe_loader\n"
        f"model = lrpipe_loader._load_pyfunc({str(package / 'model.json')!r})\n"
        "print(model.predict(pandas.read_parquet('rows.parquet')).prediction[0], sys.modules['lrpipe'].__file__)"
    )
    prediction, home = subprocess.check_output([sys.executable, "-SE", "-c", script], text=True).split(maxsplit=1)
    assert float(prediction) == logged[1]["prediction"][0]
    assert "lrpipe.zip" in home
