"""The training rows with their absorbed categories taken out, which every estimator can then fit as any others."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from lrpipe import limits, memory
from lrpipe.design.encoding import Encoded
from lrpipe.design.many_levels import Levels
from lrpipe.errors import DataError
from lrpipe.model.level_effects import LevelEffects
from lrpipe.numeric import Array, ratio
from lrpipe.numeric.gram_root import GramRoot, whitening
from lrpipe.numeric.level_equations import LevelEquations
from lrpipe.numeric.level_rank import Links
from lrpipe.numeric.metrics import Errors
from lrpipe.numeric.partialling import Partialled, Partialling
from lrpipe.numeric.rows import Rows, tiles
from lrpipe.stages.fit.level_sums import level_sums
from lrpipe.stages.fit.training import Folds, Task, Training, whitened_gram
from lrpipe.stream.columns import column
from lrpipe.stream.threads import thread_map
from lrpipe.wording import listed


@dataclass(frozen=True)
class _Subtraction:
    categories: Sequence[Levels]
    effects: Sequence[Array]  # each category's codes × columns

    def __call__(self, encoded: Encoded, frame: pl.DataFrame, in_place: bool = False) -> Encoded:
        """Return the rows less their levels' effects, in the target and in every column, which are then all dense."""
        codes = {each.feature.name: each.codes(column(frame, each.feature.name)) for each in self.categories}
        left = encoded.rows.as_dense().dense if in_place else encoded.rows.as_dense().dense.copy()
        for tile in tiles(len(encoded.rows), 4 * len(left)):
            for each, own in zip(self.effects, codes.values(), strict=True):
                left[:, tile] -= each.take(own[tile], axis=0).T
        return replace(encoded, rows=Rows((), left, len(left)), codes={**encoded.codes, **codes})


def _after(subtraction: _Subtraction, task: Task, encoded: Encoded, frame: pl.DataFrame) -> Iterable[Any]:
    return task(subtraction(encoded, frame, in_place=True), frame)


