"""A saved model, judged on rows whose actuals have arrived. Every row counts as held out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from lrpipe.config.metrics import ASSESSED
from lrpipe.config.settings import Config
from lrpipe.design.encoding import actual, weights_in
from lrpipe.errors import DataError, NoRows
from lrpipe.inputs.cells import day_of, distinct_days
from lrpipe.inputs.prepare import Prepare
from lrpipe.inputs.source import Source
from lrpipe.inputs.window import DateWindow
from lrpipe.model.drift import Drift
from lrpipe.model.model import Model
from lrpipe.model.scoring import Scorer
from lrpipe.stages.evaluate.accuracy import slices_table
from lrpipe.stages.evaluate.data_findings import files_not_read
from lrpipe.stages.evaluate.evaluation import Finding
from lrpipe.stages.evaluate.gates import GateResult, apply_gates
from lrpipe.stages.evaluate.held_out import HeldOutPass, plain_numbers
from lrpipe.stages.evaluate.schedule_findings import missing_days
from lrpipe.stages.load.for_model import choice_of_rows
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import ROW, column
from lrpipe.stream.row_counts import RowCounts
from lrpipe.stream.spill import SpillFile
from lrpipe.wording import counted, quoted


@dataclass(frozen=True, repr=False)
class Assessment:
    config: Config
    model: Model
    metrics: Mapping[str, float | None]
    slices: pl.DataFrame | None
    drift: pl.DataFrame
    """Each feature's `drift` in training SDs, largest first, with a `note` where it is beyond chance."""
    worst: pl.DataFrame
    sample: pl.DataFrame
    """The `actual` and the `prediction` of a fixed sample of the rows."""
    gates: Sequence[GateResult]
    findings: Sequence[Finding]


@dataclass(frozen=True)
class _Sorted:
    """What became of some rows. Those that could not be scored count as dropped."""

    counts: RowCounts
    waiting: int  # that have no actual yet
    first_unscored: str | None
    days: frozenset[date]  # in the window's column, of the rows that are judged

    def __add__(self, later: "_Sorted") -> "_Sorted":
        first = self.first_unscored or later.first_unscored
        return _Sorted(self.counts + later.counts, self.waiting + later.waiting, first, self.days | later.days)


def assess(model: Model, config: Config, source: Source, max_unscored: float, predictions: Path) -> Assessment:
    """Return how the model does on the rows that the config chooses. Its predictions are written to a file."""
    window, slices = DateWindow.of(config.load), config.evaluate.slices
    if "level" in config.evaluate.model_fields_set:
        model = replace(model, level=config.evaluate.level)
    spec = model.spec.model_copy(update={"dialect": source.dialect})
    extras = [name for name in (*slices, *([window.column] if window else ())) if name not in spec.kinds]
    choice = choice_of_rows(config, source, spec, list(dict.fromkeys(extras)))
    rows = source.stream(Prepare(spec, as_of=config.load.as_of), choice=choice)

    judged, found = SpillFile(source.workplace.scratch), _Sorted(RowCounts(), 0, None, frozenset())
    for part, frame in rows.map(partial(_sort, model.scorer(), window), "Reading"):
        found += part
        judged.add(frame)
    counts = replace(found.counts, origins=tuple(source.tables))
    _check_enough(found, source.name, model.layout.basis.target, max_unscored)

    scoring = HeldOutPass(model, counts, slices, measures_drift=True)
    held = scoring.over(judged.stream(rows.progress), judged.frame(0).clear(), predictions)
    assert held.profile
    drifts, sample = sorted(held.profile.drifts(model), key=lambda each: -each.size), held.sample.rows()
    metrics = plain_numbers(
        {
            "rows_read": counts.read,
            "rows_filtered": counts.filtered,
            "rows_test": counts.test + counts.dropped,
            "rows_unscored": counts.dropped,
            **held.metrics(model),
        }
    )
    gates = {name: gate for name, gate in config.evaluate.gates.items() if name in ASSESSED}
    return Assessment(
        config=config,
        model=model,
        metrics=metrics,
        slices=slices_table(held.slices, model.loss),
        drift=pl.DataFrame(drifts, {"feature": pl.String, "drift": pl.Float64, "note": pl.String}, orient="row"),
        worst=held.worst_rows(),
        sample=pl.DataFrame(
            {"actual": actual(sample, model.layout.basis), "prediction": model.score(sample).prediction}
        ),
        gates=apply_gates(gates, metrics),
        findings=[
            *files_not_read(source.opened),
            *missing_days(window, found.days),
            *_trained_on(model, window, found),
            *_left_out(found, model, config),
            *_drifted(drifts),
        ],
    )


