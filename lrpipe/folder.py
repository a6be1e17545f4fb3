"""The files of a run folder."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import polars as pl

from lrpipe.config.settings import Config
from lrpipe.config.writing import as_mapping, as_yaml
from lrpipe.data.columns import LINE, POSITION_BITS, REASON, ROW, free_name
from lrpipe.data.output import table_writer, write_csv
from lrpipe.model.storage import dump_model
from lrpipe.record import as_json
from lrpipe.report import Report
from lrpipe.result import Result, Validation
from lrpipe.stages.survey import Survey


def write_checks(folder: Path, config: Config, validation: Validation, seen: Survey) -> None:
    """What a run leaves even when its data is refused."""
    (folder / "config.yaml").write_text(as_yaml(as_mapping(config)), encoding="utf-8")
    summary = {
        "passed": validation.refusal is None,
        "rows_checked": validation.checked,
        "rows_failed": validation.failed,
        "failures": [asdict(each) for each in validation.failures],
    }
    (folder / "validation.json").write_text(as_json(summary), encoding="utf-8")
    values = seen.sample.clear().get_columns()[1:-1]
    none = pl.DataFrame([*pl.DataFrame(schema={ROW: pl.Int64, LINE: pl.Int64, REASON: pl.String}), *values])
    with table_writer(folder / "rejected.parquet", _located(none, seen).schema) as write:
        for frame in seen.shelves["rejected"].frames():
            write(_located(frame, seen))


def _located(rejected: pl.DataFrame, seen: Survey) -> pl.DataFrame:
    ids, lines, reasons, *values = rejected.get_columns()
    files = pl.Series([origin.name for origin in seen.ledger.origins]).gather(ids.to_numpy() >> POSITION_BITS)
    own = {"row": pl.Series(seen.ledger.numbers(ids.to_numpy())), "file": files, "line": lines, "reason": reasons}
    taken = {*own, *rejected.columns}
    values = [each.alias(free_name(each.name, taken, "input_")) if each.name in own else each for each in values]
    return pl.DataFrame([*(each.alias(name) for name, each in own.items()), *values])


def write_result(folder: Path, result: Result, report: Report) -> None:
    (folder / "model.json").write_bytes(dump_model(result.model))
    (folder / "plots").mkdir()
    for name, text in _texts(result, report):
        (folder / name).write_text(text, encoding="utf-8")
    for name in ("coefficients", "feature_tests", "groups", "candidates", "history"):
        if (table := getattr(result, name)) is not None:
            write_csv(table, folder / f"{name}.csv")


def _texts(result: Result, report: Report) -> Iterator[tuple[str, str]]:
    yield "metrics.json", as_json(result.metrics)
    yield "report.html", report.page
    yield from ((f"plots/{name}.svg", image) for name, image in report.images.items())