@dataclass(frozen=True, kw_only=True)
class Within(Training):
    """Any rows' residuals are here those of the whole model, whose levels' effects are learned from `folds` alone."""

    whole: Training
    folds: Folds
    categories: Sequence[Levels]  # the largest first
    weights: Sequence[Array]  # of each category's codes
    partialled: Partialled
    links: Links  # of the categories that are not shrunk
    between: Mapping[str, Array]  # for each of those, the cross-products of its levels' means
    own_root: GramRoot

    @cached_property
    def _subtraction(self) -> _Subtraction:
        return _Subtraction(self.categories, self.partialled.effects)

    @property
    def unabsorbed(self) -> Training:
        return self.whole

    @cached_property
    def absorbed_rank(self) -> float:
        return self.links.rank(list(self.links.rows)) + self.links.singletons + self.partialled.edf

    @property
    def tile_rows(self) -> int:
        return max(memory.PASS_TILE_CELLS // self.layout.width, self.layout.width)

    def as_fitted(self, encoded: Encoded, frame: pl.DataFrame) -> Encoded:
        return self._subtraction(encoded, frame)

    def _on_fitted_rows(self, task: Task) -> Task:
        return partial(_after, self._subtraction, task)

    def root(self, folds: Folds) -> GramRoot:
        assert folds == self.folds
        return self.own_root

    def errors(self, models: Sequence[Array], smearing: Sequence[Array], folds: Folds) -> list[Errors]:
        if folds != self.folds or not self.layout.basis.scale.is_linear:
            return self._measured_errors(models, smearing, folds)
        found = self.whole.errors(models, smearing, folds)
        return [replace(errors, sse=self.sse(each, folds)) for errors, each in zip(found, models, strict=True)]

    def sse(self, coefficients: Array, folds: Folds) -> Array:
        """Return the weighted sum of squared residuals, without the penalty that the root's includes."""
        to_residuals = self._to_residuals(coefficients)
        return np.maximum(
            self.root(folds).sse(coefficients) - to_residuals @ self.partialled.penalty @ to_residuals, 0.0
        )

    def _to_residuals(self, coefficients: Array) -> Array:
        return np.append(-self.residuals_from(coefficients).offset[0], 1.0)

    @cached_property
    def _variances(self) -> dict[str, Array]:
        parts = zip(self.categories, self.weights, self.partialled.penalties, strict=True)
        return {each.feature.name: ratio(1.0, weights + penalty, 0.0) for each, weights, penalty in parts}

    @property
    def leverage_of_levels(self) -> "LevelLeverage":
        return LevelLeverage(self._variances, float(self.own_root.weight[0]))

    def unlinked(self) -> dict[tuple[str, str], int]:
        """Return the number of sets that no row links, for each two categories of fixed effects that have several."""
        names = [each.feature.name for each in self.categories]
        sets = {pair: self.links.sets(*pair) for pair in itertools.combinations(self.links.rows, 2)}
        # If one category lies within the other, each set is one of its levels, and no new row pairs two of them.
        levels = {at: np.count_nonzero(rows) for at, rows in self.links.rows.items()}
        return {(names[a], names[b]): count for (a, b), count in sets.items() if 1 < count < min(levels[a], levels[b])}

    def level_effects(self, coefficients: Array) -> dict[str, LevelEffects]:
        to_residuals = self._to_residuals(coefficients)
        found = {
            each.feature.name: LevelEffects(each, effects @ to_residuals, self._variances[each.feature.name])
            for each, effects in zip(self.categories, self.partialled.effects, strict=True)
        }
        return {each.name: found[each.name] for each in self.layout.basis.absorbed}


@dataclass(frozen=True)
class LevelLeverage:
    """What its levels add to a row's leverage. It is exact for one category of fixed effects, and near for others."""

    variances: Mapping[str, Array]
    weight: float

    def __call__(self, encoded: Encoded) -> Array:
        weights = encoded.weights_or_ones
        rest = np.prod([1 - weights * each[encoded.codes[name]] for name, each in self.variances.items()], axis=0)
        return np.asarray(1 - rest - weights / self.weight)  # the constant's share is counted with the terms


def absorbed(training: Training, folds: Folds) -> Training:
    """Return the rows to fit on some folds, which are the same unless the basis has absorbed categories."""
    if not training.layout.basis.absorbed:
        return training
    if folds != training.everything:
        return _within(training, folds)
    if not training.shared:  # every candidate asks for all the folds
        training.shared.append(_within(training, folds))
    return training.shared[0]


def _within(training: Training, folds: Folds) -> Within:
    layout, constant = training.layout, training.layout.constant
    categories = sorted(training.levels.values(), key=lambda each: (-len(each.counts), each.feature.name))
    _check_size(categories, layout.width)
    found, gram = level_sums(training, categories, folds), training.gram_of(folds)[0]
    shrunk = {each.name for each in layout.basis.absorbed if each.is_shrunk}
    fixed = [at for at, each in enumerate(categories) if each.feature.name not in shrunk]
    weights = [each[:, constant].copy() for each in found.sums]
    between = {categories[at].feature.name: _between(found.sums[at], weights[at]) for at in fixed}
    links = Links.of({at: found.rows[at] for at in fixed}, found.partners, found.pairs)

    rows = float(training.count(folds)[0])
    starts = [0.0 if at in fixed else gram[constant, constant] / rows for at in range(len(categories))]
    df = rows - links.rank(fixed) - links.singletons - bool(fixed) if shrunk else rows
    equations = LevelEquations(weights, found.pairs, starts)
    partialled = Partialling(equations, found.sums, gram, constant, thread_map).solved(df)
    for at in fixed:  # a level with no rows gets the average row's effect
        partialled.effects[at][weights[at] == 0] = found.rows[at] @ partialled.effects[at] / rows

    # Subtracting cross-products leaves rounding, which must not pass for a term's own variation.
    root = replace(training.root_of(partialled.gram[None], None), noise=1e-6 * np.sqrt(gram.diagonal()[None, :-1]))
    within = Within(
        **{name: getattr(training, name) for name in ("summary", "rows", "gram", "levels", "scratch", "least_share")},
        whole=training,
        folds=folds,
        categories=categories,
        weights=weights,
        partialled=partialled,
        links=links,
        between=between,
        own_root=root,
    )
    return (
        _refined(within, gram)
        if not layout.basis.has_penalties and training.needs_refining(root, gram[None])
        else within
    )


def _between(sums: Array, weights: Array) -> Array:
    parts = tiles(len(sums), sums.shape[1])
    return np.sum([sums[part].T @ (sums[part] * ratio(1.0, weights[part, None], 0.0)) for part in parts], axis=0)


def _refined(within: Within, gram: Array) -> Within:
    """Return the rows summarised again, now that the effects can be taken from each one before it is multiplied."""
    whitened = whitening((within.partialled.gram + np.diag(1e-12 * gram.diagonal()))[None], first=0)
    (refined,) = within.total(partial(whitened_gram, whitened, 1), within.folds, "Refining")
    root = replace(within.root_of(refined[:, 0], whitened), noise=1e-7 * np.sqrt(gram.diagonal()[None, :-1]))
    return replace(within, whitened=whitened, own_root=root)


def _check_size(categories: Sequence[Levels], width: int) -> None:
    levels = sum(len(each.labels) for each in categories)
    if levels * width > limits.ABSORBED_CELLS:
        raise DataError(
            f"{levels:,} levels of {listed(each.feature.name for each in categories)} × {width:,} terms is over the "
            f"limit of {limits.ABSORBED_CELLS:,}.",
            "Set absorb: true on the other categories too, or use fewer features.",
        )
