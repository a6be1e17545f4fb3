import json
import os
import pty
import re
import resource
import signal
import subprocess
import time
from pathlib import Path

import polars as pl
import pytest

import lrpipe
from tests.support import LRPIPE, ROOT, cli, job, logged_runs, sample, start, wait_for, write

FILES = {
    "config.yaml",
    "metrics.json",
    "coefficients.csv",
    "covariance.csv",
    "feature_tests.csv",
    "importance.csv",
    "effects.csv",
    "coverage.csv",
    "model.json",
    "predictions.parquet",
    "validation.json",
    "rejected.parquet",
    "report.html",
    "run.json",
    "plots",
}


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_housing_fits_one_plain_screen_and_leaves_one_folder():
    done = cli("run", ROOT / "configs/housing.yaml")
    (folder,) = Path("runs/housing").iterdir()
    assert re.fullmatch(r"\d{8}T\d{6}Z-[0-9a-f]{6}", folder.name)
    assert {path.name for path in folder.iterdir()} == FILES
    assert json.loads((folder / "metrics.json").read_text())["test_r2"] > 0.8
    for part in ("2,930 read, 5 filtered out", "living_area^2", "adjusted R²", str(folder), "MLflow: run"):
        assert part in done.stdout
    assert len(done.stdout.splitlines()) <= 40
    assert "\x1b" not in done.stdout
    assert done.stderr == ""


def test_json_is_all_that_stdout_holds():
    found = json.loads(
        cli("run", ROOT / "configs/textbook.yaml", "--json", "--no-track", "--set", "fit.solver=gd").stdout
    )
    assert [each["estimate"] for each in found["coefficients"]] == pytest.approx([2.2, 0.6])
    assert not Path("mlflow.db").exists()


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        (["fit.modle=ols"], 2),
        (["load.path=nowhere.csv"], 3),
        (["fit.solver=gd", "fit.learning_rate=9"], 4),
        (["evaluate.gates.test_r2.min=0.999"], 5),
        (["split.test=0", "evaluate.gates.test_r2.min=0"], 5),
    ],
)
def test_exit_codes(settings, code):
    done = cli("run", job(sample()), "--no-track", "--out", "out", *(f"--set={each}" for each in settings), code=code)
    assert done.stderr.startswith("error: ")
    assert Path("out/model.json").exists() == (code == 5)


def test_check_reads_everything_and_writes_nothing():
    assert "400 read" in cli("check", job(sample())).stdout
    assert "fails less_than" in cli("check", "job.yaml", "--set", "validate.columns.a.less_than=60", code=3).stderr
    assert sorted(os.listdir()) == ["job.csv", "job.yaml"]


def test_out_replaces_only_an_earlier_run():
    config = job(sample())
    lrpipe.run(config, out="out", track=False, overrides={"fit.solver": "gd"})
    write("out/.gitignore", "/model.json")
    lrpipe.run(config, out="out", track=False)
    assert {path.name for path in Path("out").iterdir()} == FILES | {".gitignore"}
    for path in ("out/notes.txt", "mine/model.json", "file"):
        write(path, "mine")
        with pytest.raises(lrpipe.ConfigError, match="another --out"):
            lrpipe.run(config, out=path.split("/")[0], track=False)
        assert Path(path).read_text() == "mine"


def test_a_refused_run_leaves_the_earlier_one_and_keeps_its_failures_beside_it():
    lrpipe.run(job(sample()), out="out", track=False)
    before = snapshot("out")
    with pytest.raises(lrpipe.DataError, match=r"out\.failed/rejected\.parquet"):
        lrpipe.run("job.yaml", out="out", track=False, overrides={"validate.columns.a.less_than": 60})
    assert snapshot("out") == before
    assert pl.read_parquet("out.failed/rejected.parquet").height == (sample()["a"] >= 60).sum()


