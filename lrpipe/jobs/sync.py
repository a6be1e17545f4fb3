"""Logging a saved run that MLflow does not have yet."""

from pathlib import Path
from typing import Any

from lrpipe.runs.record import read_record
from lrpipe.tracking.address import resolve
from lrpipe.tracking.client import client_for


def sync(folder: Path) -> tuple[dict[str, Any], bool]:
    """Return the run's ids in MLflow, and whether it was there already."""
    with client_for(resolve(read_record(folder)["tracking_uri"])) as client:
        reply = client.ask("log", folder=folder.resolve())
    return reply["ids"], reply["was_logged"]
