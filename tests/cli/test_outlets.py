import os
import subprocess

import pytest

from tests.support import LRPIPE, job, logged_runs, sample, store


def redirected(redirection, *arguments, **options):
    command = ["sh", "-c", f'exec "$@" {redirection}', "sh", *LRPIPE, *map(str, arguments)]
    return subprocess.run(command, **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options})


@pytest.fixture
def unread_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


def test_a_run_is_logged_and_registered_whatever_becomes_of_its_output(unread_pipe):
    config = job(sample(), track={"register": "m"})
    for seed, (redirection, code) in enumerate([("2>&1", 0), ("<&- >&- 2>&-", 0), (">/dev/full 2>&1", 1)]):
        assert redirected(redirection, "run", config, f"--set=split.seed={seed}", stdout=unread_pipe).returncode == code
    assert [run.info.status for run in logged_runs()] == ["FINISHED"] * 3
    assert len(store().search_model_versions("name='m'")) == 3


def test_lost_output_is_an_error_unless_there_is_another():
    done = redirected(">/dev/full", "--version")
    assert done.returncode == 1 and "cannot write to stdout: No space left" in done.stderr
    assert redirected(">/dev/full", "sync", "nowhere", "--json").returncode == 3


@pytest.mark.parametrize("redirection", ["", "2>&-", "2>/dev/full"])
def test_an_error_keeps_its_code_without_stderr(redirection, unread_pipe):
    done = redirected(redirection, "sync", "nowhere", stderr=unread_pipe)
    assert (done.returncode, done.stdout) == (3, "")
