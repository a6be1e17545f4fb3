"""The next periods, from a saved forecasting model and a newer history."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from lrpipe.config.dotted import changes
from lrpipe.errors import ConfigError
from lrpipe.inputs.source import Workplace
from lrpipe.io.writers import for_spreadsheets
from lrpipe.jobs.load_model import Provenance
from lrpipe.jobs.model_and_rows import ModelAndRows, RowsSource
from lrpipe.jobs.out_file import OutFile
from lrpipe.model.forecaster import Forecaster
from lrpipe.runs.atomic import scratch_in
from lrpipe.stages.evaluate import Finding
from lrpipe.stages.evaluate.data_findings import files_not_read
from lrpipe.stages.forecast.findings import history_findings
from lrpipe.stages.load.for_model import choice_of_rows, open_for
from lrpipe.stream.stream import Progress


@dataclass(frozen=True)
class Forecasted:
    model: Provenance
    forecast: pl.DataFrame
    """The series' columns, the time, `step`, `prediction`, `lower` and `upper`."""
    series: int
    findings: Sequence[Finding]


def forecast(
    model: Forecaster | str | os.PathLike[str],
    data: RowsSource,
    out: str | os.PathLike[str],
    *,
    level: float | None = None,
    overrides: Mapping[str, Any] | None = None,
    unset: Sequence[str] = (),
    progress: Progress | None = None,
) -> Forecasted:
    """Forecast from a frame, a path, or the rows that a config chooses. Any error leaves `out` as it was."""
    given = ModelAndRows.to_score(Forecaster, model, data, changes(overrides, unset))
    loaded, config = given.model, given.config
    target = OutFile(Path(out), given.provenance.metadata())
    with scratch_in(target.scratch_parent) as scratch:
        source = open_for(loaded, config, given.data, Workplace(scratch, progress=progress), (), every_column=False)
        if any(map(target.holds, source.local_files())):
            raise ConfigError(f"--out {out} is the history itself.", "Choose another file.")
        history = loaded.history_in(source, choice_of_rows(config, source, loaded.spec), config.load.as_of)
        table = loaded.after(history, source.name, level)
        source.check_unchanged()
        with target.writer(scratch, table.schema) as write:
            write(table if target.is_parquet else for_spreadsheets(table))
        target.publish(scratch)
    findings = [*files_not_read(source.opened), *history_findings(history, config.load.as_of)]
    return Forecasted(given.provenance, table, int(history.is_live.sum()), findings)
