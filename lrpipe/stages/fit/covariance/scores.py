"""The pass behind clustered and HAC errors, which sums the rows' scores for each cluster or time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from lrpipe import limits, memory
from lrpipe.design.encoding import Encoded
from lrpipe.errors import DataError
from lrpipe.numeric import Array, even_parts, ratio
from lrpipe.numeric.keyed_sums import KeyedSums, compact
from lrpipe.numeric.rows import Rows
from lrpipe.numeric.splitmix import as_shares, splitmix64
from lrpipe.stages.fit.absorbing import Within
from lrpipe.stages.fit.inference import LinearFit
from lrpipe.stages.scan import Scan
from lrpipe.stream.batch import Batch
from lrpipe.stream.sorted_sums import SortedSums

Keys = Callable[[pl.DataFrame], Sequence[Array]]  # each row's key, in each of some ways of grouping the rows


@dataclass(frozen=True)
class Scores:
    sums: Sequence[SortedSums]  # in the basis, for each way of grouping
    correction: float  # (rows − 1) / (rows − rank)


def scores_by(keys: Keys, fit: LinearFit, are_clusters: bool) -> Scores:
    """Return the sums of weight × residual × row.

    As in fixest, singletons count for nothing, and nor do fixed effects whose every level lies within one cluster.
    """
    problem, training = fit.problem, fit.problem.training
    counts: dict[str, Array] = {}
    if isinstance(training, Within):
        counts = {training.categories[at].feature.name: rows for at, rows in training.links.rows.items()}
    offset = training.residuals_from(fit.solution.coefficients).offset
    task = partial(_of_rows, keys, offset, fit.psi, {name: rows > 0 for name, rows in counts.items()})
    sums: list[SortedSums] = []
    spreads: dict[tuple[str, int], Array] = {}
    for parts, more in training.each(task, problem.folds, "Measuring standard errors"):
        sums = sums or [SortedSums(training.scratch) for _ in parts]
        for total, part in zip(sums, parts, strict=True):
            for each in [part] if isinstance(part, KeyedSums) else part.summed():
                total.add(each)
        spreads = {key: spreads.get(key, 0.0) + each for key, each in more.items()}

    rows, df = problem.row_counts[0], fit.df_resid[0]
    if isinstance(training, Within):
        nested = {name for (name, _), each in spreads.items() if are_clusters and _is_nested(each, counts[name])}
        links, names = training.links, [each.feature.name for each in training.categories]
        rows -= links.singletons
        df += links.rank(list(links.rows)) - links.rank([at for at in links.rows if names[at] not in nested])
    return Scores(sums, float(ratio(rows - 1, df)))


def check_room_for_scores(keys: Keys, scanned: Scan, width: int) -> None:
    """Refuse too many clusters or times for so many terms. They are counted only if the rows are enough for that."""
    if scanned.row_counts.train * width <= limits.CLUSTER_CELLS:
        return
    ways: list[SortedSums] = []
    for parts in scanned.train.map(partial(_distinct, keys), "Counting clusters"):
        ways = ways or [SortedSums(scanned.scratch) for _ in parts]
        for total, part in zip(ways, parts, strict=True):
            total.add(part)
    count = max(sum(len(part.keys) for part in each) for each in ways)
    if count * width > limits.CLUSTER_CELLS:
        raise DataError(
            f"{count:,} clusters or times × {width:,} terms is over the limit of {limits.CLUSTER_CELLS:,}.",
            "Set absorb: true on the large categories, cluster on a coarser column, or set evaluate.std_errors: hc1.",
        )


def _distinct(keys: Keys, batch: Batch) -> list[KeyedSums]:
    return [KeyedSums(each, np.zeros((1, len(each)))) for each in map(np.unique, keys(batch.frame))]


@dataclass(frozen=True)
class _Unsummed:
    """Rows that take far less room than their sums would, because their categories are still codes."""

    keys: Array
    rows: Rows
    multipliers: Array

    def summed(self) -> Iterator[KeyedSums]:
        if len(compact(self.keys)[0]) * self.rows.width <= memory.KEYED_CELLS:
            yield KeyedSums.of(self.keys, self.rows, self.multipliers)
            return
        order = np.argsort(self.keys, kind="stable")
        for part in even_parts(len(order), max(memory.KEYED_CELLS // self.rows.width, 1)):
            some = order[part]
            yield KeyedSums.of(self.keys[some], self.rows.take(some), self.multipliers[some])


def _of_rows(
    keys_of: Keys,
    offset: Array,
    psi: Callable[[Array], Array],
    has_rows: Mapping[str, Array],
    encoded: Encoded,
    frame: pl.DataFrame,
) -> tuple[list[KeyedSums | _Unsummed], dict[tuple[str, int], Array]]:
    rows, ways, codes = encoded.inputs, keys_of(frame), {name: encoded.codes[name] for name in has_rows}
    multipliers = psi(encoded.residuals(offset)) * encoded.weights_or_ones
    if not all(each[1:].all() for each in has_rows.values()):
        kept = np.flatnonzero(np.all([each[codes[name]] for name, each in has_rows.items()], axis=0))
        rows, multipliers, ways = rows.take(kept), multipliers[kept], [each[kept] for each in ways]
        codes = {name: each[kept] for name, each in codes.items()}
    is_compact = rows.width > 4 * (len(rows.dense) + len(rows.coded))
    parts = [(_Unsummed if is_compact else KeyedSums.of)(keys, rows, multipliers) for keys in ways]
    spreads = {}
    for way, keys in enumerate(ways if codes else ()):
        marks = as_shares(splitmix64(keys.view(np.int64)))
        for name, own in codes.items():
            spreads[name, way] = np.append(np.bincount(own, marks, len(has_rows[name])), marks @ marks)
    return parts, spreads


def _is_nested(spread: Array, rows: Array) -> bool:
    """Return whether a random mark of each group has no variance within levels, given its sums and sum of squares."""
    return bool(spread[-1] - ratio(spread[:-1] ** 2, rows, 0.0).sum() <= 1e-11 * spread[-1])
