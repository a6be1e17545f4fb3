"""Where each group's numbers are measured from, and how sums are carried from one such origin to another.

Products of raw values lose the digits that the values share, so a column of the basis holds
z = (x − centre) / scale. Every batch takes its centres from its own rows, group by group. Two summaries
are moved to common centres before they are added, which the binomial theorem does exactly: if
z' = stretch·z + shift, then each power or product of z' is a sum of the columns that are already there.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lrpipe.design.basis import Basis, Layout
from lrpipe.design.features import DenseFeature
from lrpipe.numeric import Array, ratio
from lrpipe.numeric.metrics import group_sums

_MEDIAN_OF = 31  # evenly spaced rows


@dataclass(frozen=True)
class Centring:
    """Both arrays are groups × numbers, where the numbers are the dense features and then the target."""

    centres: Array
    scales: Array  # powers of two, so that dividing by them is exact; 1 for a number that has no powers

    @property
    def target(self) -> Array:
        """Each group's centre of the target, on the fitted scale."""
        return self.centres[:, -1]


def own_centring(basis: Basis, numbers: Sequence[Array], places: Array, keys: Array | None, groups: int) -> Centring:
    """Return centres that lie among the values of the rows at `places`, each of which is in the group `keys` gives.

    A plain number is centred on one of its own values, so that a constant column becomes exactly zero.
    """
    if keys is None:
        picks = places[None, np.linspace(0, len(places) - 1, _MEDIAN_OF).astype(int)]
    else:
        picks = np.empty((groups, 1), np.int64)
        picks[keys, 0] = places
    centres = np.sort([values.take(picks) for values in numbers], axis=2)[:, :, picks.shape[1] // 2].T.copy()
    scales = np.ones_like(centres)
    for at, (each, has_gaps) in enumerate(zip(basis.dense, np.isnan(centres).any(axis=0).tolist(), strict=False)):
        if each.degree > 1 or has_gaps:
            centres[:, at], scales[:, at] = _from_every_row(each, numbers[at][places], keys, groups)
    return Centring(centres, scales)


def _from_every_row(number: DenseFeature, values: Array, keys: Array | None, groups: int) -> tuple[Array, Array]:
    """Return each group's centre and scale, for a number that has powers or whose picked rows were missing."""
    number.fill(values)
    present = ~np.isnan(values)
    values, keys = values[present], None if keys is None else keys[present]
    owners = 0 if keys is None else keys
    centres = np.zeros(groups)
    if keys is not None:
        centres[keys] = values
    elif len(values):
        centres[0] = values[0]
    counts = group_sums(np.ones(len(values)), keys, groups)
    with np.errstate(over="ignore", invalid="ignore"):  # what overflows is refused where it is summed
        centres += ratio(group_sums(values - centres[owners], keys, groups), counts, 0.0)
        deviations = ratio(group_sums(np.abs(values - centres[owners]), keys, groups), counts, 0.0)
    return centres, _scales(deviations, centres) if number.degree > 1 else np.ones(groups)


def _scales(deviations: Array, centres: Array) -> Array:
    sizes = np.where(deviations > 0, deviations, np.where(centres != 0, np.abs(centres), 1.0))
    return _power_of_two(sizes)


def _power_of_two(sizes: Array) -> Array:
    """Return the largest power of two that is no more than each size."""
    return np.ldexp(0.5, np.frexp(sizes)[1])


@dataclass(frozen=True)
class Moments:
    """The weight, mean and SD of each number in each group, as groups × numbers and in the numbers' own units."""

    weight: Array  # of the rows that have a value
    centre: Array
    offset: Array  # of the mean from the centre, kept apart so that it keeps its digits
    sd: Array

    @property
    def mean(self) -> Array:
        return self.centre + self.offset

    def __add__(self, other: "Moments") -> "Moments":
        weight = self.weight + other.weight
        own, share = ratio(self.weight, weight, 0.0), ratio(other.weight, weight, 0.0)
        centre = np.where(self.weight > 0, self.centre, other.centre)
        gap = np.where(other.weight > 0, other.centre - centre + other.offset - self.offset, 0.0)
        within = np.hypot(np.sqrt(own) * self.sd, np.sqrt(share) * other.sd)
        return Moments(weight, centre, self.offset + share * gap, np.hypot(within, np.sqrt(own * share) * gap))

    def suit(self, centring: Centring) -> bool:
        """Return whether each centre is so near its mean, and each scale its SD, that new ones would gain nothing."""
        is_near = np.abs(self.centre - centring.centres + self.offset) <= 2 * self.sd
        is_sized = (centring.scales == 1) | (np.abs(np.frexp(self.sd / centring.scales)[1]) <= 4)
        return bool((is_near & is_sized).all())

    def centring(self, basis: Basis) -> Centring:
        """Return the means, rounded to few digits so that subtracting them is mostly exact."""
        grain = _power_of_two(self.sd) / 16
        rounded = np.round(self.mean / grain) * grain
        centres = np.where((self.sd == 0) | ~np.isfinite(rounded), self.centre, rounded)
        scales = np.ones_like(centres)
        has_powers = [at for at, each in enumerate(basis.dense) if each.degree > 1]
        scales[:, has_powers] = _scales(self.sd[:, has_powers], centres[:, has_powers])
        return Centring(centres, scales)


def move(table: Array, layout: Layout, stretch: Array, shift: Array) -> None:
    """Turn sums of z into sums of stretch·z + shift, in place.

    The table is columns × any × folds × groups, with the target as the last column. `stretch` and `shift` are
    groups × numbers.
    """
    for at, each in enumerate(layout.basis.dense):
        if each.degree > 1:
            powers = np.arange(1, each.degree + 1)
            table[layout.index[each.name,][: each.degree]] *= stretch[:, at] ** powers[:, None, None, None]
            for products, _ in (*_products(layout, 0, each.name), *_products(layout, 1, each.name)):
                table[products[0]] *= stretch[:, at]
    for columns, sources, numbers, sign in _additions(layout):
        if len(columns):
            table[_as_slice(columns)] += (sign * shift.T[numbers, None, None]) * table[_as_slice(sources)]


def _as_slice(places: Array) -> Array | slice:
    """Return places that follow on, or are all one, as a slice, which NumPy takes without a copy."""
    first, steps = int(places[0]), np.diff(places)
    if (steps == 0).all():
        return slice(first, first + 1)
    return slice(first, first + len(places)) if (steps == 1).all() else places


def _additions(layout: Layout) -> Iterator[tuple[Array, Array, Array, int]]:
    """Yield the steps `columns += sign · shift[numbers] · sources`, in the order in which they must be taken.

    (a + s)(b + t) = (ab + s·b) + t·(a + s), so a product is shifted in its first member while its second is as it
    was, and in its second once its first has been shifted. A row whose value is missing, and is to get the mean, has
    z = 0 under any centre, so its flag takes the shift off again.
    """
    yield from _shift_products(layout, 0)
    dense = layout.basis.dense
    firsts = layout.numbers
    degrees = np.array([*(each.degree for each in dense), 1])
    # Pascal's triangle, a row at a time: round r adds shift·z^(k−1) to each z^k with k ≥ r.
    for lowest in range(1, degrees.max() + 1):
        numbers, powers = np.nonzero(np.arange(lowest, degrees.max() + 1) <= degrees[:, None])
        columns = firsts[numbers] + powers + lowest - 1
        yield columns, np.where(columns == firsts[numbers], layout.constant, columns - 1), numbers, 1
        if lowest == 1:
            flagged = np.flatnonzero([each.has_flag for each in dense])
            yield firsts[flagged], firsts[flagged] + degrees[flagged], flagged, -1
    yield from _shift_products(layout, 1)


def _shift_products(layout: Layout, side: int) -> Iterator[tuple[Array, Array, Array, int]]:
    members = {pair[side] for pair in layout.basis.interactions}
    for at, each in enumerate(layout.basis.dense):
        if each.name in members and 0 in each.interacting(0):  # products of own columns never move
            for products, partners in _products(layout, side, each.name):
                yield products[0], partners, np.array([at]), 1
                if each.has_flag:
                    yield products[0], products[1], np.array([at]), -1


def _products(layout: Layout, side: int, name: str) -> Iterator[tuple[Array, Array]]:
    """Yield the columns of each interaction that has a number on one side, and those of its other member alone.

    The first is 1 or 2 × m: the number's products with the other member's m columns, then its flag's.
    """
    for pair in layout.basis.interactions:
        if pair[side] == name:
            products = layout.index[pair].T if side else layout.index[pair]
            yield products, layout.interacting(pair[1 - side])
