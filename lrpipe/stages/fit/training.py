"""The training rows in one basis: their summary, made accurate, and passes over them where that is not enough."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from lrpipe import memory
from lrpipe.config.settings import Config
from lrpipe.design.basis import Layout
from lrpipe.design.centring import Centring
from lrpipe.design.encoding import Encoded, actual, encode
from lrpipe.design.summary import Summary, by_fold
from lrpipe.design.terms import Terms, learn_terms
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
Task = Callable[[Encoded, pl.DataFrame], Iterable[Any]]  # from some rows to results that can each be added up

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
    height = max(memory.PASS_TILE_CELLS // min(layout.width, _DENSE_COLUMNS), 4 * len(layout.groups) * layout.width)
    totals = _Totals(())
    for tile in frame.iter_slices(height):
        totals += _Totals(tuple(task(encode(tile, layout, centring), tile)))
    return totals


@dataclass(frozen=True)
class Training:
    """The training rows, as a summary that answers most questions and a stream for the rest."""

    summary: Summary
    rows: Stream
    gram: Array  # groups × folds × columns × columns: the summary's cross-products, or the whitened rows'
    whitened: Whitening | None = None
    least_share: float = 1e-10  # of a term's length that must be its own, for it to count as independent
    _roots: dict[Folds, GramRoot] = field(default_factory=dict)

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
        """Return the unweighted sum of each column (groups × columns)."""
        return self.summary.sums[:, list(folds)].sum(axis=1)

    def terms(self, config: Config, folds: Folds, centred: bool = True) -> Terms:
        """Return the model's terms, with the means, references and pooled levels that these folds give them."""
        return learn_terms(self.summary, self.sums(folds), config, centred)

    def count(self, folds: Folds) -> Array:
        """Return the number of rows in each group."""
        return self.sums(folds)[:, self.layout.constant]

    def root(self, folds: Folds) -> GramRoot:
        """Return the square root of these folds' cross-products."""
        if folds not in self._roots:
            gram = self.gram[:, folds[0]] if len(folds) == 1 else self.gram[:, list(folds)].sum(axis=1)
            self._roots[folds] = self.root_of(gram, self.whitened)
        return self._roots[folds]

    def root_of(self, gram: Array, whitened: Whitening | None) -> GramRoot:
        """Return the square root of some cross-products (groups × columns × columns).

        The target's centre was taken off before it was multiplied, and is put back here.
        """
        root = GramRoot.of(gram, self.layout.constant, whitened)
        return replace(root, offset=root.offset + root.constant_fit(self.centring.target))

    def residuals_from(self, coefficients: Array) -> Whitening:
        """Return the map that turns a row's target, `dense[-1]`, into its residual, and whitens it if need be."""
        offset = coefficients.copy()
        offset[:, self.layout.constant] -= self.centring.target
        return replace(self.whitened, offset=offset) if self.whitened else Whitening(offset)

    def total(self, task: Task, folds: Folds, doing: str) -> tuple[Any, ...]:
        """Return each of the task's results, added up over one pass through the rows."""
        chosen = None if folds == self.everything else folds
        return self.rows.total(partial(_visit, self.layout, self.centring, chosen, task), doing).parts

    def encoded(self, folds: Folds) -> Iterator[Encoded]:
        frames = (_in_folds(batch.frame, folds) for batch in self.rows.batches())
        return (encode(frame, self.layout, self.centring) for frame in frames if frame.height)

    def smearing(self, models: Sequence[tuple[Array, float]], folds: Folds) -> list[Array]:
        """Return each model's smearing factor, by group: Duan's mean of exp(residual), which undoes the log's bias.

        A model is its coefficients and the limit at which its weighted residuals are cut off.
        """
        if self.layout.basis.scale.is_linear:
            return [np.ones(len(coefficients)) for coefficients, _ in models]
        task = partial(_residual_ratios, [(self.residuals_from(each).offset, limit) for each, limit in models])
        return [ratio(each, self.root(folds).weight, 1.0) for each in self.total(task, folds, "Undoing the log")]

    def errors(self, models: Sequence[Array], smearing: Sequence[Array], folds: Folds) -> list[Errors]:
        """Return each model's errors on these folds, in the target's own units."""
        if not self.layout.basis.scale.is_linear:
            return list(self.total(partial(_original_errors, models, smearing), folds, "Measuring errors"))
        root, rows = self.root(folds), self.count(folds)
        return [Errors(rows, root.weight, root.target_mean, root.sst, root.sse(each)) for each in models]


