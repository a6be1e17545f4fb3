"""The cluster-robust sandwich, for errors that go together within a cluster, with the usual CR1 correction."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from lrpipe import limits
from lrpipe.design.encoding import Encoded
from lrpipe.errors import DataError
from lrpipe.inputs.levels import factorise
from lrpipe.numeric import Array, ratio
from lrpipe.stages.fit.inference import LinearFit, Sampling
from lrpipe.stream.columns import column
from lrpipe.wording import quoted


@dataclass(frozen=True)
class Clustered:
    column: str

    name = "cluster"
    needs_rows = True
    allows_groups = False
    assumes_even_variance = False

    def sampling(self, fit: LinearFit) -> Sampling:
        problem, training = fit.problem, fit.problem.training
        task = partial(_cluster_scores, training.residuals_from(fit.solution.coefficients).offset, self.column)
        (clusters,) = training.total(task, problem.folds, "Measuring standard errors")
        ((labels, scores),) = clusters.merged().parts
        count = len(labels)
        correction = ratio(count, count - 1) * ratio(problem.row_counts - 1, fit.df_resid)
        return fit.sandwich(scores[None], correction, df=np.array([count - 1]))


@dataclass(frozen=True)
class _Clusters:
    """Each cluster's sum of weight × residual × row, in parts that are merged whenever they have doubled."""

    name: str
    parts: tuple[tuple[pl.Series, Array], ...]  # the labels of some clusters, and their sums (clusters × columns)

    def __add__(self, other: "_Clusters") -> "_Clusters":
        both = _Clusters(self.name, self.parts + other.parts)
        sizes = [len(labels) for labels, _ in both.parts]
        return both.merged() if sum(sizes) > 2 * sizes[0] else both

    def merged(self) -> "_Clusters":
        labels, codes = factorise(pl.concat([labels for labels, _ in self.parts]))
        width = self.parts[0][1].shape[1]
        _check_size(self.name, len(labels), width)
        scores, start = np.zeros((len(labels), width)), 0
        for _, part in self.parts:
            scores[codes[start : start + len(part)]] += part
            start += len(part)
        return _Clusters(self.name, ((labels, scores),))


def _check_size(name: str, clusters: int, width: int) -> None:
    if clusters * width > limits.SUMMARY_CELLS:
        problem = (
            f"{clusters:,} clusters of {quoted(name)} × {width:,} terms is over the limit of {limits.SUMMARY_CELLS:,}."
        )
        raise DataError(problem, "Cluster on a coarser column, or set evaluate.std_errors: hc1.")


def _cluster_scores(offset: Array, name: str, encoded: Encoded, frame: pl.DataFrame) -> list[_Clusters]:
    inputs = encoded.inputs
    residuals = encoded.rows.dense[-1] - inputs.times(offset)
    labels, codes = factorise(column(frame, name))
    _check_size(name, len(labels), inputs.width)
    by_cluster = replace(inputs, keys=codes, key_count=len(labels))
    return [_Clusters(name, ((labels, by_cluster.sums(residuals * encoded.weights_or_ones)),))]
