"""A model's terms as mixes of the basis.

Means, the reference, pooled levels and the average effect for unseen ones are all linear maps of the
basis. They are learned here from column sums, so each fold and group learns its own without a read.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from lrpipe.config.settings import Feature, Features
from lrpipe.design.basis import Effect, Input, Layout
from lrpipe.design.centring import Centring
from lrpipe.numeric import Array, ratio

INTERCEPT = "(Intercept)"


@dataclass(frozen=True)
class Terms:
    names: list[str]
    effects: list[Effect]
    mix: Array  # groups × columns × terms. A term that a group lacks, such as its reference, is all zero.
    table: Array  # groups × terms × columns: from the columns' coefficients to those of uncentred terms
    units: Array  # groups × terms: what divides the table's, to undo the inputs' scales

    @property
    def present(self) -> Array:
        return np.asarray(self.mix.any(axis=1))


@dataclass(frozen=True)
class _Coding:
    """As `Terms`, for one input. Place 0 on both axes is the constant."""

    names: list[str]
    mix: Array
    table: Array
    units: Array


def learn_terms(
    layout: Layout, centring: Centring, sums: Array, features: Features, intercept: bool, centred: bool = True
) -> Terms:
    """With an intercept, numbers are centred on their mean before any power or product is taken."""
    named = layout.basis.named
    rows, places = sums[:, layout.constant], {each.name: at for at, each in enumerate(layout.basis.numeric)}
    # Without an intercept the first category keeps every level, as in R.
    whole = None if intercept else next(iter(layout.levels), None)

    def coding(name: str, alone: bool) -> _Coding:
        own = sums[:, layout.index[name,]]
        if name in layout.levels:
            return _category(named[name], layout, own[:, 1:], features[name], alone and name == whole)
        at = places[name]
        return _number(
            named[name], own, rows, centring.centres[:, at], centring.scales[:, at], centred and intercept, alone
        )

    effects = layout.basis.effects[1:]
    codings = {effect: [coding(name, len(effect) == 1) for name in effect] for effect in effects}
    names, owners, units = [INTERCEPT], list[Effect]([()]), list[Array]([np.ones((len(sums), 1))])
    index: dict[Effect, Array] = {(): np.array(0)}
    for effect, parts in codings.items():
        labels = [":".join(each) for each in itertools.product(*(part.names for part in parts))]
        index[effect] = len(names) + np.arange(len(labels)).reshape([len(part.names) for part in parts])
        names, owners = names + labels, owners + [effect] * len(labels)
        units.append(reduce(_kron, [part.units[:, None] for part in parts])[:, 0])
    mix = np.zeros((len(sums), layout.width, len(names)))
    table = np.zeros((len(sums), len(names), layout.width))
    mix[:, layout.constant, 0], table[:, 0, layout.constant] = intercept, 1.0
    for effect, parts in codings.items():
        linear = [slice(None) if len(effect) == 1 or name in layout.levels else named[name].linear() for name in effect]
        first = [slice(len(part.names)) for part in parts]
        columns, terms = _with_margins(layout.index, effect, linear), _with_margins(index, effect, first)
        mix[:, columns[:, None], index[effect].ravel()] = reduce(_kron, [part.mix[:, :, 1:] for part in parts])
        table[:, terms[:, None], layout.index[effect].ravel()] = reduce(_kron, [part.table[:, :, 1:] for part in parts])
    return Terms(names, owners, mix, table, np.concatenate(units, axis=1))


def _kron(left: Array, right: Array) -> Array:
    return np.einsum("gik,gjl->gijkl", left, right).reshape(len(left), left.shape[1] * right.shape[1], -1)


def _with_margins(index: dict[Effect, Array], effect: Effect, used: Sequence[slice | list[int]]) -> Array:
    """An effect's places, with those of the constant and of its inputs alone along the leading edges."""
    if len(effect) == 1:
        return np.append(index[()], index[effect])
    left, right = (index[name,][each] for name, each in zip(effect, used, strict=True))
    return np.block([[index[()], right], [left[:, None], index[effect]]]).ravel()


def _shifted_powers(shift: Array, degree: int) -> Array:
    """Column k holds the coefficients of (z + shift)^k on the powers of z."""
    result = np.zeros((len(shift), degree + 1, degree + 1))
    for k in range(degree + 1):
        for j in range(k + 1):
            result[:, j, k] = math.comb(k, j) * shift ** (k - j)
    return result


def _number(spec: Input, sums: Array, rows: Array, centre: Array, scale: Array, centred: bool, alone: bool) -> _Coding:
    degree, imputed = spec.degree if alone else 1, spec.missing == "mean"
    mean = ratio(sums[:, 0], rows - sums[:, -1] if imputed else rows, 0.0)
    zero = -centre / scale  # where x = 0 lies
    origin = mean if centred else zero
    mix, table = _shifted_powers(-origin, degree), _shifted_powers(zero, degree)
    powers = np.arange(degree + 1)
    if imputed:  # a missing row has z = 0, and its flag makes up the difference to the mean
        flag = (mean - origin)[:, None] ** powers - (-origin)[:, None] ** powers
        mix = np.concatenate([mix, flag[:, None, :]], axis=1)
        table = np.concatenate([table, np.zeros((len(sums), degree + 1, 1))], axis=2)
    names = [spec.name, *(f"{spec.name}^{power}" for power in powers[2:])]
    return _Coding(names, mix, table, scale[:, None] ** powers[1:])


def _category(spec: Input, layout: Layout, counts: Array, options: Feature, whole: bool) -> _Coding:
    levels = layout.levels[spec.name]
    groups, size = counts.shape
    own, pooled = counts >= options.min_count, (counts > 0) & (counts < options.min_count)
    if not whole:
        reference = own.argmax(axis=1)
        if options.reference and spec.spelt(options.reference) in levels:
            chosen = levels.index(spec.spelt(options.reference))
            reference = np.where(own[:, chosen], chosen, reference)
        pooled &= own.any(axis=1, keepdims=True)  # a pool of every level is its own reference
        own[np.arange(groups), reference] = False
    at = np.arange(size)
    mix = np.zeros((groups, size + 2, size + 2))  # constant, unseen, levels × constant, levels, pool
    mix[:, at + 2, at + 1], mix[:, 2:, -1] = own, pooled
    table = mix.mT.copy()
    table[:, -1] = ratio(table[:, -1], pooled.sum(axis=1, keepdims=True), 0.0)
    average = ratio(counts, counts.sum(axis=1, keepdims=True), 0.0)[:, None, :] @ mix[:, 2:]
    group, unseen = np.nonzero(np.column_stack([np.zeros(groups), counts]) == 0)
    mix[group, unseen + 1] = average[group, 0]
    mix[:, 0, 0] = table[:, 0, 0] = 1.0
    names = [f"{spec.name}={'(null)' if level is None else level}" for level in (*levels, "(other)")]
    return _Coding(names, mix, table, np.ones((groups, size + 1)))
