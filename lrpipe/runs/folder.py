"""Writing the files of a run folder."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import polars as pl

from lrpipe.config.settings import Config
from lrpipe.config.writing import as_mapping, as_yaml
from lrpipe.stream.columns import LINE, POSITION_BITS, REASON, ROW, free_name
from lrpipe.io.writers import table_writer, write_csv
from lrpipe.model.storage import dump_model
from lrpipe.runs.record import as_json
from lrpipe.stages.evaluate.evaluation import Evaluation
from lrpipe.stages.validate.verdict import Validation
from lrpipe.stages.scan import Scan


def write_checks(folder: Path, config: Config, validation: Validation, scanned: Scan) -> None:
    """Write what a run leaves even when its data is refused."""
    (folder / "config.yaml").write_text(as_yaml(as_mapping(config)), encoding="utf-8")
    summary = {
        "passed": validation.refusal is None,
        "rows_checked": validation.checked,
        "rows_failed": validation.failed,
        "failures": [asdict(each) for each in validation.failures],
    }
    (folder / "validation.json").write_text(as_json(summary), encoding="utf-8")
    values = scanned.sample.clear().get_columns()[1:-1]
    none = pl.DataFrame([*pl.DataFrame(schema={ROW: pl.Int64, LINE: pl.Int64, REASON: pl.String}), *values])
    with table_writer(folder / "rejected.parquet", _located(none, scanned).schema) as write:
        for frame in scanned.flagged.rejected.frames():
            write(_located(frame, scanned))


def _located(rejected: pl.DataFrame, scanned: Scan) -> pl.DataFrame:
    """Return rejected rows with their number, file, line and reason in front."""
    ids, lines, reasons, *values = rejected.get_columns()
    files = pl.Series([origin.name for origin in scanned.row_counts.origins]).gather(ids.to_numpy() >> POSITION_BITS)
    own = {"row": pl.Series(scanned.row_counts.numbers(ids.to_numpy())), "file": files, "line": lines, "reason": reasons}
    taken = {*own, *rejected.columns}
    values = [each.alias(free_name(each.name, taken, "input_")) if each.name in own else each for each in values]
    return pl.DataFrame([*(each.alias(name) for name, each in own.items()), *values])


def write_result(folder: Path, result: Evaluation, page: str, plots: Mapping[str, str]) -> None:
    (folder / "model.json").write_bytes(dump_model(result.model))
    (folder / "plots").mkdir()
    for name, image in plots.items():
        (folder / "plots" / f"{name}.svg").write_text(image, encoding="utf-8")
    (folder / "metrics.json").write_text(as_json(result.metrics), encoding="utf-8")
    (folder / "report.html").write_text(page, encoding="utf-8")
    for name in ("coefficients", "feature_tests", "groups", "candidates", "history"):
        if (table := getattr(result, name)) is not None:
            write_csv(table, folder / f"{name}.csv")
