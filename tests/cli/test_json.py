import json
import re
import subprocess

import pytest
from typer.main import get_command

from lrpipe.cli.commands import app
from lrpipe.cli.reply import Reply
from tests.support import cli, free_port, job, sample, serving


def strictly(text):
    return json.loads(text, parse_constant=pytest.fail)


def document(*arguments, code=0):
    done = cli(*arguments, "--json", code=code)
    found = strictly(done.stdout)
    assert ("error" in found) == bool(code)
    if code:
        assert found["error"]["exit_code"] == code
        assert done.stderr.split() == ["error:", *found["error"]["message"].split()]
    return found


def test_every_command_has_it():
    for command in get_command(app).commands.values():
        assert any("--json" in each.opts for each in command.params), command.name


@pytest.mark.parametrize(
    ("arguments", "code", "kind", "words"),
    [
        (["run", "--no-track"], 2, "ConfigError", "lrpipe run --help"),
        (["predict", "--nonsense"], 2, "ConfigError", "--nonsense"),
        (["nonsense"], 2, "ConfigError", "nonsense"),
        (["sync", "no\udcffwhere"], 3, "DataError", "run.json"),
    ],
)
def test_an_error_is_the_whole_document(arguments, code, kind, words):
    found = document(*arguments, code=code)
    assert [*found] == ["error"] and found["error"]["kind"] == kind and words in found["error"]["message"]


def test_help_lists_every_command_under_a_job():
    listed = re.findall(r"^  (\w+)  ", cli("--help").stdout.partition("Build a model:")[2], re.MULTILINE)
    assert sorted(listed) == sorted(get_command(app).commands)


def test_help_is_still_help():
    assert cli("run", "--json", "--no-track", "--help").stdout.rstrip().endswith("exit.")
    assert "predict" in cli(code=2).stderr


def test_a_saved_run_has_its_error_beside_its_keys():
    found = document("run", job(sample()), "--no-track", "--set", "evaluate.gates.test_r2.min=0.999", code=5)
    keys = "folder id name data gates promotion mlflow metrics findings coefficients error"
    assert (" ".join(found), found["error"]["kind"]) == (keys, "GateError")


def test_check_and_init():
    found = document("check", job(sample()))
    assert found["metrics"]["rows_read"] == 400
    assert found["features"][-1] == {"name": "g", "kind": "str", "levels": 4}
    assert "target: " in document("init", "job.csv", "--target", "y")["yaml"]


def test_sync_predict_and_ui():
    cli("run", job(sample(), track={"register": "m"}), "--no-track", "--out", "out")
    (logged,) = document("sync", "out", "nowhere", code=3)["runs"]
    assert (logged["folder"], logged["already_logged"]) == ("out", False)
    found = document("predict", "out", "job.csv", "--out", "o.csv")
    assert found["model"] == {"reference": "out", "name": "m", "version": "1", "run_id": logged["mlflow"]["run_id"]}
    assert (found["out"], found["rows"], found["unscored"], found["level"]) == ("o.csv", 400, 0, 0.95)
    port = free_port()
    with serving(["-m", "lrpipe", "ui", "--json", "--port", port], stdout=subprocess.PIPE) as server:
        assert strictly(server.stdout.read())["url"].startswith(f"http://127.0.0.1:{port}/")
        assert server.poll() is None


def test_a_number_that_json_lacks_is_null(capsys):
    reply = Reply()
    reply.hold({"metrics": {"r2": float("nan"), "t": [float("inf")]}})
    reply.send()
    assert strictly(capsys.readouterr().out) == {"metrics": {"r2": None, "t": [None]}}
