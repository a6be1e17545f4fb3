"""Opening a store and its experiments, safely beside other jobs."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Experiment
from mlflow.exceptions import MlflowException

from lrpipe.errors import DataError, TrackingError
from lrpipe.runs.record import slug
from lrpipe.tracking.address import Address, sqlite_file, sqlite_uri
from lrpipe.tracking.moves import follow_move
from lrpipe.wording import quoted


def open_store(address: Address, create: bool) -> MlflowClient:
    store, registry = sqlite_file(address.uri), sqlite_file(address.registry or "")
    if store and not store.exists() and not create:
        problem = f"there is no MLflow store at {store}."
        raise DataError(problem, "Work in the folder where the runs were made, or set MLFLOW_TRACKING_URI.")
    for file in (store, registry):
        if file and not file.exists():
            _create(file)
    client = MlflowClient(address.uri, address.registry)
    if store:
        follow_move(store, registry)
    return client


def every(search: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
    """Yield all that one of MLflow's searches finds, asking for each page when it is needed."""
    page = search(*arguments)
    yield from page
    while page.token:
        page = search(*arguments, page_token=page.token)
        yield from page


def _create(file: Path) -> None:
    """MLflow neither locks a new store nor survives a kill while making one, so it is built aside."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{file}.lock"):
        if not file.exists():
            for stale in file.parent.iterdir():
                if stale.name.startswith(f"{file.name}.new-"):
                    stale.unlink()
            aside = file.with_name(f"{file.name}.new-{os.urandom(4).hex()}")
            MlflowClient(sqlite_uri(aside))
            aside.replace(file)


def experiment_for(client: MlflowClient, uri: str, name: str) -> Experiment:
    if client.get_experiment_by_name(name) is None:
        file = sqlite_file(uri)
        # MLflow would put the files under whichever folder it was started in.
        location = (file.parent / "mlruns" / f"lrpipe-{slug(name)}").as_uri() if file else None
        try:
            client.create_experiment(name, location)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
    experiment = client.get_experiment_by_name(name)
    assert experiment
    if experiment.lifecycle_stage == "deleted":
        raise TrackingError(
            f"the MLflow experiment {quoted(name)} was deleted, and its name stays taken.",
            f"Restore it with `mlflow experiments restore -x {experiment.experiment_id}`, or change `name`.",
        )
    return experiment
