"""Logging a refused config as a failed run, so that a scheduled job's last run in MLflow is not left green."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from lrpipe.config.document import read_document
from lrpipe.config.dotted import flattened
from lrpipe.config.extending import with_bases
from lrpipe.config.reading import ConfigSource, read_config
from lrpipe.errors import ConfigError, LrpipeError
from lrpipe.jobs.configure import runnable_config
from lrpipe.jobs.job import Job
from lrpipe.tracking import requests
from lrpipe.tracking.address import sqlite_file
from lrpipe.tracking.client import client_for


def new_job(source: ConfigSource, overrides: Mapping[str, Any], out: str | os.PathLike[str] | None, track: bool) -> Job:
    """Return the job for a config. If that is refused, the refusal is logged as a failed run."""
    try:
        return Job.of(runnable_config(source, overrides), source, overrides, out, track)
    except ConfigError as error:
        with suppress(LrpipeError):  # the config's own error is the one to report
            if track:
                _log_refusal(source, overrides, error)
        raise


def _log_refusal(source: ConfigSource, overrides: Mapping[str, Any], error: ConfigError) -> None:
    """Log the error in the config's own store and experiment, if those two settings can be read."""
    raw = source
    if not isinstance(raw, Mapping):
        raw = {"name": Path(raw).stem} | with_bases(read_document(Path(raw))).value
    written, typed = _needed(raw), _needed(overrides)
    job = Job.of(read_config({}, written | typed, needs_target=False), source, typed, None, track=True)
    assert job.address
    store = sqlite_file(job.address.uri)
    if store and not store.exists():  # a first run's typo is no reason to make one
        return
    with client_for(job.address) as client:
        client.send(requests.BeginRun({**job.start, "title": f"bad config {job.start['id'][:6]}"}))
        client.ask(requests.EndRun("FAILED", str(error), {}))


def _needed(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in flattened(settings).items() if key in ("name", "track.uri")}
