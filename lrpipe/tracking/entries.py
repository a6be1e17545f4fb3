"""A run folder as an MLflow run."""

import csv
import hashlib
import json
import math
import os
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, Run, RunTag, ViewType
from mlflow.exceptions import MlflowException

from lrpipe.config.metrics import criterion
from lrpipe.runs import files, titles
from lrpipe.runs.record import MlflowIds, Promotion, Record, Start, read_json
from lrpipe.tracking import aliases, descriptions, registry
from lrpipe.tracking.descriptions import as_markdown
from lrpipe.tracking.store import every

ID_TAG = "lrpipe.id"
LOGGED_TAG = "lrpipe.logged"  # set last, so a run that has it is complete
FITTED_TAG = "lrpipe.held_out"  # the checksum of the held-out rows, which only a run that fitted a model has
_ERROR_TAG = "lrpipe.error"
_NOTE, _NAME = "mlflow.note.content", "mlflow.runName"
_MOST_STEPS = 500
_RECENT_RUNS = 8  # that a run's name tells it from


def _milliseconds(moment: str) -> int:
    return int(datetime.fromisoformat(moment).timestamp() * 1000)


def _safe_key(key: str) -> str:
    """Return a key that MLflow takes. A changed one ends in a hash, so that two never become one."""
    safe = re.sub(r"[^\w. -]", "_", key)[:240]
    return key if safe == key else f"{safe}-{hashlib.sha256(key.encode()).hexdigest()[:6]}"


def as_params(parameters: Mapping[str, str]) -> list[Param]:
    return [Param(_safe_key(key), value[:6000]) for key, value in parameters.items()]


def find_or_create(
    client: MlflowClient, experiment: str, record: Start, tags: dict[str, str], name: str, is_new: bool
) -> Run:
    """Return the run that has the id in `tags`, or else create it. One that `is_new` is not looked for."""
    if not is_new:
        for run in every(client.search_runs, [experiment], f"tags.`{ID_TAG}` = '{tags[ID_TAG]}'", ViewType.ACTIVE_ONLY):
            return run
    source = {
        "mlflow.user": record["user"],
        "mlflow.source.name": record["config"],
        "mlflow.source.git.commit": record["git_commit"],
    }
    tags = (
        record.get("tags", {})
        | tags
        | {key: value for key, value in source.items() if value}
        | {"mlflow.source.type": "LOCAL"}
    )
    return client.create_run(experiment, _milliseconds(record["started"]), tags, name)


def close_run(client: MlflowClient, run_id: str, status: str, reason: str | None, ended: int | None = None) -> None:
    if reason:
        client.log_batch(run_id, tags=[RunTag(_ERROR_TAG, reason[:4000]), RunTag(_NOTE, as_markdown(reason))])
    client.set_terminated(run_id, status, ended)


