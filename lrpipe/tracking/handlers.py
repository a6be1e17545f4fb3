"""The answers to the requests, which are made in the MLflow process."""

import json
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, cast

import mlflow
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.utils.models import get_model_name_and_version

from lrpipe.errors import DataError
from lrpipe.runs.record import MlflowIds, Start, read_record
from lrpipe.tracking import aliases, requests
from lrpipe.tracking.address import Address
from lrpipe.tracking.entries import FITTED_TAG, ID_TAG, LOGGED_TAG, Entry, as_params, close_run, find_or_create
from lrpipe.tracking.packaging import prepare_package
from lrpipe.tracking.store import every, experiment_for, open_store
from lrpipe.wording import first_line, quoted, suggestion

_PAGE = 1000
_FINISHED = f"tags.`{LOGGED_TAG}` LIKE '%' AND tags.`{FITTED_TAG}` LIKE '%' AND attributes.status = 'FINISHED'"


class Handlers:
    address: Address  # set before each request

    def __init__(self, working: Callable[[], None]) -> None:
        self.working = working
        self.open_run: Run | None = None

    def answer(self, request: requests.Request[Any], again: bool = False) -> Any:
        """Return the reply to a request. `again` means that an earlier attempt may have done a part of the work."""
        match request:
            case requests.BeginRun(start):
                return self._begin(start, again)
            case requests.LogParameters(parameters):
                return self._log_parameters(parameters)
            case requests.EndRun(status, reason, parameters):
                return self._end(status, reason, parameters)
            case requests.LogFolder(folder):
                return self._log_folder(Path(folder), again)
            case requests.FindHolder(name, alias):
                return aliases.holder(open_store(self.address, create=True), name, alias)
            case requests.LogPromotion(folder):
                return self._log_promotion(Path(folder))
            case requests.MoveAlias(name, version, alias, pin):
                return aliases.move_by_hand(
                    open_store(self.address, create=False), name, version, alias, pin, self.working
                )
            case requests.FetchModel(reference, into):
                return self._fetch_model(reference, into)
            case requests.FetchRuns(reference, most, names, into):
                return self._fetch_runs(reference, most, names, into)
            case requests.FindLatestExperiment():
                return self._latest_experiment()
        raise NotImplementedError(request)

    def _begin(self, record: Start, again: bool) -> None:
        self.open_run = self._run_for(open_store(self.address, create=True), record, is_new=not again)
        prepare_package()

    def _log_parameters(self, parameters: dict[str, str]) -> None:
        if self.open_run:
            client = open_store(self.address, create=True)
            client.log_batch(self.open_run.info.run_id, params=as_params(parameters))
            self.open_run = client.get_run(self.open_run.info.run_id)

    def _run_for(self, client: MlflowClient, record: Start, is_new: bool) -> Run:
        experiment = experiment_for(client, self.address.uri, record["name"])
        return find_or_create(client, experiment.experiment_id, record, {ID_TAG: record["id"]}, record["title"], is_new)

    def _end(self, status: str, reason: str, parameters: dict[str, str]) -> None:
        if run := self.open_run:
            client = open_store(self.address, create=True)
            client.log_batch(run.info.run_id, params=as_params(parameters))
            close_run(client, run.info.run_id, status, reason)
            self.open_run = None

    def _log_folder(self, folder: Path, again: bool) -> requests.Logged:
        client, record = open_store(self.address, create=True), read_record(folder)
        lock = Path(tempfile.gettempdir()) / f"lrpipe-{record['id']}.lock"
        with FileLock(lock):
            begun = None if again else self.open_run
            run = begun or self._run_for(client, record, is_new=False)
            logged = run.data.tags.get(LOGGED_TAG)
            if logged:
                ids = cast(MlflowIds, {"uri": str(self.address), **json.loads(logged)})
            else:
                self.open_run = run  # so that it is ended if the logging fails
                ids = Entry(client, run, folder, record, not begun, self.working).log(str(self.address))
            self.open_run = None
        lock.unlink(missing_ok=True)  # from now on the run's own tag stops a second logging
        return {"ids": ids, "was_logged": bool(logged)}

    def _log_promotion(self, folder: Path) -> MlflowIds:
        client, record = open_store(self.address, create=True), read_record(folder)
        run = client.get_run(record["mlflow"]["run_id"])
        return Entry(client, run, folder, record, resuming=True, working=self.working).log_promotion()

    def _fetch_model(self, reference: str, into: str) -> requests.Fetched:
        client = open_store(self.address, create=False)
        client.search_experiments(max_results=1)  # tells an outage from a bad name
        try:
            fetched = _identified(client, reference)
            # By its number, or the alias might move between the two requests.
            fixed = f"models:/{fetched['name']}/{fetched['version']}" if fetched["version"] else reference
            found = Path(mlflow.artifacts.download_artifacts(fixed, dst_path=into))
            return {**fetched, "file": str(found if found.is_file() else next(found.rglob("model.json")))}
        except (MlflowException, OSError, StopIteration) as error:
            reason = "it holds no lrpipe model" if isinstance(error, StopIteration) else first_line(error)
            raise DataError(
                f"cannot load {reference}: {reason}.", "Check the name, and the store's artifacts."
            ) from error

    def _run_of_model(self, client: MlflowClient, reference: str) -> str:
        try:
            return _identified(client, reference)["run_id"] or ""
        except MlflowException as error:
            raise DataError(f"cannot find {reference}: {first_line(error)}.", "Check its name and version.") from error

    def _fetch_runs(self, reference: str, most: int, names: list[str], into: str) -> list[str]:
        client = open_store(self.address, create=False)
        experiments = {each.name: each.experiment_id for each in every(client.search_experiments)}
        run_id = self._run_of_model(client, reference) if reference.startswith(("models:/", "runs:/")) else reference
        if reference in experiments:
            search = partial(client.search_runs, max_results=min(most, _PAGE))
            runs = list(islice(every(search, [experiments[reference]], _FINISHED), most))[::-1]
        elif run_id.isalnum():
            condition = f"attributes.run_id = '{run_id}' AND {_FINISHED}"
            runs = list(every(client.search_runs, list(experiments.values()), condition))
        else:
            runs = []
        if not runs:
            raise DataError(
                f"{quoted(reference)} is not a run folder, nor a finished lrpipe run or an experiment with one in "
                f"{self.address}.{suggestion(reference, experiments.keys() - {reference})}",
                "Check the name, or set MLFLOW_TRACKING_URI.",
            )
        folders = [Path(into) / run.info.run_id for run in runs]
        for run, folder in zip(runs, folders, strict=True):
            folder.mkdir(exist_ok=True)
            for name in names:
                client.download_artifacts(run.info.run_id, name, str(folder))
                self.working()
        return list(map(str, folders))

    def _latest_experiment(self) -> str:
        client = open_store(self.address, create=False)
        runs = client.search_runs([each.experiment_id for each in every(client.search_experiments)], max_results=1)
        return str(runs[0].info.experiment_id) if runs else "0"


def _identified(client: MlflowClient, reference: str) -> requests.Fetched:
    """Return which version and run a reference means now, with no file yet."""
    if reference.startswith("runs:/"):
        return {"file": "", "name": None, "version": None, "run_id": reference.removeprefix("runs:/").partition("/")[0]}
    name, *number = get_model_name_and_version(client, reference)  # type: ignore[no-untyped-call]
    if not number:  # the id of a logged model
        return {"file": "", "name": None, "version": None, "run_id": client.get_logged_model(name).source_run_id}
    version = client.get_model_version(name, str(number[0]))
    return {"file": "", "name": name, "version": str(version.version), "run_id": version.run_id}
