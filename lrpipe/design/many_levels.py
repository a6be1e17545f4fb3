"""The levels of a category that may have millions, held in arrays rather than as Python's strings."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from lrpipe import limits, memory
from lrpipe.design.features.categorical import Labelled
from lrpipe.errors import DataError
from lrpipe.inputs.cells import as_text
from lrpipe.inputs.levels import Group, factorise, factorise_together
from lrpipe.inputs.text_index import TextIndex
from lrpipe.numeric import Array
from lrpipe.numeric.keyed_sums import compact
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import column
from lrpipe.wording import quoted


@dataclass(frozen=True)
class Levels:
    """A level's code is one more than its place among the labels, and 0 is the code of any other."""

    feature: Labelled
    labels: pl.Series  # as text and in order, with any null last
    counts: Array  # the training rows of each code

    def codes(self, cells: pl.Series) -> Array:
        if cells.dtype == pl.Int64 and not cells.has_nulls() and self._by_number:
            before, table = self._by_number
            return table.take(cells.to_numpy() - before, mode="clip")
        if cells.dtype == pl.String and not self.feature.fold_case:
            return self._of_text(cells)
        labels, places = factorise(cells)
        return self._of_text(_spelt(self.feature, labels))[places]

    def _of_text(self, text: pl.Series) -> Array:
        return np.asarray(self._index.find(text) + 1)

    @cached_property
    def _index(self) -> TextIndex:
        return TextIndex.of(self.labels)

    @cached_property
    def _by_number(self) -> tuple[int, Array] | None:
        """If the labels are whole numbers that lie close together: the one before them, and the codes from there."""
        text = self.labels.drop_nulls()
        whole = text.cast(pl.Int64, strict=False)
        if text.is_empty() or whole.has_nulls() or not (whole.cast(pl.String) == text).all():
            return None
        numbers = whole.to_numpy()
        before, after = int(numbers.min()) - 1, int(numbers.max()) + 1
        if after - before > 8 * len(numbers) + 2**16 or max(-before, after) > 2**62:
            return None
        table = np.zeros(after - before + 1, np.int64)
        table[numbers - before] = np.arange(1, len(numbers) + 1)
        return before, table

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's worker makes its own lookups."""
        return Levels, (self.feature, self.labels, self.counts)


@dataclass(frozen=True)
class LevelCounts:
    """The rows of each value, in parts that are merged whenever they have doubled."""

    name: str
    parts: tuple[pl.DataFrame, ...]  # of `value` and `rows`

    @staticmethod
    def of(name: str, cells: pl.Series) -> "LevelCounts":
        return LevelCounts(name, (_counted(cells),))

    @staticmethod
    def in_batch(name: str, batch: Batch) -> "LevelCounts":
        return LevelCounts.of(name, column(batch.frame, name))

    @staticmethod
    def of_groups(by: Sequence[str], frame: pl.DataFrame, chosen: Array | None = None) -> "LevelCounts":
        """Return the rows of each combination of some columns, among the chosen rows or all of them."""
        keys = pl.DataFrame([column(frame, name) for name in by])
        keys = keys if chosen is None else keys.filter(chosen)
        return LevelCounts.of(", ".join(by), keys.to_struct() if len(by) > 1 else keys.to_series())

    def groups(self) -> dict[Group, int]:
        """Return what `of_groups` counted."""
        merged = self._merged()
        groups, keys = factorise_together(merged.drop("rows").unnest(cs.struct()).get_columns())
        counts = Counter[Group]()
        for group, rows in zip(groups, np.bincount(keys, merged["rows"]).tolist(), strict=True):
            counts[group] += int(rows)
        return counts

    def __add__(self, other: "LevelCounts") -> "LevelCounts":
        both = LevelCounts(self.name, self.parts + other.parts)
        heights = [each.height for each in both.parts]
        is_due = sum(heights) > max(2 * heights[0], memory.KEYS_AT_ONCE // 2) or len(heights) > 64
        return LevelCounts(self.name, (both._merged(),)) if is_due else both

    def _merged(self) -> pl.DataFrame:
        merged = _counted(*pl.concat(self.parts))
        if merged.height > limits.ABSORBED_LEVELS:
            raise DataError(
                f"column {quoted(self.name)} has more than {limits.ABSORBED_LEVELS:,} levels, which is the limit.",
                "If it is an identifier, take it out of features. If not, derive a coarser column.",
            )
        return merged

    def levels(self, feature: Labelled) -> Levels:
        """Return the levels as a feature spells them, sorted as `in_order` sorts them."""
        if feature.fold_case not in self._levels:
            self._levels[feature.fold_case] = self._sorted(feature)
        return self._levels[feature.fold_case]

    @cached_property
    def _levels(self) -> dict[bool, Levels]:
        return {}

    def _sorted(self, feature: Labelled) -> Levels:
        merged = self._merged()
        table = merged.with_columns(value=_spelt(feature, as_text(merged["value"])))
        if feature.fold_case or merged["value"].dtype.is_float():  # two values may have one spelling
            table = table.group_by("value").sum()
        numbers = table["value"].cast(pl.Float64, strict=False)
        if numbers.is_finite().sum() == table["value"].count():
            table = table.with_columns(number=numbers).sort("number", "value", nulls_last=True)
        else:
            table = table.sort("value", nulls_last=True)
        return Levels(feature, table["value"].rechunk(), np.append(0, table["rows"].to_numpy()))


def _counted(values: pl.Series, rows: pl.Series | None = None) -> pl.DataFrame:
    """Return each distinct `value` with its `rows`, given how many each entry stands for, if not one."""
    if values.dtype == pl.Int64 and not values.has_nulls():  # NumPy is several times as fast at these
        distinct, places = compact(values.to_numpy())
        counts = np.bincount(places, None if rows is None else rows.to_numpy())
        return pl.DataFrame({"value": distinct, "rows": counts.astype(np.int64)})
    if rows is None:
        return values.alias("value").value_counts(name="rows").cast({"rows": pl.Int64})
    return pl.DataFrame([values, rows]).group_by("value").sum()


def _spelt(feature: Labelled, labels: pl.Series) -> pl.Series:
    return pl.Series(map(feature.spelt, labels), dtype=pl.String) if feature.fold_case else labels
