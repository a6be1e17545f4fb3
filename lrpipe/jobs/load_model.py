"""Loading a saved model, and knowing which one it is."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from lrpipe.errors import DataError
from lrpipe.model.forecaster import Forecaster
from lrpipe.model.model import Model
from lrpipe.model.storage import read_model
from lrpipe.runs import files
from lrpipe.runs.record import Record, read_record
from lrpipe.tracking import requests
from lrpipe.tracking.address import resolve
from lrpipe.tracking.client import client_for
from lrpipe.version import VERSION
from lrpipe.wording import listed, printable

VERSION_KEY = "lrpipe.version"  # in a file's metadata, it shows that lrpipe wrote the file


@dataclass(frozen=True)
class Provenance:
    """Which model a reference meant when it was loaded. An alias or a folder may hold another by tomorrow."""

    reference: str  # as it was given
    name: str | None = None  # in the registry, as is the version
    version: str | None = None
    run_id: str | None = None  # MLflow's, or the run's own if it was never logged

    def __str__(self) -> str:
        details = []
        if self.version:
            details.append(f"{self.name} version {self.version}")
        if self.run_id:
            details.append(f"run {self.run_id}")
        return f"{self.reference}  ({', '.join(details)})" if details else self.reference

    def metadata(self) -> dict[str, str]:
        """Return the metadata of a Parquet file that this model's output is written to."""
        facts = {
            VERSION_KEY: VERSION,
            "lrpipe.model": self.reference,
            "lrpipe.model_version": self.version,
            "lrpipe.run_id": self.run_id,
        }
        return {key: printable(value) for key, value in facts.items() if value}


def load_model(reference: str | os.PathLike[str]) -> Model | Forecaster:
    """Return the model in a run folder, a model.json, or an MLflow URI such as `models:/housing@champion`."""
    return load_with_provenance(os.fspath(reference))[0]


def load_with_provenance(
    reference: str, uri: str | None = None, typed: bool = False
) -> tuple[Model | Forecaster, Provenance]:
    """Return the model that a reference names, and which one that is. `uri` and `typed` are as `resolve` takes them."""
    if not reference.startswith(("models:/", "runs:/")):
        return read_model(Path(reference)), _from_its_run_folder(reference)
    with client_for(resolve(uri, typed)) as client, tempfile.TemporaryDirectory() as copy:
        fetched = client.ask(requests.FetchModel(reference, copy))
        model = read_model(Path(fetched["file"]), reference)
    return model, Provenance(reference, fetched["name"], fetched["version"], fetched["run_id"])


def _record_beside(reference: str) -> Record | None:
    """Return the record of the run folder that a reference names or is in. A model.json may be on its own."""
    path = Path(reference)
    try:
        return read_record(path.parent if path.name == files.MODEL else path)
    except DataError:
        return None


def refuse_failed_run(reference: str) -> None:
    record = _record_beside(reference)
    if record and (failed := [each["metric"] for each in record.get("gates", ()) if not each["passed"]]):
        raise DataError(
            f"{reference} is a run that failed its gate on {listed(failed)}.",
            "Use a run that passed. To use this one all the same, copy its model.json out of the folder.",
        )


def _from_its_run_folder(reference: str) -> Provenance:
    record = _record_beside(reference)
    if record is None:
        return Provenance(reference)
    if "mlflow" not in record:
        return Provenance(reference, run_id=record["id"])
    version = record["mlflow"].get("version")
    return Provenance(reference, record["register"] if version else None, version, record["mlflow"]["run_id"])
