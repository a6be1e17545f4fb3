"""The training rows in one basis: their summary, made accurate, and passes over them where that is not enough."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import add
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lrpipe import memory
from lrpipe.config.settings import Config
from lrpipe.design.basis import Layout
from lrpipe.design.centring import Centring
from lrpipe.design.encoding import Encoded, actual, encode, fitted_scale
from lrpipe.design.many_levels import Levels
from lrpipe.design.summary import Summary, by_fold
from lrpipe.design.terms import Terms, learn_terms
from lrpipe.errors import FitError
from lrpipe.numeric import Array, diagonal, ratio
from lrpipe.numeric.gram_root import GramRoot, Whitening, whitening
from lrpipe.numeric.loss import Pinball
from lrpipe.numeric.metrics import Errors, group_sums
from lrpipe.numeric.quantiles import Quantiles
from lrpipe.stages.scan import Scan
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


@dataclass(frozen=True)
class _Visit:
    """A task, done on a batch's rows in some folds, a few at a time."""

    layout: Layout
    centring: Centring
    folds: Folds | None
    height: int
    task: Task

    def each(self, batch: Batch) -> list[tuple[Any, ...]]:
        return list(self._results(batch))

    def total(self, batch: Batch) -> _Totals:
        return sum(map(_Totals, self._results(batch)), _Totals(()))

    def _results(self, batch: Batch) -> Iterator[tuple[Any, ...]]:
        for tile in _in_folds(batch.frame, self.folds).iter_slices(self.height):
            yield tuple(self.task(encode(tile, self.layout, self.centring), tile))


