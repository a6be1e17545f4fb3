"""Judging a saved model on rows whose actuals have arrived, and saving and logging the outcome."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from lrpipe.config.dotted import changes
from lrpipe.config.writing import as_mapping, as_yaml
from lrpipe.errors import GateError, LrpipeError, TrackingError
from lrpipe.inputs.source import Workplace
from lrpipe.inputs.spec import ancestry
from lrpipe.io.mapped import MappedParquet
from lrpipe.jobs.job import Job, now
from lrpipe.jobs.logging import logged, tracked, unlogged
from lrpipe.jobs.model_and_rows import ModelAndRows, ModelSource, RowsSource
from lrpipe.jobs.recording import record_of, with_verdicts
from lrpipe.model.model import Model
from lrpipe.report.assessment import render_assessment
from lrpipe.runs import files, folder
from lrpipe.runs.atomic import scratch_in
from lrpipe.runs.publishing import Saved, save
from lrpipe.runs.record import Start, earlier_run
from lrpipe.runs.result import AssessmentResult
from lrpipe.stages.evaluate.assessment import assess
from lrpipe.stages.load.for_model import open_for
from lrpipe.stream.cluster import connected
from lrpipe.stream.stream import Progress

_SETTINGS = ("load", "evaluate.slices", "evaluate.gates", "evaluate.level", "track.uri", "track.tags")


def evaluate(
    model: ModelSource,
    data: RowsSource,
    *,
    overrides: Mapping[str, Any] | None = None,
    unset: Sequence[str] = (),
    out: str | os.PathLike[str] | None = None,
    track: bool = True,
    max_unscored: float = 0.05,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> AssessmentResult:
    """Judge a model, or a reference to one, on a frame, a path, or the rows that a config chooses.

    A `GateError` or a `TrackingError` means that the outcome was saved all the same, and has it as `result`.
    """
    overrides = changes(overrides, unset)
    given = ModelAndRows.of(Model, model, data, overrides, (*_SETTINGS, "name"))
    job = _job(given, overrides, out, track)
    earlier_run(job.folder, job.start)
    problem: LrpipeError | None = None
    with tracked(job) as client, scratch_in(job.folder.parent) as scratch, connected(cluster) as executor:
        result, saved = _assess_and_save(given, job, Workplace(scratch, executor, progress), max_unscored)
        try:
            if client:
                result = replace(result, record=logged(saved, client)[0].record)
        except TrackingError as error:
            problem = unlogged(error, saved.folder)
    if failed := [each.failure for each in result.gates if not each.passed]:
        problem = GateError("\n".join(failed), f"Retrain the model, or roll back with lrpipe promote.\n{problem or ''}")
    if problem:
        problem.result = result
        raise problem
    return result


def _job(
    given: ModelAndRows[Model], overrides: Mapping[str, Any], out: str | os.PathLike[str] | None, track: bool
) -> Job:
    """Return the job. Its experiment is named after the model, and is not the one that holds the training runs."""
    model, config = given.provenance, given.config
    name = config.name if "name" in overrides else f"{(model.name or 'lrpipe')[:180]}-evaluations"
    job = Job.of(config.model_copy(update={"name": name}), given.source, overrides, out, track)
    start: Start = {
        **job.start,
        "title": f"{config.load.as_of} {f'version {model.version}' if model.version else model.reference[-80:]}",
        "register": None,
        "searched": [],
        "evaluated": {
            "reference": model.reference,
            "name": model.name,
            "version": model.version,
            "run_id": model.run_id,
        },
    }
    return replace(job, start=start)


def _assess_and_save(
    given: ModelAndRows[Model], job: Job, workplace: Workplace, max_unscored: float
) -> tuple[AssessmentResult, Saved]:
    model, config, staged = given.model, job.config, workplace.scratch / "run"
    staged.mkdir()
    extras = [name for name in config.evaluate.slices if name not in model.spec.kinds]
    needed = [*model.spec.inputs, *ancestry(extras, config.load.derive)[0]]
    source = open_for(model, config, given.data, workplace, needed, every_column=False)
    assessment = assess(model, config, source, max_unscored, staged / files.PREDICTIONS)
    record = with_verdicts(record_of(job, config, source, source.fingerprint()), assessment.gates, assessment.findings)
    record["parameters"] = {key: value for key, value in record["parameters"].items() if key.startswith(_SETTINGS)}
    record["parameters"]["evaluate.level"] = str(assessment.model.level)
    source.check_unchanged()
    predictions = MappedParquet(staged / files.PREDICTIONS)
    result = AssessmentResult(**vars(assessment), folder=job.folder, record=record, predictions_file=predictions)
    report = render_assessment(result)
    folder.write_assessment(staged, result, report.page, report.images)
    (staged / files.CONFIG).write_text(as_yaml(_settings_used(result)), encoding="utf-8")
    saved = save(staged, job.folder, {**record, "ended": now()})
    return replace(result, record=saved.record), saved


def _settings_used(result: AssessmentResult) -> dict[str, Any]:
    """Return a config that judges a model on the same rows in the same way."""
    raw = as_mapping(result.config)
    return {
        "load": raw["load"],
        "validate": {"columns": raw["validate"]["columns"]},
        "evaluate": {name: raw["evaluate"][name] for name in ("slices", "gates")} | {"level": result.model.level},
        "track": {name: value for name, value in raw["track"].items() if name in ("uri", "tags")},
    }
