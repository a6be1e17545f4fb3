"""The logged model, its registered version and its alias."""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import LoggedModelOutput, Run
from mlflow.exceptions import MlflowException

from lrpipe.errors import TrackingError
from lrpipe.runs import files
from lrpipe.runs.record import ModelIds, Record
from lrpipe.tracking.packaging import write_package
from lrpipe.tracking.store import every


def holder(client: MlflowClient, name: str, alias: str) -> str | None:
    """Return the version that holds an alias. Only the registry's own word means that there is none."""
    try:
        version = client.get_registered_model(name).aliases.get(alias)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None
    return None if version is None else str(version)


def publish(
    client: MlflowClient, run: Run, folder: Path, record: Record, resuming: bool, working: Callable[[], None]
) -> ModelIds:
    """Log the model, and register and promote it if the record says so."""
    ids: ModelIds = {"model_id": _log_model(client, run, folder, record, resuming, working)}
    working()
    name, promotion = record["register"], record.get("promotion")
    if name and record["gates_passed"]:
        ids["version"] = _register(client, name, run.info.run_id, ids["model_id"], resuming)
    if name and promotion and promotion["decision"] == "promote":
        # The comparison holds only against the version that it was made with.
        ids["promoted"] = holder(client, name, promotion["alias"]) in (promotion["holder"], ids["version"])
        if ids["promoted"]:
            client.set_registered_model_alias(name, promotion["alias"], ids["version"])
    return ids


def _log_model(
    client: MlflowClient, run: Run, folder: Path, record: Record, resuming: bool, working: Callable[[], None]
) -> str:
    run_id, earlier = run.info.run_id, run.outputs.model_outputs if run.outputs else []
    if earlier:
        model_id = str(earlier[0].model_id)
    else:
        model_id = _find_or_create_model(client, run, resuming)
        client.log_outputs(run_id, [LoggedModelOutput(model_id, 0)])
    with tempfile.TemporaryDirectory() as package:
        write_package(Path(package), folder / files.MODEL, record["inputs"], {"model_id": model_id, "run_id": run_id})
        for file in Path(package).rglob("*"):
            if file.is_file():
                client.log_model_artifact(model_id, str(file), os.path.dirname(file.relative_to(package)) or None)
                working()
    client.finalize_logged_model(model_id, "READY")
    return model_id


def _find_or_create_model(client: MlflowClient, run: Run, resuming: bool) -> str:
    experiment, run_id = run.info.experiment_id, run.info.run_id
    try:
        if resuming:
            for model in every(client.search_logged_models, [experiment], f"source_run_id = '{run_id}'"):
                return str(model.model_id)
        return str(client.create_logged_model(experiment, name="model", source_run_id=run_id).model_id)
    except MlflowException as error:
        if error.error_code != "ENDPOINT_NOT_FOUND":
            raise
        raise TrackingError(
            "the MLflow server cannot store logged models, which came with MLflow 3.0.",
            "Upgrade the server to MLflow 3.0 or later.",
        ) from error


def _register(client: MlflowClient, name: str, run_id: str, model_id: str, resuming: bool) -> str:
    if resuming:
        for version in every(client.search_model_versions, f"run_id = '{run_id}'"):
            if version.name == name:
                return str(version.version)
    with suppress(MlflowException):  # it exists already, or the next call says what is wrong
        client.create_registered_model(name)
    return str(client.create_model_version(name, f"models:/{model_id}", run_id=run_id, model_id=model_id).version)