@pytest.mark.parametrize("room", [100, 3000, 30_000])
def test_a_full_disk_is_a_clear_error_and_harms_nothing(room):
    lrpipe.run(job(sample(2000)), out="out", track=False)
    before = snapshot(".")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    done = cli(
        "run",
        "job.yaml",
        "--out",
        "out",
        "--no-track",
        code=1,
        preexec_fn=limit_file_size,
        env={"PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert "cannot write in" in done.stderr
    assert snapshot(".") == before


def test_an_unwritable_folder_is_a_clear_error():
    write("file", "")  # root can write anywhere, but not inside a file
    assert "cannot write in" in cli("run", job(sample()), "--out", "file/runs/out", "--no-track", code=1).stderr


def test_sigkill_at_any_moment_leaves_nothing_half_written():
    config, began = job(sample()), time.monotonic()
    cli("run", config, "--out", "out", env={"MLFLOW_TRACKING_URI": "sqlite:///timing.db"})
    duration = time.monotonic() - began
    for moment in range(2, 10):
        with start("run", config, "--out", "out") as process:
            time.sleep(duration * moment / 10)
            children = subprocess.run(["pgrep", "-P", str(process.pid)], capture_output=True, text=True).stdout.split()
            for pid in [process.pid, *map(int, children)]:  # the MLflow process too, as a power cut would
                subprocess.run(["kill", "-KILL", str(pid)], capture_output=True)
        assert {path.name for path in Path("out").iterdir()} == FILES
        assert lrpipe.load_model("out").predict(sample(3))["prediction"].null_count() == 0
    cli("run", config, "--out", "out")
    assert not [*Path().glob(".lrpipe-*/*"), *Path().glob("*.new-*")]


def test_a_run_killed_while_replacing_another_gives_it_back():
    lrpipe.run(job(sample()), out="out", track=False)
    before = snapshot("out")
    write(".lrpipe-dead/started", "")
    Path(".lrpipe-dead/replaced").mkdir()
    Path("out").rename(".lrpipe-dead/replaced/out")
    lrpipe.run("job.yaml", out="other", track=False)
    assert snapshot("out") == before


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_signal_ends_the_mlflow_run_as_killed(number):
    endless = {"solver": "gd", "learning_rate": 1e-12, "momentum": False, "max_iter": 10_000_000}
    with start("run", job(sample(), fit=endless), start_new_session=True) as process:
        wait_for(lambda: Path("mlflow.db").exists() and logged_runs() and list(Path().glob("runs/job/.lrpipe-*/run/*")))
        os.killpg(process.pid, number)
        errors = process.communicate()[1]
    wait_for(lambda: logged_runs()[0].info.status == "KILLED")
    if number != signal.SIGKILL:
        assert (process.returncode, errors, os.listdir("runs/job")) == (128 + number, "error: interrupted.\n", [])


def on_a_terminal(*command):
    reader, writer = pty.openpty()
    with subprocess.Popen(command, stdout=writer, stderr=writer, env=os.environ | {"TERM": "xterm", "COLUMNS": "120"}):
        os.close(writer)
        parts = []
        with open(reader, "rb", buffering=0) as screen, pytest.raises(OSError):
            while True:
                parts.append(screen.read(4096))
    return b"".join(parts).decode()


def test_a_terminal_gets_a_bar_and_colour_but_none_of_the_datas_own():
    data = sample().with_columns(pl.col("g").replace({"q": "\x1b]0;title\x07", "r": "[bold red]x[/]"}))
    impatient = "import lrpipe.cli.terminal as t, lrpipe.cli as c; t._QUIET_SECONDS = 0; c.main()"
    screen = on_a_terminal(LRPIPE[0], "-c", impatient, "run", str(job(data)), "--no-track")
    assert "\x1b[1m" in screen and " rows" in screen
    assert "\x1b]" not in screen
    assert "g=[bold red]x[/]" in screen


def test_the_result_has_its_tables_and_reads_well_in_a_notebook(fit):
    result = fit(sample().rename({"a": "<b>a"}), split={})
    assert result.predictions.columns == ["row", "actual", "prediction"]
    assert "test_r2=0." in repr(result)
    assert "<table" in result._repr_html_() and "&lt;b&gt;a" in result._repr_html_()
