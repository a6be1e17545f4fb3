"""Logging a saved run that MLflow does not have yet."""

from pathlib import Path

from lrpipe.runs.record import read_record
from lrpipe.tracking import requests
from lrpipe.tracking.address import resolve
from lrpipe.tracking.client import client_for


def sync(folder: Path) -> requests.Logged:
    with client_for(resolve(read_record(folder)["tracking_uri"])) as client:
        return client.ask(requests.LogFolder(str(folder.resolve())))
