"""Whole processes, timed in turn."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from workloads import WORK

from lrpipe.errors import DataError

ROUNDS = int(os.environ.get("ROUNDS", "5"))
LRPIPE = [sys.executable, "-m", "lrpipe"]
PEERS = [os.environ.get("PEER_PYTHON", sys.executable), Path(__file__).with_name("peers.py")]
# Libraries choose their own kernels and threads, and cache their bytecode, as they do for users.
_ENVIRONMENT = {
    **{
        name: value for name, value in os.environ.items() if not name.startswith(("OPENBLAS_", "MLFLOW_", "PYTHONDONT"))
    },
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_UV_AUTO_DETECT": "false",
}


@dataclass(frozen=True)
class Timing:
    seconds: float
    gigabytes: float  # the peak of the process and its children together
    output: str


def timed(command: Sequence[object], cache: Path | None = None, may_refuse: bool = False) -> Timing:
    """Return what a command costs. lrpipe's cache of scans starts empty, unless a folder is given for it."""
    with (
        tempfile.TemporaryFile("w+") as output,
        tempfile.TemporaryFile("w+") as errors,
        tempfile.TemporaryDirectory() as empty,
    ):
        environment = _ENVIRONMENT | {"LRPIPE_CACHE_DIR": str(cache or empty)}
        start, peak, family, looks = time.perf_counter(), 0, [], 0
        process = psutil.Popen(list(map(str, command)), cwd=WORK, env=environment, stdout=output, stderr=errors)
        while process.poll() is None:
            with suppress(psutil.Error):
                if looks % 25 == 0:
                    family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
            looks += 1
            time.sleep(0.01)
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if process.returncode and not (may_refuse and process.returncode == DataError.exit_code):
            raise subprocess.SubprocessError(f"{command} failed:\n{errors.read()}")
        return Timing(seconds, peak / 1e9, output.read())


def in_turn(commands: Sequence[Sequence[object]], rounds: int) -> list[list[Timing]]:
    """Each command's timings. The first round warms the caches and makes the MLflow store, and is left out."""
    results = [[timed(command) for command in commands] for _ in range(rounds + 1)]
    return [list(each) for each in zip(*results[1:], strict=True)]


def ratio(top: list[Timing], bottom: list[Timing]) -> float:
    return statistics.median(a.seconds / b.seconds for a, b in zip(top, bottom, strict=True))


def spelt(timings: list[Timing]) -> str:
    return (
        f"{statistics.median(each.seconds for each in timings):.2f} s, {max(each.gigabytes for each in timings):.2f} GB"
    )
