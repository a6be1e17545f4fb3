"""Whether the rows being scored still look like the training rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from lrpipe.inputs.cells import as_numbers
from lrpipe.model.model import Model
from lrpipe.model.regression import Regression, Scores
from lrpipe.numeric import Array
from lrpipe.stream.columns import column

# A change must be large, and beyond what a small batch gives by chance.
_MEAN_SHIFT = 0.5  # training SDs
_SD_RATIO = 2.0  # an SD may grow by this factor, or shrink by its square
_LEVEL_SHIFT = 0.25  # the share of rows that would have to change level
_CHANCE = 4.0  # standard errors


@dataclass(frozen=True)
class Profile:
    """The sums over scored rows that are compared with the training rows."""

    moments: Array  # numeric features × 3: count, sum and sum of squares, around the training mean
    levels: dict[str, Array]  # for each categorical feature, the number of rows at each level

    @staticmethod
    def of(model: Regression, frame: pl.DataFrame, scores: Scores) -> "Profile":
        """Return the profile of one batch of rows."""
        moments = np.zeros((len(model.ranges), 3))
        for at, (name, trained) in enumerate(model.ranges.items()):
            values = as_numbers(column(frame, name)).drop_nulls().to_numpy() - trained.mean
            with np.errstate(over="ignore"):
                moments[at] = len(values), values.sum(), values @ values
        counts = {
            name: np.bincount(scores.encoded.codes[name], minlength=len(levels) + 1)
            for name, levels in model.layout.levels.items()
        }
        return Profile(moments, counts)

    def __add__(self, other: "Profile") -> "Profile":
        levels = {name: counts + other.levels[name] for name, counts in self.levels.items()}
        return Profile(self.moments + other.moments, levels)

    def drifted(self, model: Model) -> Iterator[tuple[str, str]]:
        """Yield the name of each feature that has drifted, and a clause that says how."""
        for (name, trained), (count, total, squares) in zip(model.ranges.items(), self.moments.tolist(), strict=True):
            if not count or model.spec.kinds[name].startswith("date"):  # new rows are expected to be later
                continue
            shift = total / count
            sd = max(squares / count - shift * shift, 0.0) ** 0.5
            allowed_shift = trained.sd * max(_MEAN_SHIFT, _CHANCE / count**0.5) + 1e-9 * abs(trained.mean)
            if abs(shift) > allowed_shift:
                yield name, f"its mean is {trained.mean + shift:,.4g}, and was {trained.mean:,.4g} in training"
            elif count >= 100 and trained.sd and not 1 / _SD_RATIO**2 < sd / trained.sd < _SD_RATIO:
                yield name, f"its SD is {sd:,.4g}, and was {trained.sd:,.4g} in training"
        for name, counts in self.levels.items():
            in_training = model.counts[:, model.layout.index[name,]].sum(axis=0)
            expected = in_training / in_training.sum()
            moved = np.abs(counts / counts.sum() - expected).sum() / 2  # the total variation distance
            by_chance = np.sqrt(expected * (1 / counts.sum() + 1 / in_training.sum())).sum() / 2
            if moved > _LEVEL_SHIFT + 1.5 * by_chance:
                yield name, f"{moved:.0%} of its rows are in other levels than training would suggest"