def _residual_ratios(models: Sequence[tuple[Array, float]], encoded: Encoded, _: pl.DataFrame) -> Iterator[Array]:
    rows = encoded.rows
    for offset, limit in models:
        residuals = rows.dense[-1] - encoded.inputs.times(offset)
        if np.isfinite(limit):
            limits = limit / np.sqrt(encoded.weights_or_ones)
            residuals = np.clip(residuals, -limits, limits)
        ratios = encoded.layout.basis.scale.from_fitted(residuals)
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
    """Return the training rows, summarised again after whitening if the summary lost digits or the data is small."""
    layout, training = summary.layout, Training(summary, rows, summary.gram)
    gram, counts = summary.gram.sum(axis=1), training.count(training.everything)
    _check_magnitudes(summary, gram)
    if layout.basis.has_penalties:
        return unrefined(summary, rows)
    # Indicators only count, which is exact. Whitening starts after them, or after slopes by level if many.
    first = layout.indicators if layout.constant - layout.indicators <= _DENSE_COLUMNS else layout.constant
    inexact = np.setdiff1d(np.arange(first, layout.width + 1), layout.constant)
    lost = training.root(training.everything).lost_digits(gram, inexact)
    if layout.basis.by:
        lost &= counts > len(inexact)  # a group with fewer rows than columns has no digits to recover
    if not lost.any() and (counts.sum() > _SMALL_ROWS or layout.width > _DENSE_COLUMNS):
        return training
    whitened = whitening(gram, first)
    (refined,) = training.total(
        partial(_whitened_gram, whitened, len(training.everything)), training.everything, "Refining"
    )
    return Training(summary, rows, refined, whitened)


def unrefined(summary: Summary, rows: Stream) -> Training:
    """Return the training rows with no second pass, which a model with learned penalties has no use for.

    Penalised columns may overlap completely, and so do any that outnumber the rows. That would unsettle their root, so
    each gets a tiny part of its own.
    """
    layout, gram = summary.layout, summary.gram.copy()
    is_wide = summary.sums[:, :, layout.constant].sum() <= layout.width - layout.indicators
    for effect, columns in layout.index.items():
        if effect and (is_wide or layout.basis.is_penalised(effect)):
            own = columns.ravel() if is_wide else np.setdiff1d(columns, layout.numbers)
            gram[:, :, own, own] *= 1 + 1e-10
    return Training(summary, rows, gram, least_share=1e-6)


def _check_magnitudes(summary: Summary, gram: Array) -> None:
    layout, squares = summary.layout, diagonal(gram).sum(axis=0)
    unusable = ~(squares < 1e290) | ((squares > 0) & (squares < 1e-290))
    lows, highs = summary.extremes[:-1, 0], -summary.extremes[:-1, 1]
    with np.errstate(over="ignore", invalid="ignore"):
        ranges = highs - lows
    unusable[layout.numbers[:-1]] |= (ranges > 0) & (ranges < 1e-145)
    if unusable.any():
        names = [name for effect, columns in layout.index.items() if unusable[columns].any() for name in effect]
        culprits = listed(dict.fromkeys(names or [layout.basis.target]))
        raise FitError(
            f"the values of {culprits} are too large or too small to multiply.",
            "Rescale them in load.derive, or list a placeholder such as 1e308 in load.null_values.",
        )
