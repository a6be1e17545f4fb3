"""A frame's rows in a basis."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from lrpipe.design.basis import Basis, Effect, Layout
from lrpipe.inputs.cells import as_numbers
from lrpipe.inputs.levels import factorise_together, in_order, level_codes
from lrpipe.numeric import Array
from lrpipe.numeric.rows import Coded, Rows, tiles
from lrpipe.stream.columns import column

# Two threads that both make many short calls spend their time handing each other the interpreter's lock.
_COPYING = threading.Lock()


@dataclass(frozen=True)
class Encoded:
    layout: Layout
    rows: Rows  # the basis, then the target less its centre; keyed by group if there are groups
    codes: Mapping[str, Array]
    known_group: Array | None
    weights: Array | None
    extremes: Array  # as in `Summary`, if they were asked for

    @property
    def inputs(self) -> Rows:
        return self.rows.without_last()

    @property
    def weights_or_ones(self) -> Array:
        return np.ones(len(self.rows)) if self.weights is None else self.weights


def actual(frame: pl.DataFrame, basis: Basis) -> Array:
    return as_numbers(column(frame, basis.target.name)).to_numpy()


def weights_in(frame: pl.DataFrame, basis: Basis) -> Array:
    return as_numbers(column(frame, basis.weights)).to_numpy() if basis.weights else np.ones(frame.height)


def fitted_scale(frame: pl.DataFrame, basis: Basis) -> Array:
    return np.log(actual(frame, basis)) if basis.log else actual(frame, basis)


@dataclass(frozen=True)
class Columns:
    """What a basis needs of some rows, as arrays. The numbers are still the frame's own, so nothing large is copied."""

    layout: Layout
    numbers: Sequence[Array]  # each numeric input, then the target
    places: Array | None  # of the rows among `numbers`, unless they are all of them
    codes: Mapping[str, Array]
    keys: Array | None
    known_group: Array | None
    weights: Array | None

    def encode(self, part: slice = slice(None), with_extremes: bool = False) -> Encoded:
        def cut(values: Array | None) -> Array | None:
            return None if values is None else values[part]

        layout, codes = self.layout, {name: each[part] for name, each in self.codes.items()}
        with np.errstate(over="ignore", invalid="ignore"):  # what overflows is refused where it is summed
            numbers, extremes = self._shifted(part, with_extremes)
            dense = _dense(numbers, layout)
        coded = tuple(each for effect in layout.index for each in _coded(effect, layout, codes, dense)) if codes else ()
        rows = Rows(coded, dense, layout.width + 1, cut(self.keys), len(layout.groups))
        return Encoded(layout, rows, codes, cut(self.known_group), cut(self.weights), extremes)

    def _shifted(self, part: slice, with_extremes: bool) -> tuple[Array, Array]:
        """Ones, then the numbers less their centres. A few columns at a time, while they are in cache."""
        places = None if self.places is None else self.places[part]
        height = len(self.numbers[-1][part] if places is None else places)
        result, extremes = np.empty((1 + len(self.numbers), height)), np.full((len(self.numbers), 2), np.nan)
        result[0] = 1.0
        with _COPYING:
            for tile in tiles(len(self.numbers), height, fewest=1):
                some = result[1:][tile]
                for values, out in zip(self.numbers[tile], some, strict=True):
                    if places is None:
                        out[:] = values[part]
                    else:
                        values.take(places, out=out, mode="clip")  # the default mode works through a buffer
                if with_extremes:
                    extremes[tile, 0], extremes[tile, 1] = np.fmin.reduce(some, axis=1), -np.fmax.reduce(some, axis=1)
                some -= self.layout.centres[tile, None]
        return result, extremes[:-1]


def columns_of(
    frame: pl.DataFrame, known: Basis | Layout, scoring: bool = False, chosen: pl.Series | None = None
) -> Columns:
    """With only a basis, the levels and groups are the ones in the chosen rows. `scoring` needs no target."""

    def cells(name: str) -> pl.Series:
        return column(frame, name) if chosen is None else column(frame, name).filter(chosen)

    basis = known.basis if isinstance(known, Layout) else known
    labelled = {each.name: each.labels(cells(each.name)) for each in basis.inputs if each.categorical}
    groups, keys = factorise_together(list(map(cells, basis.by))) if basis.by else ([()], None)
    if isinstance(known, Layout):
        layout = known
    elif labelled or basis.by:
        layout = Layout(basis, {name: in_order(labels) for name, (labels, _) in labelled.items()}, tuple(groups))
    else:
        layout = basis.only_layout
    codes = {name: level_codes(labels, layout.levels[name])[at] for name, (labels, at) in labelled.items()}
    known_group = None
    if keys is not None and layout is known:
        keys = np.array([layout.group_numbers.get(each, -1) for each in groups], np.int64)[keys]
        known_group, keys = keys >= 0, np.maximum(keys, 0)
    numbers = [as_numbers(frame.get_column(each)).to_numpy() for each in basis.numeric_labels]
    numbers.append(np.zeros(frame.height) if scoring else fitted_scale(frame, basis))
    places = None if chosen is None else np.flatnonzero(chosen.to_numpy())
    weights = as_numbers(cells(basis.weights)).to_numpy() if basis.weights and not scoring else None
    return Columns(layout, numbers, places, codes, keys, known_group, weights)


def encode(frame: pl.DataFrame, layout: Layout, scoring: bool = False) -> Encoded:
    return columns_of(frame, layout, scoring).encode()


def _dense(numbers: Array, layout: Layout) -> Array:
    """With powers, flags and the products of numbers."""
    dense, first, own = numbers, layout.constant, layout.first_powers
    if len(numbers) < layout.width + 1 - first:
        dense = np.empty((layout.width + 1 - first, numbers.shape[1]))
        dense[own] = numbers
    for at, each in enumerate(layout.basis.numeric, 1):
        if each.degree > 1 or each.missing != "error":
            each.expand(dense[own[at] : own[at] + layout.index[each.name,].size])
    for pair in layout.basis.interactions:
        if not any(name in layout.levels for name in pair):
            left, right = (_linear(name, layout, dense) for name in pair)
            for (i, j), at in np.ndenumerate(layout.index[pair]):
                np.multiply(left[i], right[j], out=dense[at - first])
    return dense


def _coded(effect: Effect, layout: Layout, codes: Mapping[str, Array], dense: Array) -> list[Coded]:
    categories = [name for name in effect if name in codes]
    if not categories:
        return []
    columns = layout.index[effect]
    start = int(columns.flat[0])
    if len(categories) == 2:
        return [Coded(start, columns.size, codes[effect[0]] * columns.shape[1] + codes[effect[1]])]
    size = len(layout.levels[categories[0]]) + 1
    slopes = [values for name in effect if name not in codes for values in _linear(name, layout, dense)]
    return [Coded(start + at * size, size, codes[categories[0]], each) for at, each in enumerate(slopes or [None])]


def _linear(name: str, layout: Layout, dense: Array) -> Sequence[Array]:
    return [dense[layout.index[name,][at] - layout.constant] for at in layout.basis.named[name].linear()]
