"""The cluster-robust sandwich, for errors that go together within a cluster, with the usual CR1 correction.

With two columns, it is the sum of each one's, less that of their combinations (Cameron, Gelbach and Miller).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from lrpipe.numeric import Array, ratio
from lrpipe.numeric.splitmix import splitmix64
from lrpipe.stages.fit.covariance.scores import scores_by
from lrpipe.stages.fit.inference import LinearFit, Sampling
from lrpipe.stream.columns import column
from lrpipe.wording import quoted


@dataclass(frozen=True)
class Clustered:
    columns: tuple[str, ...]

    name = "cluster"
    needs_rows = True
    allows_groups = False
    assumes_even_variance = False
    most_absorbed = np.inf

    def sampling(self, fit: LinearFit) -> Sampling:
        scores, meat, counts = scores_by(self.keys, fit, are_clusters=True), np.zeros(fit.qr.inverse.shape[1:]), []
        for sums, sign in zip(scores.sums, (1, 1, -1), strict=False):
            products, count = np.zeros_like(meat), 0
            for part in sums:
                along_q = fit.orthonormal[0].T @ part.sums
                products, count = products + along_q @ along_q.T, count + len(part.keys)
            meat += sign * ratio(count, count - 1) * products
            counts.append(count)
        fewest, name = min(zip(counts, self.columns, strict=False))
        found = fit.sandwich(meat[None] * scores.correction, df=np.array([max(fewest - 1, 0)]))
        if fewest < 2:
            return found.explained(f"the training rows have only one cluster of {quoted(name)}")
        return found.explained("the clustered variance is zero or less, as happens when there are few clusters")

    def keys(self, frame: pl.DataFrame) -> Sequence[Array]:
        keys = [_numbered(column(frame, name)) for name in self.columns]
        if len(keys) == 2:
            keys.append(splitmix64(splitmix64(keys[0]) + keys[1].view(np.uint64)).view(np.int64))
        return keys


def _numbered(cells: pl.Series) -> Array:
    """Return a whole number for each value. Two values share a 64-bit hash too rarely to matter."""
    if cells.dtype == pl.Int64:
        return cells.to_numpy()
    return cells.hash().to_numpy().view(np.int64)
