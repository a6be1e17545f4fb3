"""Logging a saved run that MLflow does not have yet."""

import os
import tempfile
from pathlib import Path

from lrpipe.jobs.logging import logged
from lrpipe.runs.publishing import reopen
from lrpipe.runs.record import read_record
from lrpipe.tracking import requests
from lrpipe.tracking.address import resolve, with_file
from lrpipe.tracking.client import client_for


def sync(folder: Path) -> requests.Logged:
    record = read_record(folder)
    uri = record["tracking_uri"]
    if uri and "tracking_file" in record:
        nearby = Path(os.path.normpath(folder.resolve() / record["tracking_file"]))
        if nearby.is_file():  # the project may have been moved or copied since the run
            uri = with_file(uri, nearby)
    address = resolve(uri, record.get("tracking_typed", False))
    with client_for(address) as client, tempfile.TemporaryDirectory() as scratch:
        saved, was_logged = logged(reopen(folder.resolve(), Path(scratch)), client)
    return {"ids": saved.record["mlflow"], "was_logged": was_logged}
