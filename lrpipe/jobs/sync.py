"""Logging a saved run that MLflow does not have yet."""

import os
from pathlib import Path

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
    with client_for(resolve(uri, record.get("tracking_typed", False))) as client:
        return client.ask(requests.LogFolder(str(folder.resolve())))
