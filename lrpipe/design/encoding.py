"""A frame's rows in a basis."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from lrpipe.design.basis import Basis, Effect, Layout
from lrpipe.design.centring import Centring, own_centring
from lrpipe.inputs.cells import as_numbers
from lrpipe.inputs.levels import factorise_together, in_order, places
from lrpipe.numeric import Array
from lrpipe.numeric.rows import Coded, Rows, tiles
from lrpipe.stream.columns import column

# Two threads that both make many short calls spend their time handing each other the interpreter's lock.
_COPYING = threading.Lock()


@dataclass(frozen=True)
class Encoded:
    layout: Layout
    centring: Centring
    rows: Rows  # the basis, then the target less its centre; keyed by group if there are groups
    codes: Mapping[str, Array]
    known_group: Array | None
    weights: Array | None
    extremes: Array  # as in `Summary`, if they were asked for

    @property
    def inputs(self) -> Rows:
        return self.rows.without_last()

    def number(self, at: int) -> Array:
        """Return one dense feature's x. A missing value is at the centre."""
        z = self.rows.dense[self.layout.numbers[at] - self.layout.constant]
        return z * self.rows.pick(self.centring.scales[:, at]) + self.rows.pick(self.centring.centres[:, at])

    def residuals(self, offset: Array) -> Array:
        """Return the target less the fit, given coefficients from which the target's centre has been taken."""
        return np.asarray(self.rows.dense[-1] - self.inputs.times(offset))

    @property
    def weights_or_ones(self) -> Array:
        return np.ones(len(self.rows)) if self.weights is None else self.weights


def actual(frame: pl.DataFrame, basis: Basis) -> Array:
    """Return the target in its own units."""
    return as_numbers(column(frame, basis.target)).to_numpy()


def weights_in(frame: pl.DataFrame, basis: Basis) -> Array:
    return as_numbers(column(frame, basis.weights)).to_numpy() if basis.weights else np.ones(frame.height)


def fitted_scale(frame: pl.DataFrame, basis: Basis) -> Array:
    return basis.scale.to_fitted(actual(frame, basis))


@dataclass(frozen=True)
class Columns:
    """What a basis needs of some rows, as arrays. The numbers are still the frame's own, so nothing large is copied."""

    layout: Layout
    centring: Centring
    numbers: Sequence[Array]  # each dense feature, then the target
    places: Array | None  # of the rows among `numbers`, unless they are all of them
    codes: Mapping[str, Array]
    keys: Array | None
    known_group: Array | None
    weights: Array | None

    def encode(self, part: slice = slice(None), with_extremes: bool = False) -> Encoded:
        """Return some of the rows in the basis."""

        def cut(values: Array | None) -> Array | None:
            return None if values is None else values[part]

        layout, codes = self.layout, {name: each[part] for name, each in self.codes.items()}
        with np.errstate(over="ignore", invalid="ignore"):  # what overflows is refused where it is summed
            numbers, extremes = self._shifted(part, with_extremes)
            dense = _dense(numbers, layout, partial(self.values, part))
        coded = tuple(each for effect in layout.index for each in _coded(effect, layout, codes, dense)) if codes else ()
        rows = Rows(coded, dense, layout.width + 1, cut(self.keys), len(layout.groups))
        return Encoded(layout, self.centring, rows, codes, cut(self.known_group), cut(self.weights), extremes)

    def values(self, part: slice, at: int) -> Array:
        """Return a copy of one dense feature's x, before it is centred."""
        values = np.array(self.numbers[at][part if self.places is None else self.places[part]], float)
        self.layout.basis.dense[at].fill(values)
        return values

    def _shifted(self, part: slice, with_extremes: bool) -> tuple[Array, Array]:
        """Return ones and then each number's z, as (1 + numbers) × rows, and the extremes as in `Summary`."""
        places = None if self.places is None else self.places[part]
        height = len(self.numbers[-1][part] if places is None else places)
        result, extremes = np.empty((1 + len(self.numbers), height)), np.full((len(self.numbers), 2), np.nan)
        result[0] = 1.0
        keys, features = None if self.keys is None else self.keys[part], self.layout.basis.dense

        def for_rows(per_group: Array) -> Array:
            return per_group.T if keys is None else per_group.T.take(keys, axis=1, mode="clip")

        with _COPYING:
            for tile in tiles(len(self.numbers), height, fewest=1):  # a few columns at a time, while they are in cache
                some = result[1:][tile]
                for values, out in zip(self.numbers[tile], some, strict=True):
                    if places is None:
                        out[:] = values[part]
                    else:
                        values.take(places, out=out, mode="clip")  # the default mode works through a buffer
                if with_extremes:
                    extremes[tile, 0], extremes[tile, 1] = np.fmin.reduce(some, axis=1), -np.fmax.reduce(some, axis=1)
                for each, values in zip(features[tile], some, strict=False):
                    if each.missing != "error":
                        each.fill(values)
                some -= for_rows(self.centring.centres[:, tile])
        for at, each in enumerate(features):
            if each.degree > 1:
                result[1 + at] /= for_rows(self.centring.scales[:, at : at + 1])[0]
        return result, extremes