@dataclass(frozen=True)
class Entry:
    client: MlflowClient
    run: Run
    folder: Path
    record: Record
    resuming: bool  # whether an earlier attempt may have logged a part
    working: Callable[[], None]

    @property
    def id(self) -> str:
        return str(self.run.info.run_id)

    def log(self, uri: str) -> MlflowIds:
        """Log whatever MLflow lacks, and return the ids that it has there."""
        record, finished = self.record, self.record["status"] == "finished"
        ids: MlflowIds = {"uri": uri, "experiment_id": self.run.info.experiment_id, "run_id": self.id}
        logged = self.run.data.params
        parameters = {key: value for key, value in record["parameters"].items() if _safe_key(key) not in logged}
        self._batch(self.id, parameters, self._metrics() if finished else [], self._tags())
        self._dataset()
        self._artifacts()
        if finished and "evaluated" not in record:
            self._candidates()
            ids = {**ids, **registry.publish(self.client, self.run, self.folder, record, self.resuming, self.working)}
        close_run(
            self.client,
            self.id,
            "FINISHED" if finished else "FAILED",
            record.get("error"),
            _milliseconds(record["ended"]),
        )
        if _ERROR_TAG in self.run.data.tags and not record.get("error"):  # from an attempt that was cut short
            self.client.delete_tag(self.id, _ERROR_TAG)
        return self._marked_as_logged(ids)

    def log_promotion(self) -> MlflowIds:
        """Log a later decision in place of the first, and move the alias if it says so."""
        ids, promotion = self.record["mlflow"].copy(), self.record["promotion"]
        moment = time.time_ns() // 10**6  # MLflow shows the later of two values
        self.client.log_batch(self.id, [Metric(key, value, moment, 0) for key, value in _of_promotion(promotion)])
        self.client.log_artifact(self.id, str(self.folder / files.RECORD))
        del ids["promoted"]
        if promotion["decision"] == "promote":
            with aliases.alone_with(self.client, self.record["register"] or "", self.working) as model:
                ids["promoted"] = aliases.move_if_unchanged(self.client, model, ids["version"], promotion)
        registry.tell_decision(self.client, self.record, ids)
        return self._marked_as_logged(ids)

    def _marked_as_logged(self, ids: MlflowIds) -> MlflowIds:
        if self.record["status"] == "finished":
            note = descriptions.of_run(self.record, ids, read_json(self.folder / files.METRICS))
            words = self.record["title"].split(" ")  # any overrides, then the kind of model and the id
            name = " ".join([*words[:-2], *self._differences(), *words[-2:]])
            self.client.log_batch(
                self.id, tags=[RunTag(_NAME, descriptions.mark(self.record, ids) + name), RunTag(_NOTE, note)]
            )
        self.client.set_tag(self.id, LOGGED_TAG, json.dumps({key: value for key, value in ids.items() if key != "uri"}))
        return ids

    def _differences(self) -> list[str]:
        """Return how the run's settings differ from those of the runs before it, unless its title says so."""
        if "evaluated" in self.record:
            return []
        search = f"tags.`{FITTED_TAG}` LIKE '%' AND attributes.start_time < {_milliseconds(self.record['started'])}"
        recent = self.client.search_runs([self.run.info.experiment_id], search, max_results=_RECENT_RUNS)
        own = {each.key: each.value for each in as_params(self.record["parameters"])}
        found = titles.differences(own, [each.data.params for each in recent])
        return [each[:40] for each in found if each not in self.record["title"]][:3]

    def _tags(self) -> dict[str, str]:
        record = self.record
        evaluated = record.get("evaluated")
        tags = {
            _NAME: record["title"],
            "lrpipe.version": record["versions"]["lrpipe"],
            aliases.AS_OF_TAG: record["parameters"].get("load.as_of"),
            FITTED_TAG: record["data"].get("held_out"),
            "lrpipe.delta_version": ", ".join(map(str, record["data"].get("delta_versions", {}).values())),
        }
        if record.get("gates"):
            tags["lrpipe.gates"] = "passed" if record["gates_passed"] else "failed"
        if evaluated:
            tags |= {
                "lrpipe.model": evaluated["reference"],
                "lrpipe.model_name": evaluated["name"],
                "lrpipe.model_version": evaluated["version"],
                "lrpipe.model_run_id": evaluated["run_id"],
            }
        return {key: value for key, value in tags.items() if value}

    def _batch(
        self,
        run_id: str,
        parameters: Mapping[str, str],
        metrics: Iterable[tuple[str, Any, int]],
        tags: Mapping[str, str],
    ) -> None:
        moment = _milliseconds(self.record["ended"])  # the same in every attempt, so MLflow drops repeats
        self.client.log_batch(
            run_id,
            [Metric(key, float(value), moment, step) for key, value, step in metrics if value not in (None, "")],
            as_params(parameters),
            [RunTag(key, value) for key, value in tags.items()],
        )
        self.working()

    def _table(self, name: str) -> list[dict[str, str]]:
        if not (self.folder / name).exists():
            return []
        with (self.folder / name).open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    def _metrics(self) -> list[tuple[str, Any, int]]:
        """Return the name, value and step of each metric."""
        step = 0
        if "evaluated" in self.record:  # the day's number, so that a chart puts the nights in order
            step = (date.fromisoformat(self.record["parameters"]["load.as_of"]) - date(1970, 1, 1)).days
        metrics = [(key, value, step) for key, value in read_json(self.folder / files.METRICS).items()]
        if promotion := self.record.get("promotion"):
            metrics += [(key, value, 0) for key, value in _of_promotion(promotion)]
        history = self._table(files.HISTORY)
        stride = math.ceil(len(history) / _MOST_STEPS) or 1
        metrics += [("cost", row["cost"], int(row["iteration"])) for row in [*history[:-1:stride], *history[-1:]]]
        trials = self._table(files.CANDIDATES)
        winner = next((row["candidate"] for row in trials if row["winner"] == "true"), None)
        return metrics + _alpha_path([row for row in trials if row["candidate"] == winner])

    def _dataset(self) -> None:
        data = self.record["data"]
        dataset = Dataset(data["name"][-200:], data["fingerprint"], "local", json.dumps({"uri": data["name"]}))
        context = "eval" if "evaluated" in self.record else "train"
        inputs = [DatasetInput(dataset, [InputTag("mlflow.data.context", context)])]
        try:
            self.client.log_inputs(self.id, inputs)
        except MlflowException:  # of two jobs that log a new dataset at once, one loses; now it exists
            self.client.log_inputs(self.id, inputs)

    def _artifacts(self) -> None:
        for name in files.UPLOADED:
            if (self.folder / name).exists():
                self.client.log_artifact(self.id, str(self.folder / name), os.path.dirname(name) or None)
                self.working()

    def _candidates(self) -> None:
        """Log each candidate of a grid as a child run, with the scores of its best alpha."""
        trials = defaultdict(list)
        for row in self._table(files.CANDIDATES):
            trials[row["candidate"]].append(row)
        if len(trials) < 2:
            return
        for number, rows in trials.items():
            best = min(rows, key=lambda row: float(row[criterion(row)] or "inf"))
            settings = {key: best[key] for key in self.record["searched"] if best.get(key)}
            tags = {ID_TAG: f"{self.record['id']}-{number}", "mlflow.parentRunId": self.id}
            name = " ".join(titles.setting(*each) for each in settings.items())[:200]
            name = f"★ {name}" if any(row["winner"] == "true" for row in rows) else name
            child = find_or_create(self.client, self.run.info.experiment_id, self.record, tags, name, not self.resuming)
            scores = [(key, value, 0) for key, value in best.items() if key.startswith("cv_") or key == "alpha"]
            self._batch(child.info.run_id, settings, scores + _alpha_path(rows), {})
            status = "FAILED" if best.get("note") else "FINISHED"
            close_run(self.client, child.info.run_id, status, best.get("note"), _milliseconds(self.record["ended"]))


def _of_promotion(promotion: Promotion) -> list[tuple[str, float]]:
    figures = dict(promotion.get("comparison", {}))
    if "holder_age_days" in promotion:
        figures["holder_age_days"] = promotion["holder_age_days"]
    return [(f"promotion_{key}", value) for key, value in figures.items()]


def _alpha_path(rows: list[dict[str, str]]) -> list[tuple[str, Any, int]]:
    """Return a candidate's alphas and their scores as metrics with steps, if it tried several."""
    if len(rows) < 2:
        return []
    return [(f"path_{key}", row[key], step) for step, row in enumerate(rows) for key in ("alpha", criterion(row))]
