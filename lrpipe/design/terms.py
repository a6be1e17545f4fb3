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

An interaction with a smooth or a shrunk category is simpler. Its penalty tells it apart from its members, so it needs
no reference and no centring, and its terms are its own columns.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from lrpipe.config.settings import Config
from lrpipe.design.basis import Effect
from lrpipe.design.features.coding import Coding, Learning
from lrpipe.design.summary import Summary
from lrpipe.numeric import Array
from lrpipe.numeric.mixes import Mixes, compressed

INTERCEPT = "(Intercept)"


@dataclass(frozen=True)
class Terms:
    names: list[str]
    effects: list[Effect]  # the one that each term belongs to
    in_basis: Mixes  # groups × columns × terms. A term that a group lacks, such as its reference, is all zero
    reporting: Mixes  # groups × terms × columns
    units: Array  # groups × terms: what divides the reported coefficients, to undo the numbers' scales
    priors: Array  # each term's prior variance, beside the others of its effect; 0 for one with no penalty
    blocks: Array  # for each term, a number that it shares with those that have the same learned penalty
    order: Array  # of the terms, from the first to be kept if some depend on others to the first to be left out
    signs: Array  # 1 or −1 for a term whose coefficient must have that sign, and otherwise 0

    @cached_property
    def present(self) -> Array:
        """A mask of groups × terms."""
        return np.asarray(self.in_basis.any(axis=1))


def learn_terms(summary: Summary, sums: Array, config: Config, centred: bool = True) -> Terms:
    """Return the terms for those of a summary's rows that have these sums, as groups × columns.

    With an intercept, and unless `centred` is off, a number is measured from its mean before any power or product.
    """
    layout, intercept = summary.layout, config.fit.intercept
    codings = _codings(summary, sums, config, centred and intercept)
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
    units, priors = np.ones((groups, len(names))), np.zeros(len(names))
    for effect, members in codings.items():
        own_columns, own_terms = layout.index[effect].ravel(), places[effect].ravel()
        if len(members) == 1 and members[0].priors is not None:
            priors[own_terms] = members[0].priors
        if len(members) == 2 and layout.basis.is_penalised(effect):
            priors[own_terms] = np.outer(*(each.priors for each in members if each.priors is not None)).ravel()
            has_rows = sums[:, own_columns] > 0 if own_columns[0] < layout.indicators else True
            in_basis[:, own_columns, own_terms] = reporting[:, own_terms, own_columns] = (
                priors[own_terms] > 0
            ) & has_rows
            continue
        # Each member's map loses its column for the constant, since only the effect's own terms are being defined.
        columns = _with_margins(layout.index, effect, [layout.interacting(name) for name in effect])
        in_basis[:, columns, _span(own_terms)] = reduce(_kronecker, [each.in_basis[:, :, 1:] for each in members])
        margins = [places[name,][: len(member.names)] for name, member in zip(effect, members, strict=True)]
        terms = _with_margins(places, effect, margins)
        reporting[:, terms[:, None], own_columns] = reduce(_kronecker, [each.reporting[:, :, 1:] for each in members])
        units[:, own_terms] = reduce(_kronecker, [each.units[:, None] for each in members])[:, 0]
    blocks = {effect: at for at, effect in enumerate(places)}
    if config.fit.shrink:
        priors[1:][priors[1:] == 0] = 1.0
        blocks |= dict.fromkeys(filter(layout.basis.is_penalised, layout.basis.interactions), len(blocks))
    # A number that is constant within a category, or a coarser category, is what gives way, and never its levels.
    levels: dict[Effect, float] = {(): np.inf} | {(name,): len(each) for name, each in layout.levels.items()}
    order = np.argsort([-levels.get(each, 0) for each in effects], kind="stable")
    signs = np.zeros(len(names))
    for name, options in config.all_features().items():
        if options.sign:
            signs[places[name,][0]] = 1 if options.sign == "positive" else -1
    penalties = np.array([blocks[each] for each in effects])
    return Terms(names, effects, compressed(in_basis), compressed(reporting), units, priors, penalties, order, signs)


def _codings(summary: Summary, sums: Array, config: Config, centred: bool) -> dict[Effect, list[Coding]]:
    """Return the coding of each member of each effect but the constant."""
    layout, centring = summary.layout, summary.centring
    features, intercept = config.all_features(), config.fit.intercept
    spans = (-summary.extremes.sum(axis=1) / centring.scales.mean(axis=0)).tolist()
    dense = {each.name: at for at, each in enumerate(layout.basis.dense)}
    unshrunk = [each.name for each in layout.basis.coded if not each.is_penalised]
    with_every_level = None if intercept else next(iter(unshrunk), None)  # the first category, as in R

    def learning(name: str, is_alone: bool) -> Learning:
        number = dense.get(name, -1)
        return Learning(
            options=features[name],
            sums=sums[:, layout.index[name,]],
            rows=sums[:, layout.constant],
            levels=layout.levels.get(name, ()),
            centre=centring.centres[:, number],
            scale=centring.scales[:, number],
            span=spans[number],
            is_alone=is_alone,
            is_centred=centred,
            has_reference=not (is_alone and name == with_every_level),
            shrinks_everything=config.fit.shrink,
        )

    def coding(name: str, is_alone: bool) -> Coding:
        return layout.basis.named[name].coding(learning(name, is_alone))

    def in_penalised_pair(name: str) -> Coding:
        names, priors = zip(*layout.basis.named[name].priors_in_pair(learning(name, False)), strict=True)
        return Coding(list(names), np.empty(0), np.empty(0), np.empty(0), np.array(priors))

    codings = {(name,): [coding(name, is_alone=True)] for name in layout.basis.named}
    return codings | {
        pair: [in_penalised_pair(name) if layout.basis.is_penalised(pair) else coding(name, False) for name in pair]
        for pair in layout.basis.interactions
    }


def _span(places: Array) -> slice:
    """Return places that follow on as a slice, through which NumPy copies many times as fast."""
    return slice(places[0], places[-1] + 1)


def _kronecker(left: Array, right: Array) -> Array:
    """Return each group's Kronecker product: groups × (i·j) × (k·l), from groups × i × k and groups × j × l."""
    return np.einsum("gik,gjl->gijkl", left, right).reshape(len(left), left.shape[1] * right.shape[1], -1)


def _with_margins(places: dict[Effect, Array], effect: Effect, margins: list[Array]) -> Array:
    """Return the places of [1, a] for a feature, or of [1, a] ⊗ [1, b] for an interaction whose `margins` are a, b."""
    if len(effect) == 1:
        return np.append(places[()], places[effect])
    left, right = margins
    return np.block([[places[()], right], [left[:, None], places[effect]]]).ravel()
