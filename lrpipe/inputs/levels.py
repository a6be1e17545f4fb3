"""Columns of labels as small integer codes."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import polars as pl

from lrpipe.inputs.cells import as_text
from lrpipe.numeric import Array

Level = str | None
Group = tuple[Level, ...]


def factorise(values: pl.Series) -> tuple[pl.Series, Array]:
    """Return the distinct values, spelt as text, and each row's place among them."""
    if values.dtype in (pl.Int64, pl.Float64) and len(values) and not values.null_count():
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
    """Return the distinct combinations of several columns, and each row's place among them."""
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


def look_alikes(levels: Iterable[Level], plain: Callable[[str], object] = without_case) -> list[str]:
    """Return the first levels that are one word but for letter case, width or spacing, if there are any."""
    spellings = defaultdict(list)
    for word in filter(None, dict.fromkeys(levels)):
        spellings[plain(word)].append(word)
    return next((each for each in spellings.values() if len(each) > 1), [])


def perhaps_alike(words: pl.Series) -> pl.Series:
    """Return the few of very many words among which `look_alikes` could find any."""
    rough = words.str.normalize("NFKC").str.to_lowercase().str.to_uppercase().str.replace_all(r"[\s\x1c-\x1f]", "")
    return words.filter(rough.hash().is_duplicated())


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


def groups_in_order(groups: Sequence[Group]) -> tuple[Group, ...]:
    """Return the groups sorted by each of their columns in turn, as `in_order` sorts one."""
    ranks = [places(each, in_order(each)) for each in zip(*groups, strict=True)]
    return tuple(groups[at] for at in np.lexsort(ranks[::-1]).tolist()) if ranks else tuple(groups)


def without_point_zero(label: str) -> str:
    return label.removesuffix(".0") if re.fullmatch(r"-?\d+\.0", label) else label


def places(labels: Iterable[object], known: Iterable[object], start: int = 0) -> Array:
    """Return each label's place among the known ones, counted from `start`, or `start` − 1."""
    index = {each: at for at, each in enumerate(known, start)}
    return np.array([index.get(each, start - 1) for each in labels], np.int64)