def _sort(scorer: Scorer, window: DateWindow | None, batch: Batch) -> tuple[_Sorted, pl.DataFrame]:
    """Return what becomes of a batch's rows, and those that can be judged."""
    basis, frame = scorer.model.layout.basis, scorer.with_known_spellings(batch)
    scored, _ = scorer(batch)
    has_bad_actual = frame[ROW].is_in(batch.faults.filter(pl.col("column") == basis.target)[ROW].implode()).to_numpy()
    is_waiting = np.isnan(actual(frame, basis)) & ~has_bad_actual
    has_prediction = scored["prediction"].is_not_null().to_numpy()
    is_judged = ~is_waiting & has_prediction & (weights_in(frame, basis) > 0)
    unscored, first = np.flatnonzero(~is_waiting & ~is_judged), None
    for at in unscored[:1].tolist():
        reason = f"{basis.weights} is not above 0" if has_prediction[at] else scored["note"][at]
        first = f"{batch.place(batch.offsets(frame)[at])}: {reason}"
    frame = frame.filter(is_judged)
    days = distinct_days(column(frame, window.column)) if window else frozenset()
    counts = RowCounts({batch.origin.number: batch.size}, dropped=len(unscored), test=frame.height)
    return _Sorted(counts, int(is_waiting.sum()), first, days), frame


def _check_enough(found: _Sorted, name: str, target: str, max_unscored: float) -> None:
    counts = found.counts
    with_actuals = counts.test + counts.dropped
    if not with_actuals:
        fates = f"{counts.filtered - found.waiting:,} were filtered out and {found.waiting:,} have no {quoted(target)}"
        raise NoRows(
            f"{name} leaves no rows to judge: of {counts.read:,}, {fates}.",
            "Check that the actuals have arrived, and load.as_of, load.window and load.where.",
        )
    if not counts.test or counts.dropped > max_unscored * with_actuals * (1 + 1e-12):
        raise DataError(
            f"{counts.dropped:,} of {with_actuals:,} rows ({counts.dropped / with_actuals:.1%}) could not be scored, "
            f"and --max-unscored is {max_unscored:g}. The first is {found.first_unscored}.",
            "Correct them, or raise --max-unscored.",
        )


def _trained_on(model: Model, window: DateWindow | None, found: _Sorted) -> Iterator[Finding]:
    lineage = model.lineage
    last_time = lineage.last_time if lineage.refit_time is None else lineage.refit_time
    if window and window.column == lineage.split.column and last_time and min(found.days) <= day_of(last_time):
        yield Finding(
            "trained_on",
            f"The model was fitted on rows up to {day_of(last_time)}, and these start on {min(found.days)}, so the "
            "metrics may flatter it.",
            "Judge it on later days.",
        )


def _left_out(found: _Sorted, model: Model, config: Config) -> Iterator[Finding]:
    if found.waiting:
        text = f"Filtered out, for having no {quoted(model.layout.basis.target)}: {counted(found.waiting, 'row')}."
        yield Finding("no_actual", text, "Evaluate again when their actuals have arrived.")
    if found.counts.dropped:
        text = f"The metrics leave out {counted(found.counts.dropped, 'row')} that could not be scored."
        yield Finding("unscored", text, f"The first is {found.first_unscored}.")
    if training_only := [name for name in config.evaluate.gates if name not in ASSESSED]:
        text = f"Not applied, since only a run has their metrics: the gates on {', '.join(training_only)}."
        yield Finding("gates_not_applied", text, "Gate this command on held-out metrics or on drift_max.")


def _drifted(drifts: Sequence[Drift]) -> Iterator[Finding]:
    for each in [each for each in drifts if each.how][:10]:
        yield Finding("drift", f"{quoted(each.name)} has drifted: {each.how}.", "Check its source, or retrain.")
