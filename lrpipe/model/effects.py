"""A prediction as a base and one effect for each feature and interaction, which holds exactly.

Write a for a feature's columns and ā for their training means. Its effect is (a − ā)·β, where β is its slope with
every other feature at its own means. An interaction's is what is left, (a − ā)'Γ(b − b̄), and the base is the fit at
the means.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from lrpipe.design.basis import Effect
from lrpipe.design.features.dense import Dense
from lrpipe.model.regression import Regression, Scores
from lrpipe.numeric import Array, apply, ratio
from lrpipe.stream.columns import free_name


@dataclass(frozen=True)
class Shape:
    """A feature's effect, on the fitted scale, at some of its values or at each of its levels."""

    name: str
    values: Array  # NaN for a level
    levels: list[str | None]  # None for a number
    columns: Array | None  # of a number: points × its columns in the basis
    effects: Array


@dataclass(frozen=True)
class Effects:
    model: Regression

    @cached_property
    def means(self) -> Array:
        """The training mean of each feature's own columns, and 0 for any other column (groups × columns)."""
        model, layout = self.model, self.model.layout
        means = np.zeros(model.coefficients.shape)
        for each in layout.basis.coded:
            counts = model.counts[:, layout.index[each.name,]]
            means[:, layout.index[each.name,]] = ratio(counts, counts.sum(axis=1, keepdims=True), 0.0)
        if model.means is not None:
            means[:, layout.of_numbers] = model.means
            return means
        for at, number in enumerate(layout.basis.dense):  # format 1 kept only x's own mean, and one centre
            mean = np.array([model.ranges[number.name].mean if number.name in model.ranges else 0.0])
            centre, scale = model.centring.centres[0, at], model.centring.scales[0, at]
            means[:, layout.index[number.name,]] = number.columns_at(mean, centre, scale)[:, 0]
        return means

    @cached_property
    def maps(self) -> dict[Effect, tuple[Array, Array]]:
        """For each effect, the places of the columns that it is a mix of, and its coefficients (groups × places)."""
        layout, means = self.model.layout, self.means
        slopes, pairs = self.model.coefficients.copy(), dict[Effect, tuple[Array, Array]]()
        for pair in layout.basis.interactions:
            left, right = map(layout.interacting, pair)
            products = self.model.coefficients[:, layout.index[pair]]
            of_left, of_right = apply(products, means[:, right]), apply(products.mT, means[:, left])
            slopes[:, left] += of_left
            slopes[:, right] += of_right
            at_means = (of_left * means[:, left]).sum(axis=1)
            places = np.r_[layout.constant, left, right, layout.index[pair].ravel()]
            pairs[pair] = places, np.column_stack([at_means, -of_left, -of_right, products.reshape(len(means), -1)])
        found: dict[Effect, tuple[Array, Array]] = {}
        for name in layout.basis.named:
            own = layout.index[name,]
            at_means = (slopes[:, own] * means[:, own]).sum(axis=1)
            found[name,] = np.append(layout.constant, own), np.column_stack([-at_means, slopes[:, own]])
        return found | pairs

    @cached_property
    def _matrix(self) -> Array:
        """The base's and then each effect's coefficients, as groups × columns × (1 + effects)."""
        coefficients, constant = self.model.coefficients, self.model.layout.constant
        matrix = np.zeros((*coefficients.shape, 1 + len(self.maps)))
        for at, (places, values) in enumerate(self.maps.values(), 1):
            matrix[:, places, at] = values
        matrix[:, constant, 0] = coefficients[:, constant] - matrix[:, constant].sum(axis=1)
        return matrix

    @cached_property
    def names(self) -> list[str]:
        """Of each feature and interaction, and last of each absorbed category."""
        return [*map(":".join, self.maps), *self.model.absorbed]

    @cached_property
    def column_names(self) -> list[str]:
        names = dict.fromkeys(["base"])
        for name in self.names:
            names[free_name(f"effect_{name}", names, "effect_")] = None
        return list(names)

    def on_fitted_scale(self, scores: Scores) -> Array:
        """Return the base and then each effect, as (1 + effects) × rows."""
        with np.errstate(over="ignore", invalid="ignore"):
            parts = scores.encoded.inputs.transformed(self._matrix)
        for name, each in self.model.absorbed.items():
            parts[0] += each.mean
            parts = np.vstack([parts, each.effects[scores.codes[name]] - each.mean])
        return parts

    def of_rows(self, scores: Scores) -> Array:
        """Return the same so that they add up to the prediction, or under a log multiply to it."""
        parts = self.model.layout.basis.scale.from_fitted(self.on_fitted_scale(scores))
        parts[0] *= scores.encoded.rows.pick(self.model.smearing)
        return parts

    def importance(self, sds: Array) -> pl.DataFrame:
        """Return the table of importance, given each effect's SD on the fitted scale."""
        names, sizes = self.names, self.model.layout.basis.scale.as_effect(sds)
        table = pl.DataFrame({"feature": names, "importance": sizes}, {"feature": pl.String, "importance": pl.Float64})
        return table.sort("importance", descending=True, maintain_order=True)

    def shapes(self, group: int = 0) -> Iterator[Shape]:
        model, layout = self.model, self.model.layout
        numbers = {each.name: at for at, each in enumerate(layout.basis.dense)}
        for name, feature in layout.basis.named.items():
            coefficients = self.maps[name,][1][group]
            if not isinstance(feature, Dense):
                named = {None: "(null)"} | dict.fromkeys((feature.rare or ())[:1], "(other)")
                levels: list[str | None] = [named.get(each, each) for each in layout.levels[name]]
                yield Shape(name, np.full(len(levels), np.nan), levels, None, coefficients[0] + coefficients[2:])
            elif known := model.ranges.get(name):
                values = np.union1d(feature.points(known.low, known.high), [] if feature.is_penalised else known.mean)
                levels = [None] * len(values)
                if feature.missing == "indicator":
                    values, levels = np.append(values, np.nan), [*levels, "(null)"]
                centre, scale = (each[group, numbers[name]] for each in vars(model.centring).values())
                columns = feature.columns_at(values, centre, scale).T
                yield Shape(name, values, levels, columns, coefficients[0] + columns @ coefficients[1:])

    def contrasts(self, shape: Shape) -> tuple[Array, Array]:
        """Return the places of the coefficients that a shape depends on, and how it does (points × places)."""
        layout, means, own = self.model.layout, self.means[0], self.model.layout.index[shape.name,]
        gaps = (np.eye(len(own))[1:] if shape.columns is None else shape.columns) - means[own]
        places, parts = [own], [gaps]
        for pair in layout.basis.interactions:
            if shape.name in pair:
                side = pair.index(shape.name)
                products = (
                    gaps[:, layout.interacting(shape.name) - own[0], None] * means[layout.interacting(pair[1 - side])]
                )
                places.append((layout.index[pair].T if side else layout.index[pair]).ravel())
                parts.append(products.reshape(len(gaps), -1))
        return np.concatenate(places), np.hstack(parts)

    def table(self, shapes: list[Shape], margins: Mapping[str, Array]) -> pl.DataFrame:
        """Return the shapes as one table, with a band where half-widths are given, and then the absorbed effects."""

        def joined(parts: Iterator[Array]) -> Array:
            return np.concatenate([np.zeros(0), *parts])

        effects, as_effect = joined(each.effects for each in shapes), self.model.layout.basis.scale.as_effect
        half = joined(margins.get(each.name, np.full(len(each.effects), np.nan)) for each in shapes)
        numbers = {"effect": effects, "conf_low": effects - half, "conf_high": effects + half}
        table = pl.DataFrame(
            [
                pl.Series("feature", [each.name for each in shapes for _ in each.levels], pl.String),
                pl.Series("level", [level for each in shapes for level in each.levels], pl.String),
                pl.Series("value", joined(each.values for each in shapes), nan_to_null=True),
                *(pl.Series(name, as_effect(each), nan_to_null=True) for name, each in numbers.items()),
            ]
        )
        for name, own in self.model.absorbed.items():
            levels = pl.DataFrame(
                {"feature": name, "level": own.labels, "effect": as_effect(own.effects[1:] - own.mean)}
            )
            table = pl.concat([table, levels], how="diagonal")
        return table
