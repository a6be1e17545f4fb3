"""Each test adds a command of its own, which sends itself the signal at the awkward moment."""

import json
import subprocess
import sys
import textwrap

import pytest

PROGRAM = """
import os, signal, time
import lrpipe.cli, lrpipe.cli.signals
from lrpipe.cli.commands import AsJson, app
from lrpipe.cli.reply import reply

def terminate():
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(0.2)

@app.command()
def work(as_json: AsJson = False):
{}

lrpipe.cli.main()
"""
ERROR = {"message": "interrupted.", "exit_code": 143, "kind": "Interrupted"}


def interrupted(body):
    program = PROGRAM.format(textwrap.indent(textwrap.dedent(body), "    "))
    done = subprocess.run([sys.executable, "-c", program, "work", "--json"], capture_output=True, text=True, timeout=30)
    assert (done.returncode, done.stderr) == (143, "error: interrupted.\n")
    return json.loads(done.stdout)


IN_A_CLOSING_MAP = """
from lrpipe.stream.threads import thread_map
results = thread_map(lambda late: late and (time.sleep(0.3), terminate()), [False, True])
next(results)
time.sleep(0.1)
del results
time.sleep(60)
"""
IN_A_FINALISER = """
class Thing:
    def __del__(self):
        terminate()
Thing()
"""
CAUGHT = """
try:
    terminate()
except BaseException:
    pass
time.sleep(60)
"""
TURNED_INTO_ANOTHER_ERROR = """
try:
    terminate()
except BaseException:
    raise ImportError from None
"""


@pytest.mark.parametrize("body", [IN_A_CLOSING_MAP, IN_A_FINALISER, CAUGHT, TURNED_INTO_ANOTHER_ERROR])
def test_a_signal_is_never_lost(body):
    assert interrupted(body) == {"error": ERROR}


def test_a_second_signal_does_not_cut_tidying_up_short():
    body = """
    try:
        terminate()
    finally:
        terminate()
        reply.hold({"tidied": True})
    """
    assert interrupted(body) == {"tidied": True, "error": ERROR}


def test_tidying_up_that_hangs_is_given_up():
    body = """
    lrpipe.cli.signals.GRACE_SECONDS = 0.3
    try:
        terminate()
    finally:
        time.sleep(60)
    """
    assert interrupted(body) == {"error": ERROR}
