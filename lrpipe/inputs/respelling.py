"""New rows' labels, spelt as a model has them where their file could not have kept that."""

import re
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

import numpy as np
import polars as pl

from lrpipe.config.settings import Dialect
from lrpipe.inputs.cells import is_missing
from lrpipe.inputs.dates import read_dates
from lrpipe.inputs.levels import without_point_zero
from lrpipe.inputs.text_index import TextIndex
from lrpipe.numeric import Array


@dataclass(frozen=True)
class Spellings:
    levels: pl.Series

    def respelt(self, text: pl.Series, was_text: bool) -> pl.Series:
        """Return labels with each one that is not a level spelt as the one level of the same value, if there is one.

        A stored number or truth has no spelling, so 7 finds the level 007, and null finds NA. Text keeps its own, but
        for the `.0` that pandas adds to whole numbers when their column has a gap.
        """
        if not was_text and text.null_count() and not self.levels.has_nulls() and len(self._for_missing) == 1:
            text = text.fill_null(self._for_missing[0])
        is_strange = self._index.find(text) < 0
        if not is_strange.any():
            return text
        strangers = text.filter(is_strange).unique().drop_nulls()
        if was_text:
            strangers = strangers.filter(strangers.str.contains(r"^-?\d+(\.0)?$"))
        if strangers.is_empty():
            return text
        # Of very many labels, only those that look alike need be valued.
        outlines, value = _outlines(strangers), without_point_zero if was_text else _value
        is_near = pl.Series(self._outlines).is_in(pl.Series(outlines).implode())
        by_value = defaultdict(list)
        for level in self.levels.filter(is_near).drop_nulls():
            by_value[value(level)].append(level)
        found = {each: by_value[value(each)] for each in strangers.filter(np.isin(outlines, self._outlines[is_near]))}
        return text.replace({each: levels[0] for each, levels in found.items() if len(levels) == 1})

    @cached_property
    def _index(self) -> TextIndex:
        return TextIndex.of(self.levels)

    @cached_property
    def _for_missing(self) -> pl.Series:
        return self.levels.filter(is_missing(self.levels, Dialect()))

    @cached_property
    def _outlines(self) -> Array:
        return _outlines(self.levels)


def _outlines(labels: pl.Series) -> Array:
    """Return a hash of what two spellings of one value have in common. For a date, that is only its being one."""
    plain = labels.str.to_lowercase().str.replace(r"^\d{4}-\d\d-\d\d.*", "date")
    return plain.str.replace_all(r"^[-0]+|[0.]+$", "").hash().to_numpy()


def _value(label: str) -> object:
    if re.fullmatch(r"-?\d+(\.\d+)?", label):
        return Decimal(label)
    if re.match(r"\d{4}-\d\d-\d\d", label):
        return read_dates(pl.Series([label]), Dialect())[0] or label
    return label.lower() if label.lower() in ("true", "false") else label
