"""Columns of labels as small integer codes."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal

import numpy as np
import polars as pl

from lrpipe.inputs.cells import as_text
from lrpipe.numeric import Array

Level = str | None
Group = tuple[Level, ...]


def factorise(values: pl.Series) -> tuple[pl.Series, Array]:
    """The distinct values, spelt as text, and each row's place among them."""
    if values.dtype.is_numeric() and len(values) and not values.null_count():
        numbers = values.to_numpy()
        low, high = numbers.min(), numbers.max()
        if -(2**53) < low <= high < min(2**53, low + 4.0 * len(numbers)):  # small whole numbers need no hashing
            steps = numbers.astype(np.int64, copy=False)
            if steps is numbers or np.array_equal(steps, numbers):
                steps = steps - int(low)
                present = np.bincount(steps) > 0
                distinct = pl.Series(np.flatnonzero(present) + int(low))
                return as_text(distinct), steps if present.all() else (np.cumsum(present) - 1)[steps]
    distinct = values.unique().drop_nulls().sort()
    if values.dtype == pl.String:
        codes = values.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64)
    elif distinct.is_empty():
        codes = values.cast(pl.Int64)
    else:
        codes = values.replace_strict(distinct, pl.int_range(len(distinct), eager=True), default=None)
    if values.null_count():
        return as_text(distinct).extend_constant(None, 1), codes.fill_null(len(distinct)).to_numpy()
    return as_text(distinct), codes.to_numpy()


def factorise_together(columns: Sequence[pl.Series]) -> tuple[list[Group], Array]:
    """The distinct combinations of several columns, and each row's place among them."""
    labels, codes = factorise(columns[0])
    groups: list[Group] = list(zip(labels.to_list()))
    for values in columns[1:]:
        labels, more = factorise(values)
        pairs, codes = factorise(pl.Series(codes * len(labels) + more))
        names = labels.to_list()
        groups = [(*groups[pair // len(names)], names[pair % len(names)]) for pair in pairs.cast(pl.Int64)]
    return groups, codes


def without_case(level: str) -> str:
    """Also without the differences that no reader sees as meant: full-width letters and runs of spaces."""
    return " ".join(unicodedata.normalize("NFKC", level).casefold().split())


def look_alikes(levels: Iterable[Level]) -> list[str]:
    """The first levels that are one word but for letter case, width or spacing, if there are any."""
    spellings = defaultdict(list)
    for word in filter(None, dict.fromkeys(levels)):
        spellings[without_case(word)].append(word)
    return next((each for each in spellings.values() if len(each) > 1), [])


def in_order(levels: Iterable[Level]) -> tuple[Level, ...]:
    """Sorted, as numbers if they all are, with null last."""
    distinct = set(levels)
    words = sorted(level for level in distinct if level is not None)
    try:
        if all(map(math.isfinite, map(float, words))):
            words.sort(key=float)
    except ValueError:
        pass
    return (*words, None) if None in distinct else tuple(words)


def level_codes(labels: Sequence[Level], levels: Sequence[Level]) -> Array:
    """From 1, and 0 if unseen. A level is known by its value too, since files differ on True, 007 and 1.10."""
    codes = places(labels, levels, 1)
    if not codes.all():
        by_value: dict[object, int] = {}
        for code, value in enumerate(map(_value, levels), 1):
            by_value[value] = 0 if value in by_value else code
        for at in np.flatnonzero(codes == 0).tolist():
            codes[at] = by_value.get(_value(labels[at]), 0)
    return codes


def _value(level: Level) -> object:
    if level and re.fullmatch(r"-?\d+(\.\d+)?", level):
        return Decimal(level)
    return level.lower() if level and level.lower() in ("true", "false") else level


def places(labels: Iterable[object], known: Iterable[object], start: int = 0) -> Array:
    """Each label's place among the known ones, counted from `start`, or `start` − 1."""
    index = {each: at for at, each in enumerate(known, start)}
    return np.array([index.get(each, start - 1) for each in labels], np.int64)
