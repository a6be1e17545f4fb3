"""The middle of the sandwich, for standard errors that allow uneven variance or clusters."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from lrpipe import limits
from lrpipe.config.settings import Evaluate
from lrpipe.design.encoding import Encoded
from lrpipe.errors import DataError
from lrpipe.inputs.levels import factorise
from lrpipe.numeric import Array, ratio
from lrpipe.numeric.gram_root import GramRoot, Whitening
from lrpipe.numeric.inference import leverage_forms
from lrpipe.stages.fit.training import Training
from lrpipe.stream.columns import column
from lrpipe.wording import quoted


@dataclass(frozen=True)
class _Clusters:
    """Each cluster's sum of weight × residual × row. Parts are merged only as fast as they double."""

    name: str
    parts: tuple[tuple[pl.Series, Array], ...]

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
    pulls = residuals * encoded.weights_or_ones
    return [_Clusters(name, ((labels, replace(inputs, keys=codes, key_count=len(labels)).sums(pulls)),))]


def _squared_scores(
    around: Whitening, forms: tuple[Array, Array] | None, encoded: Encoded, _: pl.DataFrame
) -> list[Array]:
    rows = around(encoded.rows)
    weights = encoded.weights_or_ones
    pulls = weights * rows.dense[-1]
    if forms:  # a row of leverage 1, such as a level's only one, has no residual to inflate
        room = 1 - weights * encoded.inputs.quadratic(*forms)
        pulls = ratio(pulls, np.where(room > 1e-9, room, 0.0), 0.0)
    return [rows.gram(pulls**2)]


def meat(
    training: Training, settings: Evaluate, coefficients: Array, spread: Array, leverage: Array, df_resid: Array
) -> tuple[Array, Array]:
    """The covariance of the scores along the orthonormal columns `spread`, and the tests' degrees of freedom."""
    folds, around = training.everything, training.around(coefficients)
    rows, doing = training.count(folds), "Measuring standard errors"
    if settings.cluster:
        (clusters,) = training.total(partial(_cluster_scores, around.offset, settings.cluster), folds, doing)
        scores = clusters.merged().parts[0][1][None] @ spread
        count = scores.shape[1]
        correction, df_resid = ratio(count, count - 1) * ratio(rows - 1, df_resid), np.array([count - 1])
    else:
        forms = leverage_forms(leverage, training.layout.constant) if settings.std_errors == "hc3" else None
        (gram,) = training.total(partial(_squared_scores, around, forms), folds, doing)
        scores = GramRoot.of(gram, training.layout.constant, around).inputs @ spread
        correction = ratio(df_resid if forms else rows, df_resid)
    return scores.mT @ scores * correction[:, None, None], df_resid