@dataclass(frozen=True)
class Training:
    """The training rows, as a summary that answers most questions and a stream for the rest."""

    summary: Summary
    rows: Stream
    gram: Array  # groups × folds × columns × columns: the summary's cross-products, or the whitened rows'
    levels: Mapping[str, Levels] = field(default_factory=dict)  # of the absorbed categories
    scratch: Path = Path()
    whitened: Whitening | None = None
    least_share: float = 1e-10  # of a term's length that must be its own, for it to count as independent
    _roots: dict[Folds, GramRoot] = field(default_factory=dict)
    shared: list["Training"] = field(default_factory=list)  # what absorbing makes of all the folds, once it is known

    @property
    def unabsorbed(self) -> "Training":
        return self

    @property
    def absorbed_rank(self) -> float:
        """The degrees of freedom that absorbed categories have taken."""
        return 0

    @property
    def tile_rows(self) -> int:
        """How many rows a task gets: few, since it makes several copies, but enough to outweigh its result."""
        width = self.layout.width
        return max(memory.PASS_TILE_CELLS // min(width, _DENSE_COLUMNS), 4 * len(self.layout.groups) * width)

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

    def gram_of(self, folds: Folds) -> Array:
        """Return these folds' cross-products (groups × columns × columns), which must not be written to."""
        return reduce(add, (self.gram[:, fold] for fold in folds))

    def root(self, folds: Folds) -> GramRoot:
        """Return the square root of these folds' cross-products."""
        if folds not in self._roots:
            if len(self._roots) > 2:  # only those of the latest folds are asked for again
                del self._roots[next(iter(self._roots))]
            self._roots[folds] = self.root_of(self.gram_of(folds), self.whitened)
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
        return self.rows.total(self._visit(task, folds).total, doing).parts

    def each(self, task: Task, folds: Folds, doing: str) -> Iterator[tuple[Any, ...]]:
        """Yield the task's results for each few rows in turn, for a caller that adds them up in its own way."""
        return itertools.chain.from_iterable(self.rows.map(self._visit(task, folds).each, doing))

    def _visit(self, task: Task, folds: Folds) -> _Visit:
        chosen = None if folds == self.everything else folds
        return _Visit(self.layout, self.centring, chosen, self.tile_rows, self._on_fitted_rows(task))

    def _on_fitted_rows(self, task: Task) -> Task:
        return task

    def as_fitted(self, encoded: Encoded, frame: pl.DataFrame) -> Encoded:
        """Return some rows as the fit sees them, which is how every task gets them."""
        return encoded

    def sse(self, coefficients: Array, folds: Folds) -> Array:
        """Return each group's weighted sum of squared residuals, on the fitted scale."""
        return self.root(folds).sse(coefficients)

    def needs_refining(self, root: GramRoot, gram: Array) -> bool:
        """Return whether a root of some cross-products has lost digits, or the data is too small for it to matter."""
        layout, counts = self.layout, self.count(self.everything)
        inexact = np.setdiff1d(np.arange(_first_inexact(layout), layout.width + 1), layout.constant)
        lost = root.lost_digits(gram, inexact)
        if layout.basis.by:
            lost &= counts > len(inexact)  # a group with fewer rows than columns has no digits to recover
        return bool(lost.any() or (counts.sum() <= _SMALL_ROWS and layout.width <= _DENSE_COLUMNS))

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
            return self._measured_errors(models, smearing, folds)
        root, rows = self.root(folds), self.count(folds)
        return [Errors(rows, root.weight, root.target_mean, root.sst, root.sse(each)) for each in models]

    def _measured_errors(self, models: Sequence[Array], smearing: Sequence[Array], folds: Folds) -> list[Errors]:
        offsets = [self.residuals_from(each).offset for each in models]
        return list(self.total(partial(_original_errors, offsets, smearing), folds, "Measuring errors"))

    def pinball(self, loss: Pinball, coefficients: Array, folds: Folds) -> tuple[Errors, float, Quantiles]:
        """Return a quantile's errors, its mean loss in the target's own units, and the target's values."""
        task = partial(_pinball, loss, coefficients)
        errors, total, values = self.total(task, folds, "Measuring errors")
        return errors, float(total / errors.weight[0]), values


def _residual_ratios(models: Sequence[tuple[Array, float]], encoded: Encoded, _: pl.DataFrame) -> Iterator[Array]:
    rows = encoded.rows
    for offset, limit in models:
        residuals = encoded.residuals(offset)
        if np.isfinite(limit):
            limits = limit / np.sqrt(encoded.weights_or_ones)
            residuals = np.clip(residuals, -limits, limits)
        ratios = encoded.layout.basis.scale.from_fitted(residuals)
        yield group_sums(encoded.weights_or_ones * ratios, rows.keys, rows.key_count)


def _predictions(offset: Array, encoded: Encoded, frame: pl.DataFrame) -> Array:
    """Return them in the target's own units, before any smearing."""
    basis = encoded.layout.basis
    return basis.scale.from_fitted(fitted_scale(frame, basis) - encoded.residuals(offset))


def _original_errors(
    offsets: Sequence[Array], smearing: Sequence[Array], encoded: Encoded, frame: pl.DataFrame
) -> Iterator[Errors]:
    rows, values = encoded.inputs, actual(frame, encoded.layout.basis)
    for offset, factors in zip(offsets, smearing, strict=True):
        with np.errstate(over="ignore", invalid="ignore"):
            errors = values - _predictions(offset, encoded, frame) * rows.pick(factors)
            found = Errors.of(values, errors, encoded.weights_or_ones, rows.keys, rows.key_count)
        yield found


def plain_residuals(coefficients: Array, encoded: Encoded, frame: pl.DataFrame) -> Array:
    """Return them without going by the target's centre, which one wild value can move past the others' digits."""
    return np.asarray(fitted_scale(frame, encoded.layout.basis) - encoded.inputs.times(coefficients))


def _pinball(
    loss: Pinball, coefficients: Array, encoded: Encoded, frame: pl.DataFrame
) -> tuple[Errors, float, Quantiles]:
    values, weights = actual(frame, encoded.layout.basis), encoded.weights_or_ones
    with np.errstate(over="ignore", invalid="ignore"):
        errors = values - encoded.layout.basis.scale.from_fitted(encoded.inputs.times(coefficients))
        return Errors.of(values, errors, weights, None, 1), float(weights @ loss.of(errors)), Quantiles.of(values)


def whitened_gram(whitened: Whitening, folds: int, encoded: Encoded, frame: pl.DataFrame) -> list[Array]:
    rows = by_fold(whitened(encoded.rows), frame[FOLD].to_numpy(), folds)
    return [rows.gram(encoded.weights).reshape(-1, folds, rows.width, rows.width)]


def _first_inexact(layout: Layout) -> int:
    """Indicators only count, which is exact. Whitening starts after them, or after slopes by level if many."""
    return layout.indicators if layout.constant - layout.indicators <= _DENSE_COLUMNS else layout.constant


def prepare(summary: Summary, rows: Stream, scanned: Scan) -> Training:
    """Return the training rows, summarised again after whitening if the summary lost digits or the data is small."""
    check_magnitudes(summary)
    layout = summary.layout
    training = unrefined(summary, rows) if layout.basis.has_penalties else Training(summary, rows, summary.gram)
    training = replace(training, levels=scanned.levels(layout.basis.absorbed), scratch=scanned.scratch)
    if layout.basis.has_penalties or layout.basis.absorbed:  # the last are refined once they have been absorbed
        return training
    gram = training.gram_of(training.everything)
    if not training.needs_refining(training.root(training.everything), gram):
        return training
    whitened, folds = whitening(gram, _first_inexact(layout)), training.everything
    (refined,) = training.total(partial(whitened_gram, whitened, len(folds)), folds, "Refining")
    return replace(training, gram=refined, whitened=whitened, _roots={})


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


def check_magnitudes(summary: Summary) -> None:
    layout, squares = summary.layout, diagonal(summary.gram).sum(axis=(0, 1))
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
