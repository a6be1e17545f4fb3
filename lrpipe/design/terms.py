"""A model's terms as linear maps of the basis.

Rows are summarised in a basis B that needs nothing to be learned. The design matrix that a user expects, with its
means filled in, its references left out and its rare levels pooled, is X = B·M for a small matrix M, `in_basis`.
So X'X = M'(B'B)M, and coefficients β of the terms are coefficients M·β of the basis. M depends only on the columns'
sums, so each fold and each group learns its own from the summary, with no read.

Each feature gives the map for its own columns, bordered by the constant:

    [1, its terms] = [1, its columns]·A

An interaction's terms are products of two features' terms, and the product of two such rows is

    [1, s] ⊗ [1, t] = ([1, a] ⊗ [1, b])·(A ⊗ A′),  where  [1, a] ⊗ [1, b] = [1, b, a, a⊗b].

All four parts of that are columns of the basis: the constant, each feature alone, and the interaction's own. So an
interaction's map is the Kronecker product of its members', placed at those columns.

The way back is `reporting`, which turns coefficients of the basis into the ones that users read: those of raw,
uncentred x, x² and x·y. It is built from each feature's own in the same way.
"""

import itertools
from dataclasses import dataclass
from functools import reduce

import numpy as np

from lrpipe.config.settings import Features
from lrpipe.design.basis import Effect, Layout
from lrpipe.design.centring import Centring
from lrpipe.design.features.coding import Coding, Learning
from lrpipe.numeric import Array

INTERCEPT = "(Intercept)"


@dataclass(frozen=True)
class Terms:
    names: list[str]
    effects: list[Effect]  # the one that each term belongs to
    in_basis: Array  # groups × columns × terms. A term that a group lacks, such as its reference, is all zero
    reporting: Array  # groups × terms × columns
    units: Array  # groups × terms: what divides the reported coefficients, to undo the numbers' scales

    @property
    def present(self) -> Array:
        """A mask of groups × terms."""
        return np.asarray(self.in_basis.any(axis=1))


def learn_terms(
    layout: Layout, centring: Centring, sums: Array, features: Features, intercept: bool, centred: bool = True
) -> Terms:
    """Return the terms for training rows with these sums, as groups × columns.

    With an intercept, and unless `centred` is off, a number is measured from its mean before any power or product.
    """
    codings = _codings(layout, centring, sums, features, intercept, centred and intercept)
    names, effects = [INTERCEPT], list[Effect]([()])
    places: dict[Effect, Array] = {(): np.array(0)}  # of each effect's terms, with an axis for each of its members
    for effect, members in codings.items():
        labels = [":".join(each) for each in itertools.product(*(member.names for member in members))]
        places[effect] = len(names) + np.arange(len(labels)).reshape([len(member.names) for member in members])
        names += labels
        effects += [effect] * len(labels)

    groups = len(sums)
    in_basis, reporting = np.zeros((groups, layout.width, len(names))), np.zeros((groups, len(names), layout.width))
    in_basis[:, layout.constant, 0] = intercept
    reporting[:, 0, layout.constant] = 1.0
    units = np.ones((groups, len(names)))
    for effect, members in codings.items():
        own_columns, own_terms = layout.index[effect].ravel(), places[effect].ravel()
        # Each member's map loses its column for the constant, since only the effect's own terms are being defined.
        columns = _with_margins(layout.index, effect, [layout.interacting(name) for name in effect])
        in_basis[:, columns[:, None], own_terms] = reduce(_kronecker, [each.in_basis[:, :, 1:] for each in members])
        margins = [places[name,][: len(member.names)] for name, member in zip(effect, members, strict=True)]
        terms = _with_margins(places, effect, margins)
        reporting[:, terms[:, None], own_columns] = reduce(_kronecker, [each.reporting[:, :, 1:] for each in members])
        units[:, own_terms] = reduce(_kronecker, [each.units[:, None] for each in members])[:, 0]
    return Terms(names, effects, in_basis, reporting, units)


def _codings(
    layout: Layout, centring: Centring, sums: Array, features: Features, intercept: bool, centred: bool
) -> dict[Effect, list[Coding]]:
    """Return the coding of each member of each effect but the constant."""
    dense = {each.name: at for at, each in enumerate(layout.basis.dense)}
    with_every_level = None if intercept else next(iter(layout.levels), None)  # the first category, as in R

    def coding(name: str, is_alone: bool) -> Coding:
        number = dense.get(name, -1)
        learning = Learning(
            options=features[name],
            sums=sums[:, layout.index[name,]],
            rows=sums[:, layout.constant],
            levels=layout.levels.get(name, ()),
            centre=centring.centres[:, number],
            scale=centring.scales[:, number],
            is_alone=is_alone,
            is_centred=centred,
            has_reference=not (is_alone and name == with_every_level),
        )
        return layout.basis.named[name].coding(learning)

    return {effect: [coding(name, len(effect) == 1) for name in effect] for effect in layout.basis.effects[1:]}


def _kronecker(left: Array, right: Array) -> Array:
    """Return each group's Kronecker product: groups × (i·j) × (k·l), from groups × i × k and groups × j × l."""
    return np.einsum("gik,gjl->gijkl", left, right).reshape(len(left), left.shape[1] * right.shape[1], -1)


def _with_margins(places: dict[Effect, Array], effect: Effect, margins: list[Array]) -> Array:
    """Return the places of [1, a] for a feature, or of [1, a] ⊗ [1, b] for an interaction whose `margins` are a, b."""
    if len(effect) == 1:
        return np.append(places[()], places[effect])
    left, right = margins
    return np.block([[places[()], right], [left[:, None], places[effect]]]).ravel()
