"""Writing the files of a run folder."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import polars as pl

from lrpipe.config.settings import Config
from lrpipe.config.writing import as_mapping, as_yaml
from lrpipe.io.writers import table_writer, write_csv
from lrpipe.model.storage import write_model
from lrpipe.runs import files
from lrpipe.runs.record import as_json
from lrpipe.stages.evaluate.assessment import Assessment
from lrpipe.stages.evaluate.evaluation import Evaluation
from lrpipe.stages.forecast import Outlook
from lrpipe.stages.scan import Scan
from lrpipe.stages.validate.verdict import Validation
from lrpipe.stream.columns import LINE, POSITION_BITS, REASON, ROW, free_name


def write_checks(folder: Path, config: Config, validation: Validation, scanned: Scan) -> None:
    """Write what a run leaves even when its data is refused."""
    (folder / files.CONFIG).write_text(as_yaml(as_mapping(config)), encoding="utf-8")
    summary = {
        "passed": validation.refusal is None,
        "rows_checked": validation.checked,
        "rows_failed": validation.failed,
        "failures": [asdict(each) for each in validation.failures],
    }
    (folder / files.VALIDATION).write_text(as_json(summary), encoding="utf-8")
    values = scanned.sample.clear().get_columns()[1:-1]
    none = pl.DataFrame([*pl.DataFrame(schema={ROW: pl.Int64, LINE: pl.Int64, REASON: pl.String}), *values])
    with table_writer(folder / files.REJECTED, _located(none, scanned).schema) as write:
        for frame in scanned.flagged.rejected.frames():
            write(_located(frame, scanned))


def _located(rejected: pl.DataFrame, scanned: Scan) -> pl.DataFrame:
    """Return rejected rows with their number, file, line and reason in front."""
    ids, lines, reasons, *values = rejected.get_columns()
    sources = pl.Series([origin.name for origin in scanned.row_counts.origins]).gather(ids.to_numpy() >> POSITION_BITS)
    own = {
        "row": pl.Series(scanned.row_counts.numbers(ids.to_numpy())),
        "file": sources,
        "line": lines,
        "reason": reasons,
    }
    taken = {*own, *rejected.columns}
    values = [each.alias(free_name(each.name, taken, "input_")) if each.name in own else each for each in values]
    return pl.DataFrame([*(each.alias(name) for name, each in own.items()), *values])


def write_result(folder: Path, result: Evaluation, page: str, plots: Mapping[str, str]) -> None:
    write_model(result.model, folder / files.MODEL)
    if result.auto:
        (folder / files.CHOSEN).write_text(as_yaml(as_mapping(result.config, is_brief=True)), encoding="utf-8")
    write_csv(result.coefficient_table.frames(), folder / files.COEFFICIENTS)
    if result.feature_test_table:
        write_csv(result.feature_test_table.frames(), folder / files.FEATURE_TESTS)
    tables = {
        files.COVARIANCE: result.covariance,
        files.IMPORTANCE: result.importance,
        files.EFFECTS: result.effects,
        files.COVERAGE: result.coverage,
        files.GROUPS: result.groups,
        files.SLICES: result.slices,
        files.CANDIDATES: result.candidates,
        files.HISTORY: result.history,
    }
    _write_outcome(folder, result.metrics, tables, page, plots)


def write_outlook(folder: Path, result: Outlook, page: str, plots: Mapping[str, str]) -> None:
    write_model(result.model, folder / files.MODEL)
    tables = {
        files.FORECAST: result.forecast,
        files.COEFFICIENTS: result.coefficients,
        files.STEPS: result.steps,
        files.SERIES: result.series,
    }
    _write_outcome(folder, result.metrics, tables, page, plots)


def write_assessment(folder: Path, result: Assessment, page: str, plots: Mapping[str, str]) -> None:
    _write_outcome(folder, result.metrics, {files.SLICES: result.slices, files.DRIFT: result.drift}, page, plots)


def _write_outcome(
    folder: Path,
    metrics: Mapping[str, float | None],
    tables: Mapping[str, pl.DataFrame | None],
    page: str,
    plots: Mapping[str, str],
) -> None:
    (folder / files.PLOTS).mkdir()
    for name, image in plots.items():
        (folder / files.plot(name)).write_text(image, encoding="utf-8")
    (folder / files.METRICS).write_text(as_json(metrics), encoding="utf-8")
    (folder / files.REPORT).write_text(page, encoding="utf-8")
    for name, table in tables.items():
        if table is not None:
            write_csv(table.iter_slices(50_000) if table.height else [table], folder / name)
