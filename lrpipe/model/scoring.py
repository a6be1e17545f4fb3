"""From raw rows to predictions, intervals and notes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from lrpipe.config.settings import Load
from lrpipe.design.encoding import weights_in
from lrpipe.errors import ConfigError
from lrpipe.inputs.cells import as_numbers, as_text, side_by_side
from lrpipe.inputs.checks import ColumnChecks, checks_for
from lrpipe.inputs.faults import faults_in, reasons
from lrpipe.inputs.levels import respelt
from lrpipe.inputs.prepare import Prepare
from lrpipe.inputs.source import Workplace, open_source
from lrpipe.inputs.spec import InputSpec
from lrpipe.io.frames import Frame, as_polars
from lrpipe.io.header import folded
from lrpipe.model.model import Model, Scores
from lrpipe.numeric import Array
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import column, free_name

OUTPUT = pl.Schema({"prediction": pl.Float64(), "lower": pl.Float64(), "upper": pl.Float64(), "note": pl.String()})

Note = tuple[Array, pl.Series | str]  # some rows' places, and what to say of them


@dataclass(frozen=True)
class Scorer:
    model: Model
    spec: InputSpec
    checks: dict[str, ColumnChecks]
    margins: Array | None  # None where there are no intervals

    @staticmethod
    def of(model: Model, header: Sequence[str] = (), level: float | None = None) -> "Scorer":
        """Without a level, it gives no intervals."""
        if level is not None and not 0 < level < 1:
            raise ConfigError(f"the level {level} is not between 0 and 1.", "For 95% intervals, give 0.95.")
        basis = model.layout.basis
        spec = model.spec.only(basis.columns())
        checks = {name: checks_for(name, model.rules.get(name, ()), kind) for name, kind in spec.kinds.items()}
        has_intervals = level is not None and model.intervals is not None
        if basis.weights and has_intervals:  # a new row's variance depends on its own weight
            weighted = model.spec.only([*basis.columns(), basis.weights])
            has_intervals = {folded(name) for name in weighted.inputs} <= {folded(name) for name in header}
            spec = weighted if has_intervals else spec
        return Scorer(model, spec, checks, model.margins(level) if level and has_intervals else None)

    def __call__(self, batch: Batch) -> tuple[pl.DataFrame, Scores]:
        frame, log = self._with_known_spellings(batch), self.model.layout.basis.log
        scores = self.model.score(frame)
        refusals = [*self._faults(batch), *self._unseen(frame, scores, strict=True), *self._groups(frame, scores)]
        prediction = scores.prediction.copy()
        for rows, _ in refusals:
            prediction[rows] = 0.0
        refusals.append((np.flatnonzero(~np.isfinite(prediction)), "the prediction is too large to hold"))
        for rows, _ in refusals:
            prediction[rows] = np.nan
        half = self._half_widths(frame, scores) + 0 * prediction
        with np.errstate(over="ignore", invalid="ignore"):
            bounds = [np.exp(end) if log else end for end in (scores.linear - half, scores.linear + half)]
        numbers = [
            pl.Series(name, each, nan_to_null=True) for name, each in zip(OUTPUT, [prediction, *bounds], strict=False)
        ]
        notes = [*refusals, *self._unseen(frame, scores, strict=False), *self._extrapolations(frame)]
        return pl.DataFrame([*numbers, _joined(notes, frame.height)]), scores

    def _half_widths(self, frame: pl.DataFrame, scores: Scores) -> Array:
        if self.margins is None:
            return np.full(frame.height, np.nan)
        weights = weights_in(frame, self.model.layout.basis)
        half = self.model.half_widths(scores.encoded.inputs, np.where(weights > 0, weights, np.nan), self.margins)
        for mask in scores.unseen.values():
            half[mask] = np.nan
        return half

    def _with_known_spellings(self, batch: Batch) -> pl.DataFrame:
        """Return the rows with each label spelt as the model has it, where its file could not have kept that."""
        layout, frame = self.model.layout, batch.frame
        known = {**layout.levels, **dict(zip(layout.basis.by, zip(*layout.groups, strict=True), strict=True))}
        for name, levels in known.items():
            if self.spec.inputs.get(name) == "str" and name not in self.spec.derived and batch.raw:
                was_text = column(batch.raw.frame, name).dtype in (pl.String, pl.Categorical, pl.Enum)
                if not was_text or name not in self.model.strict:
                    frame = frame.with_columns(respelt(column(frame, name), levels, was_text))
        return frame

    def _faults(self, batch: Batch) -> Iterator[Note]:
        found = []
        for name, checks in self.checks.items():
            values = column(batch.frame, name)
            for check, mask in checks.failing(values):
                found.append(faults_in(batch.frame, mask, values, name, check.name, check.complaint))
        if found or batch.faults.height:
            faults = batch.with_faults(found).filter(pl.col("column").is_in(list(self.checks)))
            yield batch.offsets(faults), reasons(faults)

    def _unseen(self, frame: pl.DataFrame, scores: Scores, strict: bool) -> Iterator[Note]:
        for effect, mask in scores.unseen.items():
            if (len(effect) == 1 and effect[0] in self.model.strict) == strict:
                alone = [scores.unseen[name,] for name in effect if len(effect) == 2 and (name,) in scores.unseen]
                rows = np.flatnonzero(np.all([mask, ~np.isnan(scores.linear), *(~each for each in alone)], axis=0))
                yield rows, _spelt(frame, effect, rows) + " is an unseen level"

    def _groups(self, frame: pl.DataFrame, scores: Scores) -> Iterator[Note]:
        if (known := scores.encoded.known_group) is not None:
            too_small = known & ~scores.encoded.rows.pick(self.model.fitted)
            for mask, why in ((~known, " is an unseen group"), (too_small, " had too few rows for a model")):
                rows = np.flatnonzero(mask)
                yield rows, _spelt(frame, self.model.layout.basis.by, rows) + why

    def _extrapolations(self, frame: pl.DataFrame) -> Iterator[Note]:
        for name, spread in self.model.spreads.items():
            values = as_numbers(column(frame, name)).to_numpy()
            if len(values) and not spread.low <= values.min() <= values.max() <= spread.high:
                yield (
                    np.flatnonzero((values < spread.low) | (values > spread.high)),
                    f"{name} is outside the training range",
                )


def _spelt(frame: pl.DataFrame, names: Sequence[str], rows: Array) -> pl.Series:
    return side_by_side(f"{name}=" + as_text(column(frame, name).gather(rows)).fill_null("(null)") for name in names)


def _joined(notes: list[Note], height: int) -> pl.Series:
    result = pl.Series("note", dtype=pl.String).extend_constant(None, height)
    parts = [pl.DataFrame({"at": rows, "note": text}) for rows, text in notes if len(rows)]
    if not parts:
        return result
    joined = pl.concat(parts).group_by("at").agg(pl.col("note").str.join("; ")).sort("at")
    return result.scatter(joined["at"], joined["note"])


def beside(inputs: Sequence[pl.Series], scored: pl.DataFrame) -> pl.DataFrame:
    """An input column with an output's name is kept, as `input_note` or the like."""
    taken = {each.name for each in inputs}
    kept = [each.alias(free_name(each.name, taken, "input_")) if each.name in OUTPUT else each for each in inputs]
    return pl.DataFrame([*kept, *scored])


def predict_frame(model: Model, data: Frame, level: float) -> pl.DataFrame:
    frame = as_polars(data)
    source = open_source(Load(**model.spec.dialect.model_dump()), frame, Workplace(Path()), model.inputs)
    source.places(model.inputs, source.first)  # refuses a missing column even if there are no rows
    scorer = Scorer.of(model, source.header, level)
    parts = source.stream(Prepare(scorer.spec)).map(lambda batch: scorer(batch)[0], "Scoring") if frame.height else ()
    return beside(frame.get_columns(), pl.concat([OUTPUT.to_frame(), *parts]))
