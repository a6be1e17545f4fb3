"""From raw rows to predictions, intervals and notes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from lrpipe.design.encoding import weights_in
from lrpipe.inputs.cells import as_numbers, as_text, side_by_side
from lrpipe.inputs.checks import ColumnChecks
from lrpipe.inputs.faults import faults_in, reasons
from lrpipe.inputs.spec import InputSpec
from lrpipe.model.effects import Effects
from lrpipe.model.regression import Regression, Scores
from lrpipe.numeric import Array
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import ROW, column, free_name

OUTPUT = pl.Schema({"prediction": pl.Float64(), "lower": pl.Float64(), "upper": pl.Float64(), "note": pl.String()})

Note = tuple[Array, pl.Series | str]  # some rows' places, and what to say of them


@dataclass(frozen=True)
class Scorer:
    model: Regression
    spec: InputSpec
    checks: dict[str, ColumnChecks]
    level: float | None  # of the intervals, or None if there are none
    effects: Effects | None = None  # if the predictions are to be explained

    @property
    def output(self) -> pl.Schema:
        return pl.Schema({**OUTPUT, **dict.fromkeys(self.effects.column_names if self.effects else (), pl.Float64())})

    def __call__(self, batch: Batch) -> tuple[pl.DataFrame, Scores]:
        """Return the `output` columns for a batch of prepared rows, and the scores behind them."""
        frame = self.with_known_spellings(batch)
        scores = self.model.score(frame)
        refusals = [*self._faults(batch), *self._unseen(frame, scores, strict=True), *self._groups(frame, scores)]
        is_refused = np.zeros(frame.height, bool)
        for rows, _ in refusals:
            is_refused[rows] = True
        overflows = ~is_refused & ~np.isfinite(scores.prediction)
        refusals.append((np.flatnonzero(overflows), "the prediction is too large to hold"))

        def scored(names: Iterable[str], columns: Iterable[Array]) -> list[pl.Series]:
            masked = (np.where(is_refused | overflows, np.nan, values) for values in columns)
            return [pl.Series(name, values, nan_to_null=True) for name, values in zip(names, masked, strict=False)]

        columns = scored(OUTPUT, (scores.prediction, *self._bounds(frame, scores)))
        parts = scored(self.effects.column_names, self.effects.of_rows(scores)) if self.effects else []
        notes = [
            *refusals,
            *self._unseen(frame, scores, strict=False),
            (np.flatnonzero(self.model.is_inestimable(scores)), "a term that was left out would matter here"),
            *self._extrapolations(frame),
            *self._new_gaps(frame, is_refused),
        ]
        return pl.DataFrame([*columns, _joined(notes, frame.height), *parts]), scores

    def _bounds(self, frame: pl.DataFrame, scores: Scores) -> list[Array]:
        """Return the lower and upper bounds in the target's units. A row with an unseen level has none."""
        if self.level is None:
            return [np.full(frame.height, np.nan)] * 2
        basis = self.model.layout.basis
        weights = weights_in(frame, basis)
        weights = np.where((weights > 0) & ~scores.any_unseen, weights, np.nan)
        ends = self.model.intervals.bounds(scores.encoded, scores.fitted, scores.weights(weights), self.level)
        return [basis.scale.from_fitted(end) for end in ends]

    def with_known_spellings(self, batch: Batch) -> pl.DataFrame:
        """Return the rows with each label spelt as the model has it, where its file could not have kept that."""
        frame = batch.frame
        for name, known in self.model.spellings.items():
            if self.spec.inputs.get(name) == "str" and name not in self.spec.derived and batch.raw:
                was_text = column(batch.raw.frame, name).dtype in (pl.String, pl.Categorical, pl.Enum)
                if not was_text or name not in self.model.strict:
                    cells = column(frame, name)
                    if (respelt := known.respelt(cells, was_text)) is not cells:
                        frame = frame.with_columns(respelt)
        return frame

    def _faults(self, batch: Batch) -> Iterator[Note]:
        found = []
        for name, checks in self.checks.items():
            values = column(batch.frame, name)
            for check, mask in checks.failing(values):
                found.append(faults_in(batch.frame, mask, values, name, check.name, check.complaint))
        if found or batch.faults.height:
            faults = batch.with_faults(found).filter(~pl.col("column").is_in(self._only_for_intervals))
            yield np.searchsorted(batch.frame[ROW].to_numpy(), faults[ROW].to_numpy()), reasons(faults)

    @property
    def _only_for_intervals(self) -> list[str]:
        return [name for name in self.spec.kinds if name not in self.checks]

    def _unseen(self, frame: pl.DataFrame, scores: Scores, strict: bool) -> Iterator[Note]:
        """Yield the notes on unseen levels: either those that stop a row from being scored, or the others."""
        for effect, mask in scores.unseen.items():
            if strict != (len(effect) == 1 and effect[0] in self.model.strict):
                continue
            mask = mask & ~np.isnan(scores.fitted)
            if len(effect) == 2:  # a pair needs no note where one of its levels has its own
                for name in effect:
                    mask = mask & ~scores.unseen.get((name,), np.False_)
            rows = np.flatnonzero(mask)
            yield rows, _spelt(frame, effect, rows) + " is an unseen level"

    def _groups(self, frame: pl.DataFrame, scores: Scores) -> Iterator[Note]:
        if (known := scores.encoded.known_group) is not None:
            too_small = known & ~scores.encoded.rows.pick(self.model.has_model)
            for mask, why in ((~known, " is an unseen group"), (too_small, " had too few rows for a model")):
                rows = np.flatnonzero(mask)
                yield rows, _spelt(frame, self.model.layout.basis.by, rows) + why

    def _extrapolations(self, frame: pl.DataFrame) -> Iterator[Note]:
        for name, known in self.model.ranges.items():
            values = as_numbers(column(frame, name)).to_numpy()
            if len(values) and not known.low <= values.min() <= values.max() <= known.high:
                yield (
                    np.flatnonzero((values < known.low) | (values > known.high)),
                    f"{name} is outside the training range",
                )

    def _new_gaps(self, frame: pl.DataFrame, is_refused: Array) -> Iterator[Note]:
        for each in self.model.layout.basis.dense:
            if (cells := column(frame, each.name)).has_nulls() and self.model.missing_share(each.name) == 0:
                rows = np.flatnonzero(cells.is_null().to_numpy() & ~is_refused)
                yield rows, f"{each.name} is missing, as it never was in training"


def _spelt(frame: pl.DataFrame, names: Sequence[str], rows: Array) -> pl.Series:
    return side_by_side(f"{name}=" + as_text(column(frame, name).gather(rows)).fill_null("(null)") for name in names)


def _joined(notes: list[Note], height: int) -> pl.Series:
    result = pl.Series("note", [None], pl.String).new_from_index(0, height)
    parts = [pl.DataFrame({"at": rows, "note": text}) for rows, text in notes if len(rows)]
    if not parts:
        return result
    joined = pl.concat(parts).group_by("at").agg(pl.col("note").str.join("; ")).sort("at")
    return result.scatter(joined["at"], joined["note"])


def beside(inputs: Sequence[pl.Series], scored: pl.DataFrame) -> pl.DataFrame:
    """Return the input's columns and then the scored ones. One with an output's name is kept, as `input_note`."""
    taken, outputs = {each.name for each in inputs}, set(scored.columns)
    kept = [each.alias(free_name(each.name, taken, "input_")) if each.name in outputs else each for each in inputs]
    return pl.DataFrame([*kept, *scored])