def training_columns(frame: pl.DataFrame, basis: Basis, chosen: pl.Series) -> Columns:
    """Return the chosen rows' columns, with the levels, groups and centres that those rows have."""
    is_all = chosen.all()

    def cells(name: str) -> pl.Series:
        return column(frame, name) if is_all else column(frame, name).filter(chosen)

    labelled = {each.name: each.labels(cells(each.name)) for each in basis.coded}
    groups, keys = factorise_together(list(map(cells, basis.by))) if basis.by else ([()], None)
    levels = {name: in_order(labels) for name, (labels, _) in labelled.items()}
    layout = Layout(basis, levels, tuple(groups)) if levels or basis.by else basis.only_layout
    numbers, rows = [*_numbers(frame, basis), fitted_scale(frame, basis)], np.flatnonzero(chosen.to_numpy())
    centring = own_centring(basis, numbers, rows, keys, len(groups))
    weights = as_numbers(cells(basis.weights)).to_numpy() if basis.weights else None
    codes = {name: places(labels, levels[name], start=1)[at] for name, (labels, at) in labelled.items()}
    return Columns(layout, centring, numbers, None if is_all else rows, codes, keys, None, weights)


def encode(frame: pl.DataFrame, layout: Layout, centring: Centring, scoring: bool = False) -> Encoded:
    """Return a frame's rows in a layout that is already known. With `scoring`, they need no target or weights."""
    basis = layout.basis
    codes = {name: layout.codes(name, column(frame, name)) for name in layout.levels}
    keys = known_group = None
    if basis.by:
        keys = layout.group_index.find(frame)
        known_group, keys = keys >= 0, np.maximum(keys, 0)
    numbers = [*_numbers(frame, basis), np.zeros(frame.height) if scoring else fitted_scale(frame, basis)]
    weights = weights_in(frame, basis) if basis.weights and not scoring else None
    return Columns(layout, centring, numbers, None, codes, keys, known_group, weights).encode()


def _numbers(frame: pl.DataFrame, basis: Basis) -> list[Array]:
    cells = (as_numbers(frame.get_column(each)).to_numpy() for each in basis.dense_labels)
    return [each.transformed(values) for each, values in zip(basis.dense, cells, strict=True)]


def _dense(numbers: Array, layout: Layout, values: Callable[[int], Array]) -> Array:
    """Return all the dense columns and the target, as columns × rows, given the ones and each number's z and x."""
    first, dense = layout.constant, numbers
    starts = layout.numbers - first
    if len(numbers) < layout.width + 1 - first:
        dense = np.empty((layout.width + 1 - first, numbers.shape[1]))
        dense[0], dense[starts] = numbers[0], numbers[1:]
        for at, each in enumerate(layout.basis.dense):
            columns = dense[starts[at] : starts[at] + layout.index[each.name,].size]
            each.expand(columns)
            if each.own_width:
                columns[-each.own_width :] = each.own_columns(values(at))
    for pair in layout.basis.interactions:
        if not any(name in layout.levels for name in pair):
            left, right = (_interacting(name, layout, dense) for name in pair)
            for (i, j), at in np.ndenumerate(layout.index[pair]):
                np.multiply(left[i], right[j], out=dense[at - first])
    return dense


def _coded(effect: Effect, layout: Layout, codes: Mapping[str, Array], dense: Array) -> list[Coded]:
    """Return an effect's coded columns: one run of indicators, or a run for each number that has a slope by level."""
    categories, numbers = [name for name in effect if name in codes], [name for name in effect if name not in codes]
    if not categories:
        return []
    columns = layout.index[effect]
    start = int(columns.flat[0])
    if len(categories) == 2:
        return [Coded(start, columns.size, codes[effect[0]] * columns.shape[1] + codes[effect[1]])]
    own, size = codes[categories[0]], layout.index[categories[0],].size
    if not numbers:
        return [Coded(start, size, own)]
    slopes = _interacting(numbers[0], layout, dense)
    return [Coded(start + at * size, size, own, values) for at, values in enumerate(slopes)]


def _interacting(name: str, layout: Layout, dense: Array) -> Sequence[Array]:
    return [dense[at - layout.constant] for at in layout.interacting(name)]
