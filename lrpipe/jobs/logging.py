"""A job's entry in MLflow, from its start to its saved folder or its failure."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lrpipe.config.writing import as_parameters
from lrpipe.errors import LrpipeError, TrackingError
from lrpipe.jobs.job import Job
from lrpipe.runs.publishing import Saved
from lrpipe.tracking import requests
from lrpipe.tracking.client import TrackingClient, client_for
from lrpipe.wording import first_line


@contextmanager
def tracked(job: Job) -> Iterator[TrackingClient | None]:
    """Yield the client, if the job is tracked. MLflow shows it as running, and as failed if the block raises."""
    if job.address is None:
        yield None
        return
    with client_for(job.address) as client:
        client.send(requests.BeginRun(job.start))
        try:
            yield client
        except Exception as error:
            with suppress(LrpipeError):  # the job's own error is the one to report
                reason = str(error) if isinstance(error, LrpipeError) else first_line(error)
                client.ask(requests.EndRun("FAILED", reason, as_parameters(job.config)))
            raise


def logged(saved: Saved, client: TrackingClient) -> tuple[Saved, bool]:
    """Return the run with its ids in MLflow, and whether it was there already."""
    reply = client.ask(requests.LogFolder(str(saved.copy)))
    return saved.with_record({**saved.record, "mlflow": reply["ids"]}), reply["was_logged"]


def unlogged(error: TrackingError, folder: Path) -> TrackingError:
    """Return the error of a job that was saved, and that MLflow does not have."""
    return TrackingError(str(error), f"The run is saved. Log it later with: lrpipe sync {shlex.quote(str(folder))}")
