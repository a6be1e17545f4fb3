"""The training rows in one basis: their summary, made accurate, and passes over them where that is not enough."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from lrpipe.design.basis import Layout
from lrpipe.design.centring import Centring
from lrpipe.design.encoding import Encoded, actual, encode
from lrpipe.design.summary import Summary, by_fold
from lrpipe.errors import FitError
from lrpipe.numeric import Array, diagonal, ratio
from lrpipe.numeric.gram_root import GramRoot, Whitening, whitening
from lrpipe.numeric.metrics import Errors, group_sums
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import FOLD
from lrpipe.stream.merging import by_place
from lrpipe.stream.stream import Stream
from lrpipe.wording import listed

Folds = tuple[int, ...]
Task = Callable[[Encoded, pl.DataFrame], Iterable[Any]]

_TILE_CELLS = 3_000_000
_SMALL_ROWS = 20_000  # up to here, a second pass costs too little to ask whether it is needed
_DENSE_COLUMNS = 256  # up to here, slopes by level are whitened too, which makes them dense


@dataclass(frozen=True)
class _Totals:
    parts: tuple[Any, ...]

    def __add__(self, other: "_Totals") -> "_Totals":
        return _Totals(by_place(self.parts, other.parts))


def _in_folds(frame: pl.DataFrame, folds: Folds | None) -> pl.DataFrame:
    return frame if folds is None else frame.filter(frame[FOLD].is_in(folds))


def _visit(layout: Layout, centring: Centring, folds: Folds | None, task: Task, batch: Batch) -> _Totals:
    frame = _in_folds(batch.frame, folds)
    # A task makes several copies of its rows, so it gets few at a time, though enough to outweigh its result.
    height = max(_TILE_CELLS // min(layout.width, _DENSE_COLUMNS), 4 * len(layout.groups) * layout.width)
    return sum(
        (_Totals(tuple(task(encode(tile, layout, centring), tile))) for tile in frame.iter_slices(height)), _Totals(())
    )


@dataclass(frozen=True)
class Training:
    summary: Summary
    rows: Stream
    gram: Array  # the summary's, or that of the whitened rows
    whitened: Whitening | None = None
    _factors: dict[Folds, GramRoot] = field(default_factory=dict)

    @property
    def layout(self) -> Layout:
        return self.summary.layout

    @property
    def centring(self) -> Centring:
        return self.summary.centring

    @property
    def everything(self) -> Folds:
        return tuple(range(self.gram.shape[1]))

    def sums(self, folds: Folds) -> Array:
        return self.summary.sums[:, list(folds)].sum(axis=1)

    def count(self, folds: Folds) -> Array:
        return self.sums(folds)[:, self.layout.constant]

    def factor(self, folds: Folds) -> GramRoot:
        if folds not in self._factors:
            gram = self.gram[:, folds[0]] if len(folds) == 1 else self.gram[:, list(folds)].sum(axis=1)
            self._factors[folds] = self.factor_of(gram, self.whitened)
        return self._factors[folds]

    def factor_of(self, gram: Array, whitened: Whitening | None) -> GramRoot:
        """Of the target itself, whose centre was taken off before it was multiplied."""
        factor = GramRoot.of(gram, self.layout.constant, whitened)
        return replace(factor, offset=factor.offset + factor.flat(self.centring.target))

    def around(self, coefficients: Array) -> Whitening:
        """The whitening that makes the target a fit's residual."""
        offset = coefficients.copy()
        offset[:, self.layout.constant] -= self.centring.target
        return replace(self.whitened, offset=offset) if self.whitened else Whitening(offset)

    def total(self, task: Task, folds: Folds, doing: str) -> tuple[Any, ...]:
        """One pass, which adds up each of the task's results."""
        chosen = None if folds == self.everything else folds
        return self.rows.total(partial(_visit, self.layout, self.centring, chosen, task), doing).parts

    def encoded(self, folds: Folds) -> Iterator[Encoded]:
        frames = (_in_folds(batch.frame, folds) for batch in self.rows.batches())
        return (encode(frame, self.layout, self.centring) for frame in frames if frame.height)

    def smearing(self, models: Sequence[Array], folds: Folds) -> list[Array]:
        """Duan's factor for each model: the mean of exp(residual), which undoes the bias of exp(mean)."""
        if self.layout.basis.scale.is_linear:
            return [np.ones(len(each)) for each in models]
        task = partial(_residual_ratios, [self.around(each).offset for each in models])
        return [ratio(each, self.factor(folds).weight, 1.0) for each in self.total(task, folds, "Undoing the log")]

    def errors(self, models: Sequence[Array], smearing: Sequence[Array], folds: Folds) -> list[Errors]:
        """In the target's own units."""
        if not self.layout.basis.scale.is_linear:
            return list(self.total(partial(_original_errors, models, smearing), folds, "Measuring errors"))
        factor, rows = self.factor(folds), self.count(folds)
        return [Errors(rows, factor.weight, factor.target_mean, factor.sst, factor.sse(each)) for each in models]


