"""The logged model, and its registered version."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import LoggedModelOutput, Run
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from lrpipe.errors import TrackingError
from lrpipe.runs import files
from lrpipe.runs.record import ModelIds, Record, read_json, slug
from lrpipe.tracking import aliases, descriptions
from lrpipe.tracking.packaging import write_package
from lrpipe.tracking.store import every

_IDENTITY_TAG = "lrpipe.identity"


def publish(
    client: MlflowClient, run: Run, folder: Path, record: Record, resuming: bool, working: Callable[[], None]
) -> ModelIds:
    """Log the model, and register and promote it if the record says so."""
    ids: ModelIds = {"model_id": _log_model(client, run, folder, record, resuming, working)}
    working()
    name = record["register"]
    if not (name and record["gates_passed"]):
        return ids
    aliases.ensure_registered(client, name)
    with aliases.alone_with(client, name, working) as model:
        version = _earlier_version(client, name, run.info.run_id, record)
        if version is None:
            source, tags = f"models:/{ids['model_id']}", _version_tags(record)
            about = descriptions.of_version(record, read_json(folder / files.METRICS))
            version = client.create_model_version(
                name, source, run.info.run_id, tags, description=about, model_id=ids["model_id"]
            )
        ids["version"] = str(version.version)
        if version.run_id != run.info.run_id:
            ids["is_retry"] = True
        promotion = record.get("promotion")
        if promotion and promotion["decision"] == "promote":
            ids["promoted"] = aliases.move_if_unchanged(client, model, ids["version"], promotion)
    tell_decision(client, record, ids)
    return ids


def tell_decision(client: MlflowClient, record: Record, ids: ModelIds) -> None:
    """Say on the version why it does or does not hold the alias. A retry that changed nothing has no news."""
    if "promotion" in record and ids.get("promoted", not ids.get("is_retry")):
        aliases.tell(client, record["register"] or "", ids["version"], descriptions.decision(record, ids))


def _log_model(
    client: MlflowClient, run: Run, folder: Path, record: Record, resuming: bool, working: Callable[[], None]
) -> str:
    run_id, earlier = run.info.run_id, run.outputs.model_outputs if run.outputs else []
    if earlier:
        model_id = str(earlier[0].model_id)
    else:
        model_id = _find_or_create_model(client, run, record, resuming)
        client.log_outputs(run_id, [LoggedModelOutput(model_id, 0)])
    with tempfile.TemporaryDirectory() as package:
        write_package(Path(package), folder / files.MODEL, record, {"model_id": model_id, "run_id": run_id})
        for file in Path(package).rglob("*"):
            if file.is_file():
                client.log_model_artifact(model_id, str(file), os.path.dirname(file.relative_to(package)) or None)
                working()
        client.log_artifacts(run_id, package, "model")  # for runs:/ID/model, where MLflow's users look for it
    client.finalize_logged_model(model_id, "READY")
    return model_id


def _find_or_create_model(client: MlflowClient, run: Run, record: Record, resuming: bool) -> str:
    experiment, run_id = run.info.experiment_id, run.info.run_id
    try:
        if resuming:
            for model in every(client.search_logged_models, [experiment], f"source_run_id = '{run_id}'"):
                return str(model.model_id)
        name = f"{slug(record['name']).replace('.', '_')}-{record['id'][:6]}"
        return str(client.create_logged_model(experiment, name=name, source_run_id=run_id).model_id)
    except MlflowException as error:
        if error.error_code != "ENDPOINT_NOT_FOUND":
            raise
        raise TrackingError(
            "the MLflow server cannot store logged models, which came with MLflow 3.0.",
            "Upgrade the server to MLflow 3.0 or later.",
        ) from error


def _earlier_version(client: MlflowClient, name: str, run_id: str, record: Record) -> ModelVersion | None:
    """Return the version that this run, or another with the same data and settings, has registered already."""
    identity = record.get("identity")
    search = f"tags.`{_IDENTITY_TAG}` = '{identity}'" if identity else f"run_id = '{run_id}'"
    return next((each for each in every(client.search_model_versions, search) if each.name == name), None)


def _version_tags(record: Record) -> dict[str, str]:
    tags = dict(record.get("tags", {}))
    if "identity" in record:  # which a run saved by an earlier release lacks
        tags |= {_IDENTITY_TAG: record["identity"], aliases.AS_OF_TAG: record["period"]["as_of"]}
    return tags
