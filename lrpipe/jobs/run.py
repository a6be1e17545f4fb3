"""A whole run: the pipeline, its folder and its entry in MLflow. Heavy libraries load only once MLflow is starting."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from lrpipe.config.dotted import changes
from lrpipe.config.reading import ConfigSource
from lrpipe.errors import GateError, LrpipeError
from lrpipe.jobs.bad_config import new_job
from lrpipe.jobs.job import Job
from lrpipe.jobs.logging import tracked
from lrpipe.runs.atomic import scratch_in
from lrpipe.runs.record import earlier_run
from lrpipe.tracking.client import warm_up

if TYPE_CHECKING:
    from lrpipe.inputs.source import Data
    from lrpipe.runs.result import AnyResult
    from lrpipe.stream.stream import Progress


def run(
    config: ConfigSource,
    data: "Data | None" = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    unset: Sequence[str] = (),
    out: str | os.PathLike[str] | None = None,
    track: bool = True,
    cluster: str | None = None,
    progress: "Progress | None" = None,
    on_saved: "Callable[[AnyResult], None] | None" = None,
) -> "AnyResult":
    """Run a config, given as a path or a mapping, and return its result.

    `data` is a Polars or pandas frame, a dict of columns or a path, to use instead of the config's. `overrides` maps
    dotted keys to values, and `unset` lists those to remove. `on_saved` gets the result before MLflow does. A
    `GateError` or a `TrackingError` means that the run was saved all the same, and has it as `result`.
    """
    if track:
        warm_up()
    return run_job(new_job(config, changes(overrides, unset), out, track), data, cluster, progress, on_saved)


def run_job(
    job: Job,
    data: "Data | None" = None,
    cluster: str | None = None,
    progress: "Progress | None" = None,
    on_saved: "Callable[[AnyResult], None] | None" = None,
) -> "AnyResult":
    earlier_run(job.folder, job.start)
    with tracked(job) as client, scratch_in(job.folder.parent) as scratch:
        from lrpipe.jobs.run_and_save import run_and_save

        result, unlogged = run_and_save(job, data, scratch, client, cluster, progress, on_saved)
    if problem := _closing_error(result, unlogged):
        problem.result = result
        raise problem
    return result


def _closing_error(result: "AnyResult", unlogged: LrpipeError | None) -> LrpipeError | None:
    """Return the error that a saved run ends in, if any. A failed gate outranks a failure to log."""
    if failed := [each.failure for each in result.gates if not each.passed]:
        return GateError("\n".join(failed), f"The model is saved but not registered.\n{unlogged or ''}")
    promotion = result.record.get("promotion")
    if not unlogged and promotion and promotion["decision"] == "refuse":
        reference = f"models:/{result.record['register']}/{result.record['mlflow'].get('version')}"
        return GateError(f"the model is registered as {reference}, but not promoted: {promotion['reason']}.")
    return unlogged