def _residual_ratios(offsets: Sequence[Array], encoded: Encoded, _: pl.DataFrame) -> Iterator[Array]:
    rows = encoded.rows
    for offset in offsets:
        ratios = encoded.layout.basis.scale.from_fitted(rows.dense[-1] - encoded.inputs.times(offset))
        yield group_sums(encoded.weights_or_ones * ratios, rows.keys, rows.key_count)


def _original_errors(
    models: Sequence[Array], smearing: Sequence[Array], encoded: Encoded, frame: pl.DataFrame
) -> Iterator[Errors]:
    rows, values = encoded.inputs, actual(frame, encoded.layout.basis)
    for coefficients, factors in zip(models, smearing, strict=True):
        with np.errstate(over="ignore", invalid="ignore"):
            errors = values - encoded.layout.basis.scale.from_fitted(rows.times(coefficients)) * rows.pick(factors)
            found = Errors.of(values, errors, encoded.weights_or_ones, rows.keys, rows.key_count)
        yield found


def _whitened_gram(whitened: Whitening, folds: int, encoded: Encoded, frame: pl.DataFrame) -> list[Array]:
    rows = by_fold(whitened(encoded.rows), frame[FOLD].to_numpy(), folds)
    return [rows.gram(encoded.weights).reshape(-1, folds, rows.width, rows.width)]


def prepare(summary: Summary, rows: Stream) -> Training:
    """Read the rows once more, whitened, if the first summary lost digits or the data is small."""
    layout, training = summary.layout, Training(summary, rows, summary.gram)
    gram, counts = summary.gram.sum(axis=1), training.count(training.everything)
    _check_magnitudes(summary, gram)
    first = layout.indicators if layout.constant - layout.indicators <= _DENSE_COLUMNS else layout.constant
    inexact = np.setdiff1d(np.arange(first, layout.width + 1), layout.constant)
    lost = training.factor(training.everything).lost_digits(gram, inexact)
    if layout.basis.by:
        lost &= counts > len(inexact)  # a group with fewer rows than columns has no digits to recover
    if not lost.any() and (counts.sum() > _SMALL_ROWS or layout.width > _DENSE_COLUMNS):
        return training
    whitened = whitening(gram, first)
    (refined,) = training.total(
        partial(_whitened_gram, whitened, len(training.everything)), training.everything, "Refining"
    )
    return Training(summary, rows, refined, whitened)


def _check_magnitudes(summary: Summary, gram: Array) -> None:
    layout, squares = summary.layout, diagonal(gram).sum(axis=0)
    unusable = ~(squares < 1e290) | ((squares > 0) & (squares < 1e-290))
    for each, (low, negated_high) in zip(layout.basis.dense, summary.extremes[:-1], strict=True):
        unusable[layout.index[each.name,][0]] |= 0 < -negated_high - low < 1e-145
    if unusable.any():
        names = [name for effect, columns in layout.index.items() if unusable[columns].any() for name in effect]
        culprits = listed(dict.fromkeys(names or [layout.basis.target]))
        raise FitError(
            f"the values of {culprits} are too large or too small to multiply.",
            "Rescale them in load.derive, or list a placeholder such as 1e308 in load.null_values.",
        )
