"""The pass that gives what absorbing needs: each level's sums, and the weight of each pair of levels."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add

import numpy as np
import polars as pl

from lrpipe.design.encoding import Encoded
from lrpipe.design.many_levels import Levels
from lrpipe.numeric import Array
from lrpipe.numeric.keyed_sums import compact
from lrpipe.numeric.level_equations import Table
from lrpipe.stages.fit.training import Folds, Training
from lrpipe.stream.columns import column

Pair = tuple[int, int]


@dataclass(frozen=True)
class LevelSums:
    """Categories go by their numbers, and levels by their codes."""

    sums: list[Array]  # levels × the basis's columns and the target, weighted
    rows: list[Array]  # of each level
    partners: dict[Pair, Array]  # for each level of one category, the sum of its rows' codes in another
    pairs: dict[Pair, Table]


def level_sums(training: Training, categories: Sequence[Levels], folds: Folds) -> LevelSums:
    width, numbers = training.layout.width + 1, range(len(categories))
    totals = [np.zeros((width + len(categories), len(each.counts))) for each in categories]
    tables: dict[Pair, list[Table]] = {pair: [] for pair in itertools.combinations(numbers, 2)}
    for by_level, by_pair in training.each(partial(_of_rows, categories), folds, "Absorbing"):
        for total, (codes, sums) in zip(totals, by_level, strict=True):
            for whole, part in zip(total, sums, strict=True):
                np.add.at(whole, codes, part)
        for stack, table in zip(tables.values(), by_pair, strict=True):
            stack.append(table)
            while len(stack) > 1 and 2 * stack[-1].nnz > stack[-2].nnz:  # so that each entry is copied few times
                stack.append(stack.pop() + stack.pop())
    whole_numbers = [each[width:].astype(np.int64) for each in totals]
    return LevelSums(
        [each[:width].T for each in totals],
        [each[at] for at, each in enumerate(whole_numbers)],
        {(at, other): whole_numbers[at][other] for at, other in itertools.permutations(numbers, 2)},
        {pair: reduce(add, stack[::-1]) for pair, stack in tables.items()},
    )


def _of_rows(
    categories: Sequence[Levels], encoded: Encoded, frame: pl.DataFrame
) -> tuple[list[tuple[Array, list[Array]]], list[Table]]:
    """Return each category's codes that occur with their sums, and each pair's table.

    After the columns' sums comes one for each category: the rows for the category itself, or else the sum of codes.
    """
    codes, by_level = [each.codes(column(frame, each.feature.name)) for each in categories], []
    for own in codes:
        present, places = compact(own)
        counts = [np.bincount(places, None if other is own else other).astype(float) for other in codes]
        by_level.append((present, [*encoded.rows.sums_by(places, len(present), encoded.weights), *counts]))
    return by_level, [_table(encoded, *pair) for pair in itertools.combinations(zip(codes, categories, strict=True), 2)]


def _table(encoded: Encoded, left: tuple[Array, Levels], right: tuple[Array, Levels]) -> Table:
    from scipy.sparse import csr_array  # slow to import, and needed by few runs

    places = left[0].astype(np.int32), right[0].astype(np.int32)
    return csr_array((encoded.weights_or_ones, places), shape=(len(left[1].counts), len(right[1].counts)))
