"""Running the pipeline, saving its result as a run folder that appears whole or not at all, and logging that."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import xxhash

from lrpipe import pipeline
from lrpipe.config.settings import Promote
from lrpipe.config.writing import as_inline, settled_parameters
from lrpipe.errors import DataError, LrpipeError, TrackingError
from lrpipe.inputs.source import Data, Workplace
from lrpipe.io.cache import Cache
from lrpipe.io.mapped import MappedParquet
from lrpipe.jobs.contest import decide, until_settled
from lrpipe.jobs.job import Job, now, title
from lrpipe.jobs.logging import logged, unlogged
from lrpipe.jobs.recording import record_of, with_verdicts
from lrpipe.report import render
from lrpipe.report.forecast import render_forecast
from lrpipe.runs import files, folder
from lrpipe.runs.forecast_promotion import ForecastContender
from lrpipe.runs.promotion import Contender, RegressionContender
from lrpipe.runs.publishing import Saved, save
from lrpipe.runs.record import Record
from lrpipe.runs.result import AnyResult, ForecastResult, Result
from lrpipe.runs.vintage import identity, period_of
from lrpipe.stages.checked import Checked
from lrpipe.stages.evaluate import Evaluation
from lrpipe.stages.forecast import Outlook
from lrpipe.stream.cluster import connected
from lrpipe.stream.stream import Progress
from lrpipe.tracking import requests
from lrpipe.tracking.client import TrackingClient
from lrpipe.wording import shown


def run_and_save(
    job: Job,
    data: "Data | None",
    scratch: Path,
    client: TrackingClient | None,
    cluster: str | None,
    progress: Progress | None,
    on_saved: Callable[[AnyResult], None] | None,
) -> tuple[AnyResult, TrackingError | None]:
    """Return the saved run, and the error that kept it from being logged, if any did."""
    staged = scratch / "run"
    staged.mkdir()
    cache = Cache() if job.config.load.cache and not cluster else None
    with connected(cluster) as executor:
        try:
            checked, result = _evaluate(job, data, Workplace(scratch, executor, progress, cache), staged, client)
        finally:
            if cache:
                cache.trim()
        contender = None
        if client and (rules := job.config.track.promote):
            contender = _contender(rules, checked, result)
            result = replace(result, record={**result.record, "promotion": decide(contender, client)})
        checked.loaded.source.check_unchanged()
        result, saved = _save(result, staged)
        if on_saved:
            on_saved(result)
        try:
            if client:
                saved, _ = logged(saved, client)
            if client and contender:
                saved = until_settled(saved, contender, client)
        except TrackingError as error:
            return replace(result, record=saved.record), unlogged(error, saved.folder)
    return replace(result, record=saved.record), None


def _evaluate(
    job: Job, data: "Data | None", workplace: Workplace, staged: Path, client: TrackingClient | None
) -> tuple[Checked, AnyResult]:
    with ThreadPoolExecutor(1) as background:
        checked = pipeline.read(job.config, data, workplace)
        config, source, reused = checked.loaded.config, checked.loaded.source, len(checked.scanned.reused)
        fingerprint = background.submit(source.fingerprint)  # on the core that solving leaves idle
        if client:
            client.send(requests.LogParameters(settled_parameters(config)))
        folder.write_checks(staged, config, checked.validation, checked.scanned)
        if refusal := checked.validation.refusal:
            record = record_of(job, config, source, fingerprint.result(), reused)
            raise _save_refused_run(refusal, job, staged, {**record, "status": "failed", "error": str(refusal)}, client)
        finish = pipeline.finish_forecast if config.forecast else pipeline.finish
        outcome = finish(checked, staged / files.PREDICTIONS)
        record = record_of(job, outcome.config, source, fingerprint.result(), reused)
    saved: dict[str, Any] = {
        "folder": job.folder,
        "predictions_file": MappedParquet(staged / files.PREDICTIONS),
        "rejected_file": MappedParquet(staged / files.REJECTED),
    }
    if isinstance(outcome, Outlook):
        return checked, ForecastResult(**vars(outcome), **saved, record=_with_forecaster(record, checked, outcome))
    return checked, Result(**vars(outcome), **saved, record=_with_model(record, checked, outcome, job))


def _contender(rules: Promote, checked: Checked, result: AnyResult) -> Contender:
    if isinstance(result, ForecastResult):
        return ForecastContender(rules, result.record, checked, result)
    return RegressionContender(rules, result.record, checked, result.model, result.predictions_file)


def _with_forecaster(record: Record, checked: Checked, result: Outlook) -> Record:
    tested, plan = result.backtest, result.model.plan
    held_out = xxhash.xxh3_64_hexdigest(tested.backs.tobytes() + tested.actual.tobytes())
    record = {
        **with_verdicts(record, result.gates, result.findings),
        "data": {**record["data"], "held_out": held_out},
        "inputs": [{"name": name, "required": True} for name in result.model.inputs],
        "forecast_keys": result.forecast.columns[: len(plan.series) + 1],
        "period": period_of(checked, {}),
    }
    return {**record, "identity": identity(record)}


def _with_model(record: Record, checked: Checked, result: Evaluation, job: Job) -> Record:
    model, config = result.model, result.config
    held_out = [(key, file.held_out) for key, file in model.lineage.files.items()]
    required = dict.fromkeys(model.inputs)
    optional = model.spec.only([config.fit.weights] if config.fit.weights else []).inputs
    keys = [*job.overridden, *result.choices]
    if config.fit.alpha:
        keys.append("fit.alpha")
    record = {
        **with_verdicts(record, result.gates, result.findings),
        "title": title(config, tuple(dict.fromkeys(keys)), record["id"]),
        "data": {**record["data"], "held_out": xxhash.xxh3_64_hexdigest(repr(held_out).encode())},
        "parameters": record["parameters"]
        | {f"search.{key}": as_inline(values) for key, values in job.config.grid.items()}
        | ({"search": "auto"} if result.auto else {}),
        "inputs": [{"name": name, "required": name in required} for name in required | optional],
        "period": period_of(checked, result.daily_checksums),
    }
    return {**record, "identity": identity(record)}


def _save(result: AnyResult, staged: Path) -> tuple[AnyResult, Saved]:
    if isinstance(result, ForecastResult):
        report = render_forecast(result)
        folder.write_outlook(staged, result, report.page, report.images)
    else:
        report = render(result)
        folder.write_result(staged, result, report.page, report.images)
    saved = save(staged, result.folder, {**result.record, "ended": now()})
    return replace(result, folder=saved.folder, record=saved.record, summary_html=report.summary), saved


def _save_refused_run(
    refusal: DataError, job: Job, staged: Path, record: Record, client: TrackingClient | None
) -> DataError:
    """Save and log a refused run's failures, and return the error to raise."""
    saved = save(staged, job.folder, record)
    with suppress(LrpipeError):  # the run's own error is the one to report
        if client:
            logged(saved, client)
    error = DataError(str(refusal), f"Every failing row is in {shown(saved.folder / files.REJECTED)}")
    error.folder = saved.folder
    return error
