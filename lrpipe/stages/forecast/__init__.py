"""Split, fit and evaluate for a forecast: backtests from past origins, and then a fit on everything."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
import polars as pl

from lrpipe.config.rules import Rule
from lrpipe.config.settings import Config
from lrpipe.inputs.spec import InputSpec
from lrpipe.io.writers import table_writer
from lrpipe.model.forecaster import Forecaster, StepFits, long_table
from lrpipe.numeric import Array
from lrpipe.series.history import History
from lrpipe.series.plan import SeriesPlan
from lrpipe.series.windows import Windows, known_terms, own_terms, rule, windows_at
from lrpipe.stages.evaluate import Finding
from lrpipe.stages.evaluate.gates import GateResult, apply_gates
from lrpipe.stages.evaluate.held_out import plain_numbers
from lrpipe.stages.forecast.backtest import Backtest, backtest, steps_back
from lrpipe.stages.forecast.findings import backtest_findings
from lrpipe.stages.forecast.fitting import fit_steps, training_origins
from lrpipe.stages.forecast.scores import Scores
from lrpipe.stages.validate import Validation
from lrpipe.stream.row_counts import RowCounts

_ROWS_AT_ONCE = 500_000


@dataclass(frozen=True, repr=False)
class Outlook:
    """What the pipeline produces for a forecast."""

    config: Config
    model: Forecaster
    metrics: Mapping[str, float | None]
    forecast: pl.DataFrame
    """The series' columns, the time, `step`, `prediction`, `lower` and `upper`."""
    coefficients: pl.DataFrame
    """Each step's `estimate` for each term."""
    steps: pl.DataFrame
    """The backtest's metrics for each step ahead."""
    series: pl.DataFrame
    """The same for each series."""
    validation: Validation
    gates: Sequence[GateResult]
    findings: Sequence[Finding]
    history: History
    backtest: Backtest


def forecast(
    history: History,
    config: Config,
    spec: InputSpec,
    rules: Mapping[str, tuple[Rule, ...]],
    counts: RowCounts,
    validation: Validation,
    about_data: list[Finding],
    predictions: Path,
) -> Outlook:
    """Return the model, its backtest and its forecasts. The backtest's own are written to a file."""
    assert config.forecast
    plan, level, backs = history.plan, config.evaluate.level, steps_back(history, config.forecast.backtests)
    learned_from = training_origins(history)
    tested_at = [history.origins_at(back) for back in backs]
    live = history.origins_at(0)
    training, *past, last = _windows_of(history, [learned_from, *tested_at, live])
    series, origins = learned_from
    ages = history.past_steps[series] - 1 - origins
    *earlier, final = fit_steps(plan, training, ages, [*backs, 0])

    tested = backtest(history, backs, [each for each, _ in tested_at], past, earlier, level)
    _write(history, tested, predictions)
    spec = spec.portable(plan.columns())
    model = Forecaster(
        plan=plan,
        spec=spec,
        rules={name: rules[name] for name in spec.kinds},
        fits=final,
        intervals=tested.intervals,
        level=level,
        backtested=earlier[-1],
        backtested_to=int(history.ends.max()) - backs[-1],
    )

    scores, steps = Scores(tested), np.arange(plan.horizon)
    overall = {name: each for name, each in scores.metrics().items() if name != "rows"}
    metrics = plain_numbers(_counts(history, counts, backs) | overall)
    return Outlook(
        config=config,
        model=model,
        metrics=metrics,
        forecast=model.table(history, live[0], last, level),
        coefficients=_coefficients(plan, final),
        steps=scores.table([pl.Series("step", steps + 1)], steps[:, None], plan.horizon),
        series=scores.table(history.labelled(np.arange(len(history))), tested.series, len(history)),
        validation=validation,
        gates=apply_gates(config.evaluate.gates, metrics),
        findings=[*about_data, *backtest_findings(history, metrics, level)],
        history=history,
        backtest=tested,
    )


def _windows_of(history: History, sets: Sequence[tuple[Array, Array]]) -> list[Windows]:
    """Return the windows for each set of series and origins. They are made together, to smooth each series once."""
    every = windows_at(history, *(np.concatenate(each) for each in zip(*sets, strict=True)))
    ends = accumulate(len(series) for series, _ in sets)
    return [every[start:stop] for start, stop in pairwise([0, *ends])]


def _counts(history: History, counts: RowCounts, backs: Sequence[int]) -> dict[str, int]:
    """Return the counts among the metrics. Values after the first origin are held out, and empty rows filtered out."""
    seen = np.append(0, np.cumsum(~np.isnan(history.values), dtype=np.int32))
    before = np.clip(history.past_steps - backs[0], 0, history.lengths)
    train = int((seen[history.offsets[:-1] + before] - seen[history.offsets[:-1]]).sum())
    return {
        "rows_read": counts.read,
        "rows_filtered": max(counts.read - counts.dropped - int(seen[-1]), 0),
        "rows_dropped": counts.dropped,
        "rows_train": train,
        "rows_test": int(seen[-1]) - train,
        "series": int(history.is_live.sum()),
        "series_ended": int((~history.is_live).sum()),
        "backtests": len(backs),
    }


def _write(history: History, tested: Backtest, path: Path) -> None:
    columns = {"actual": tested.actual, **tested.forecasts._asdict(), "naive": tested.naive}

    def table(part: slice) -> pl.DataFrame:
        series = tested.series[part]
        origins: Array = history.ends[series] - tested.backs[part]
        rows = long_table(history, series, origins, {name: each[:, part] for name, each in columns.items()})
        times = history.plan.grid.times(origins.repeat(history.plan.horizon)).alias("origin")
        return rows.insert_column(len(history.plan.series), times).drop_nulls("actual")

    size = max(_ROWS_AT_ONCE // history.plan.horizon, 1)
    with table_writer(path, table(slice(0, 1)).schema, compress=False) as write:
        for start in range(0, len(tested.series), size):
            write(table(slice(start, start + size)))


def _coefficients(plan: SeriesPlan, fits: StepFits) -> pl.DataFrame:
    terms, steps = [*own_terms(plan), *known_terms(plan), "(Intercept)"], range(1, plan.horizon + 1)
    estimates = np.array(fits.changes)
    estimates[:, : len(own_terms(plan))] += [rule(plan, step) for step in steps]
    return pl.DataFrame(
        {"step": np.repeat(steps, len(terms)), "term": terms * plan.horizon, "estimate": estimates.ravel()}
    )
