"""Telling MLflow of a run that its config ended, so that a scheduled job's last run is not left green."""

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
from lrpipe.jobs.job import Job
from lrpipe.tracking import requests
from lrpipe.tracking.address import sqlite_file
from lrpipe.tracking.client import client_for

_NEEDED = ("name", "track.uri")


def new_job(source: ConfigSource, overrides: Mapping[str, Any], out: str | os.PathLike[str] | None, track: bool) -> Job:
    """Return the job for a config. If that is refused, the refusal is logged as a failed run."""
    try:
        return Job.new(source, overrides, out, track)
    except ConfigError as error:
        with suppress(LrpipeError):  # the config's own error is the one to report
            if track:
                _log_refusal(source, overrides, error)
        raise


def _log_refusal(source: ConfigSource, overrides: Mapping[str, Any], error: ConfigError) -> None:
    file = None if isinstance(source, Mapping) else Path(source)
    raw = (
        source
        if isinstance(source, Mapping)
        else {"name": Path(source).stem} | with_bases(read_document(Path(source))).value
    )
    written, typed = ({key: each[key] for key in _NEEDED if key in each} for each in map(flattened, (raw, overrides)))
    job = Job.of(read_config({"target": "(none is needed)"}, written | typed), file, typed, None, track=True)
    assert job.address
    store = sqlite_file(job.address.uri)
    if store and not store.exists():  # a first run's typo is no reason to make one
        return
    with client_for(job.address) as client:
        client.send(requests.BeginRun({**job.start, "title": f"bad config {job.start['id'][:6]}"}))
        client.ask(requests.EndRun("FAILED", str(error), {}))
