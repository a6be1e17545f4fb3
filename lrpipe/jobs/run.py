"""A whole run: the pipeline, its folder and its entry in MLflow. Heavy libraries load only once MLflow is starting."""

import os
import shlex
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from lrpipe.config.reading import ConfigSource
from lrpipe.config.writing import as_parameters
from lrpipe.errors import GateError, LrpipeError, TrackingError
from lrpipe.jobs.job import Job
from lrpipe.runs.atomic import scratch_in
from lrpipe.runs.record import earlier_run
from lrpipe.tracking import requests
from lrpipe.tracking.client import TrackingClient, client_for, warm_up
from lrpipe.wording import figure, first_line

if TYPE_CHECKING:
    from lrpipe.inputs.source import Data
    from lrpipe.runs.result import Result
    from lrpipe.stream.stream import Progress


def run(
    config: ConfigSource,
    data: "Data | None" = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    track: bool = True,
    cluster: str | None = None,
    progress: "Progress | None" = None,
    on_saved: "Callable[[Result], None] | None" = None,
) -> "Result":
    """Run a config, given as a path or a mapping, and return its result.

    `data` is a Polars or pandas frame, a dict of columns or a path, to use instead of the config's. `overrides` maps
    dotted keys to values. `on_saved` gets the result before MLflow does. A `GateError` or a `TrackingError` means
    that the run was saved all the same, and has it as `result`.
    """
    if track:
        warm_up()
    return run_job(Job.new(config, overrides or {}, out, track), data, cluster, progress, on_saved)


def run_job(
    job: Job,
    data: "Data | None" = None,
    cluster: str | None = None,
    progress: "Progress | None" = None,
    on_saved: "Callable[[Result], None] | None" = None,
) -> "Result":
    earlier_run(job.folder)
    with client_for(job.uri) if job.uri else nullcontext() as client:
        if client:
            client.send(requests.BeginRun(job.start))
        try:
            from lrpipe.jobs.run_and_save import run_and_save

            with scratch_in(job.folder.parent) as scratch:
                result = run_and_save(job, data, scratch, client, cluster, progress)
        except Exception as error:
            if client:
                _log_failure(client, job, error)
            raise
        if on_saved:
            on_saved(result)
        problem: LrpipeError | None = None
        if client:
            try:
                ids = client.ask(requests.LogFolder(str(job.folder)))["ids"]
                result = replace(result, record={**result.record, "mlflow": ids})
            except TrackingError as error:
                problem = TrackingError(
                    str(error), f"The run is saved. Log it later with: lrpipe sync {shlex.quote(str(job.folder))}"
                )
    if problem := _closing_error(result, problem):
        problem.result = result
        raise problem
    return result


def _log_failure(client: TrackingClient, job: Job, error: Exception) -> None:
    """Tell MLflow of the failure, if it can be reached. The run's own error is the one to report."""
    with suppress(LrpipeError):
        if isinstance(error, LrpipeError) and error.folder:
            client.ask(requests.LogFolder(str(error.folder)))
        else:
            reason = str(error) if isinstance(error, LrpipeError) else first_line(error)
            client.ask(requests.EndRun("FAILED", reason, as_parameters(job.config)))


def _closing_error(result: "Result", unlogged: LrpipeError | None) -> LrpipeError | None:
    """Return the error that a saved run ends in, if any. A failed gate outranks a failure to log."""
    failed = [
        f"gate {each.metric} failed: it is {'undefined' if each.value is None else figure(each.value, 6)}, "
        f"and must be {each.bounds}."
        for each in result.gates
        if not each.passed
    ]
    if failed:
        return GateError("\n".join(failed), f"The model is saved but not registered.\n{unlogged or ''}")
    promotion = result.record.get("promotion")
    if not unlogged and promotion and promotion["decision"] == "refuse":
        return GateError(f"the model is registered but not promoted: {promotion['reason']}.")
    return unlogged
