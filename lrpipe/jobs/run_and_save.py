"""Running the pipeline, and saving its result as a run folder that appears whole or not at all."""

import platform
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import xxhash

from lrpipe import pipeline
from lrpipe.config.settings import Config
from lrpipe.config.writing import as_inline, as_parameters, settled_parameters
from lrpipe.errors import DataError
from lrpipe.inputs.source import Data, Source, Workplace
from lrpipe.jobs.job import Job, now, title
from lrpipe.jobs.promote import decide_promotion
from lrpipe.report import render
from lrpipe.runs import files, folder
from lrpipe.runs.atomic import publish
from lrpipe.runs.record import DataUsed, Record, as_json, earlier_run
from lrpipe.runs.result import Result
from lrpipe.stages.evaluate import Evaluation
from lrpipe.stream.cluster import connected
from lrpipe.stream.stream import Progress
from lrpipe.tracking import requests
from lrpipe.tracking.client import TrackingClient
from lrpipe.version import VERSION
from lrpipe.wording import shown


def run_and_save(
    job: Job,
    data: "Data | None",
    scratch: Path,
    client: TrackingClient | None,
    address: str | None,
    progress: Progress | None,
) -> Result:
    staged = scratch / "run"
    staged.mkdir()
    with connected(address) as cluster, ThreadPoolExecutor(1) as background:
        checked = pipeline.read(job.config, data, Workplace(scratch, cluster, progress))
        config, source = checked.loaded.config, checked.loaded.source
        fingerprint = background.submit(source.fingerprint)  # on the core that solving leaves idle
        if client:
            client.send(requests.LogParameters(settled_parameters(config)))
        folder.write_checks(staged, config, checked.validation, checked.scanned)
        if refusal := checked.validation.refusal:
            record = _record(job, config, source, fingerprint.result())
            raise _save_refused_run(refusal, job, staged, {**record, "status": "failed", "error": str(refusal)})
        predictions = staged / files.PREDICTIONS
        evaluation = pipeline.finish(checked, predictions)
        record = _with_model(_record(job, evaluation.config, source, fingerprint.result()), evaluation, job)
        if client and config.track.promote and record["gates_passed"]:
            record["promotion"] = decide_promotion(evaluation, checked, client, predictions)
    for origin in source.tables:
        origin.check_unchanged()
    result = Result(**vars(evaluation), folder=job.folder, record=record)
    report = render(result)
    folder.write_result(staged, result, report.page, report.images)
    return replace(result, record=_publish(staged, job.folder, record), summary_html=report.summary)


def _record(job: Job, config: Config, source: Source, fingerprint: str) -> Record:
    """Return what is recorded of any run that has read its data."""
    versions = {
        "lrpipe": VERSION,
        "python": platform.python_version(),
        "polars": pl.__version__,
        "numpy": np.__version__,
    }
    data: DataUsed = {"name": source.name, "fingerprint": fingerprint}
    if source.opened.delta_versions:
        data["delta_versions"] = dict(source.opened.delta_versions)
    return {
        **job.start,  # type: ignore[typeddict-item]  # mypy wants the optional keys too
        "status": "finished",
        "ended": now(),
        "versions": versions,
        "data": data,
        "parameters": as_parameters(config),
    }


def _with_model(record: Record, result: Evaluation, job: Job) -> Record:
    model, config = result.model, result.config
    held_out = [(key, file.held_out) for key, file in model.lineage.files.items()]
    required = dict.fromkeys(model.inputs)
    optional = model.spec.only([config.fit.weights] if config.fit.weights else []).inputs
    keys = [*job.overridden, *result.choices]
    if config.fit.alpha:
        keys.append("fit.alpha")
    return {
        **record,
        "title": title(config, tuple(dict.fromkeys(keys)), record["id"]),
        "data": {**record["data"], "held_out": xxhash.xxh3_64_hexdigest(repr(held_out).encode())},
        "parameters": record["parameters"]
        | {f"search.{key}": as_inline(values) for key, values in job.config.search.items()},
        "inputs": [{"name": name, "required": name in required} for name in required | optional],
        "gates": [
            {"metric": each.metric, "value": each.value, "bounds": each.bounds, "passed": each.passed}
            for each in result.gates
        ],
        "gates_passed": all(each.passed for each in result.gates),
    }


def _publish(staged: Path, target: Path, record: Record) -> Record:
    record = {**record, "ended": now()}
    (staged / files.RECORD).write_text(as_json(record), encoding="utf-8")
    earlier_run(target)
    for name in files.CARRIED:
        if (target / name).exists():
            shutil.copy(target / name, staged)
    publish(staged, target, staged.parent)
    return record


def _save_refused_run(refusal: DataError, job: Job, staged: Path, record: Record) -> DataError:
    """Save a refused run's failures, though never in place of a finished run, and return the error to raise."""
    earlier = earlier_run(job.folder)
    is_taken = earlier and earlier["status"] == "finished"
    target = job.folder.with_name(f"{job.folder.name}.failed") if is_taken else job.folder
    _publish(staged, target, record)
    error = DataError(str(refusal), f"Every failing row is in {shown(target / files.REJECTED)}")
    error.folder = target
    return error
