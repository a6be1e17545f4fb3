"""The HAC sandwich, for errors that go together over a few steps in time, with Bartlett's weights.

It sums the scores of each time. With one row to a time that is Newey and West's, and with many Driscoll and Kraay's.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from lrpipe.inputs.cells import as_times
from lrpipe.numeric import Array, ratio
from lrpipe.stages.fit.covariance.scores import scores_by
from lrpipe.stages.fit.inference import LinearFit, Sampling
from lrpipe.stream.columns import column
from lrpipe.wording import counted, quoted


@dataclass(frozen=True)
class Autocorrelated:
    column: str
    lags: int | None

    name = "hac"
    needs_rows = True
    allows_groups = False
    assumes_even_variance = False
    most_absorbed = np.inf

    def sampling(self, fit: LinearFit) -> Sampling:
        scores = scores_by(self.keys, fit, are_clusters=False)
        (sums,) = scores.sums
        times = sum(len(part.keys) for part in sums)
        lags = int(4 * (times / 100) ** (2 / 9)) if self.lags is None else self.lags  # Newey and West's rule
        is_defined = lags < times - 1
        size = fit.qr.inverse.shape[1]
        meat = np.full((size, size), np.nan)
        if is_defined:
            meat = _bartlett((fit.orthonormal[0].T @ part.sums for part in sums), lags, size)
        df = np.minimum(max(times - 1, 0), fit.df_resid)
        found = fit.sandwich(meat[None] * ratio(times, times - 1) * scores.correction, df)
        if is_defined:
            return found.explained("the HAC variance is zero, as it is for a term that marks one time")
        return found.explained(f"{counted(times, 'time')} in {quoted(self.column)} cannot give {counted(lags, 'lag')}")

    def keys(self, frame: pl.DataFrame) -> Sequence[Array]:
        return [as_times(column(frame, self.column)) + 0.0]  # adding 0 turns −0 into 0


def _bartlett(parts: Iterable[Array], lags: int, size: int) -> Array:
    """Return Σ (1 − |s − t| / (lags + 1))·xₛxₜ', given the x in order, as terms × some times at once.

    That is the mean square of the sums over every window of lags + 1 times, which costs the same for any lags.
    """
    total, recent = np.zeros((size, size)), np.zeros((size, lags))
    for part in itertools.chain(parts, [np.zeros((size, lags))]):  # the last windows reach past the end
        joined = np.hstack([np.zeros((size, 1)), recent, part])
        running = np.cumsum(joined, axis=1)
        windows = running[:, lags + 1 :] - running[:, : part.shape[1]]
        total += windows @ windows.T
        recent = joined[:, joined.shape[1] - lags :]
    return total / (lags + 1)
