"""Which store and registry are used, and that they are still found when the project moves."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import lrpipe
from lrpipe.jobs.compare import compare
from lrpipe.jobs.sync import sync
from lrpipe.tracking.address import is_typed, resolve
from lrpipe.tracking.ui import server_environment
from tests.support import everything_written, job, logged_runs, sample, store, write

PROMOTED = {"register": "m", "promote": "best"}


def test_a_typed_uri_wins_over_the_variables_in_the_run_and_in_sync(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///shared.db")
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", "sqlite:///registry.db")
    config, typed = job(sample(), track=PROMOTED), {"track.uri": "sqlite:///dev.db"}
    for features in (["a"], ["a", "b"]):
        assert lrpipe.run(config, overrides={**typed, "features": features}).record["mlflow"]["promoted"]
    assert sync(lrpipe.run(config, overrides=typed, track=False).folder)["ids"]["version"] == "3"
    assert [path.name for path in Path().glob("*.db")] == ["dev.db"]
    assert resolve("sqlite:///dev.db").uri.endswith("/shared.db")
    assert is_typed({"track": {"uri": "sqlite:///dev.db"}}) and not is_typed({"track.uri": None})


@pytest.mark.parametrize(("typed", "names"), [(True, ["dev.db", "dev.db"]), (False, ["shared.db", "registry.db"])])
def test_the_ui_shows_the_store_and_registry_that_a_run_would_use(monkeypatch, typed, names):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///shared.db")
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", "sqlite:///registry.db")
    given = server_environment(resolve("sqlite:///dev.db", typed))
    assert [Path(given[f"MLFLOW_{each}_STORE_URI"]).name for each in ("BACKEND", "REGISTRY")] == names


def test_a_placeholder_is_saved_and_sync_fills_it_in(mlflow_server, monkeypatch):
    uri = mlflow_server.replace("//", "//me:${WORD}@")
    config = job(sample(), name="filled", track={"uri": uri})
    with pytest.raises(lrpipe.ConfigError, match="WORD is not set"):
        lrpipe.run(config)
    result = lrpipe.run(config, track=False)
    monkeypatch.setenv("WORD", "hunter2@/#")
    sync(result.folder)
    (run,) = logged_runs("filled", mlflow_server)
    assert result.record["tracking_uri"] == run.data.params["track.uri"] == uri
    assert b"hunter2" not in everything_written()


def test_a_password_that_would_be_taken_for_the_host_is_refused_unseen():
    with pytest.raises(lrpipe.ConfigError, match="Percent-encode") as caught:
        resolve("http://me:p@127.0.0.1/hunter2@127.0.0.1")
    assert "hunter2" not in str(caught.value)


def test_the_registry_variable_serves_reads_and_writes(mlflow_server, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_server)
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", "sqlite:///registry.db")
    for features in (["a"], ["a", "b"]):
        config = job(sample(), name="apart", features=features, track={"register": "apart", "promote": "best"})
        assert lrpipe.run(config).record["mlflow"]["promoted"]
    assert lrpipe.load_model("models:/apart@best").inputs == ["a", "b"]
    assert len(store(f"sqlite:///{Path.cwd()}/registry.db").search_model_versions()) == 2
    assert not store(mlflow_server).search_model_versions("name = 'apart'")


def test_compare_finds_runs_among_many_experiments_and_with_asynchronous_logging(monkeypatch):
    monkeypatch.setenv("MLFLOW_ENABLE_ASYNC_LOGGING", "true")
    monkeypatch.setenv("MLFLOW_ASYNC_LOGGING_BUFFERING_SECONDS", "60")
    ids = [lrpipe.run(job(sample())).record["mlflow"]["run_id"] for _ in range(2)]
    assert all("test_r2" in run.data.metrics for run in logged_runs())
    with closing(sqlite3.connect("mlflow.db")) as database, database:
        database.executemany(
            "INSERT INTO experiments (name, artifact_location, lifecycle_stage, creation_time, last_update_time) "
            "VALUES (?, '/nowhere', 'active', 9000000000000, 9000000000000)",
            [[f"newer-{number}"] for number in range(1001)],
        )
    assert len(compare(["job"], 5000)["runs"]) == len(compare(ids, 5)["runs"]) == 2


def test_a_copied_and_moved_project_keeps_to_its_own_files(tmp_path, monkeypatch):
    def contents(folder):
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    first, copy, moved = tmp_path / "first 1%", tmp_path / "copy", tmp_path / "moved é"
    first.mkdir()
    monkeypatch.chdir(first)
    lrpipe.run(
        job(sample().with_row_index("id"), features=["a"], track=PROMOTED, split={"method": "group", "column": "id"})
    )
    lrpipe.run("job.yaml", overrides={"features": ["b"]}, out="later", track=False)
    shutil.copytree(first, copy)
    for model in (first / "mlruns").rglob("*.json"):
        model.write_text("reading this would fail")
    before = contents(first)
    monkeypatch.chdir(copy)
    assert lrpipe.load_model("models:/m@best").inputs == ["a"]
    assert sync(Path("later"))["ids"]["version"] == "2"
    monkeypatch.chdir(copy.rename(moved))
    assert lrpipe.run("job.yaml", overrides={"features": ["a", "b"]}).record["mlflow"]["promoted"]
    assert len(compare(["job"], 5)["runs"]) == 3
    assert contents(first) == before
    assert not copy.exists()


def test_a_dvc_experiment_in_a_temporary_copy_logs_to_the_project(tmp_path, monkeypatch):
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "site"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    Path("project/sales").mkdir(parents=True)
    monkeypatch.chdir("project/sales")
    job(sample(), track={"register": "m"})
    write("dvc.yaml", "stages: {fit: {cmd: python -m lrpipe run job.yaml --out out, outs: [out/model.json]}}")
    write("../.dvc/config", "[core]\nanalytics = false\ncheck_update = false\n")
    write("../.dvc/.gitignore", "/tmp\n/cache\n")
    steps = (
        "git init -q .. && git config user.name t && git config user.email t@example.com"
        " && git add .. && git commit -q -m start && dvc exp run --temp"
    )
    subprocess.run(steps, shell=True, check=True)
    assert lrpipe.load_model("models:/m/1").inputs == ["a", "b", "g"]
