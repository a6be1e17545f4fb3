"""The logged model, its registered version and its alias."""

import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import LoggedModelOutput, Run
from mlflow.exceptions import MlflowException

from lrpipe.runs import files
from lrpipe.runs.record import ModelIds, Record
from lrpipe.tracking.packaging import write_package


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
    ids: ModelIds = {"model_id": _log_model(client, run, folder, record)}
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


def _log_model(client: MlflowClient, run: Run, folder: Path, record: Record) -> str:
    run_id, earlier = run.info.run_id, run.outputs.model_outputs if run.outputs else []
    if earlier:
        model_id = str(earlier[0].model_id)
    else:
        model_id = client.create_logged_model(run.info.experiment_id, name="model", source_run_id=run_id).model_id
        client.log_outputs(run_id, [LoggedModelOutput(model_id, 0)])
    with tempfile.TemporaryDirectory() as package:
        write_package(Path(package), folder / files.MODEL, record["inputs"], {"model_id": model_id, "run_id": run_id})
        client.log_model_artifacts(model_id, package)
    client.finalize_logged_model(model_id, "READY")
    return model_id


def _register(client: MlflowClient, name: str, run_id: str, model_id: str, resuming: bool) -> str:
    if resuming:
        for version in client.search_model_versions(f"run_id = '{run_id}'"):
            if version.name == name:
                return str(version.version)
    with suppress(MlflowException):  # it exists already, or the next call says what is wrong
        client.create_registered_model(name)
    return str(client.create_model_version(name, f"models:/{model_id}", run_id=run_id, model_id=model_id).version)
