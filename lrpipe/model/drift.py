"""Whether the rows being scored still look like the training rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from lrpipe.design.features.dense import Dense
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
_LEVEL_SD = 0.5  # that of an indicator for half the rows, by which a share of rows becomes a number of SDs
_CALENDAR = re.compile(
    r"(?i)(is[ _]?)?(week[ _]?(day|end)|dow|doy|day|week|month|quarter|year|season|holiday"
    r"|(day|week|month)[ _]?of[ _]?(week|month|year))([ _]?name)?"
)


class Drift(NamedTuple):
    name: str
    size: float  # in training SDs
    how: str | None  # a clause, if the change is large and beyond chance


@dataclass(frozen=True)
class Profile:
    """The sums over scored rows that are compared with the training rows."""

    moments: Array  # numeric features × 4: rows, values, and their sum and sum of squares around the training mean
    levels: dict[str, Array]  # for each categorical feature, the number of rows at each level

    @staticmethod
    def of(model: Regression, frame: pl.DataFrame, scores: Scores) -> "Profile":
        """Return the profile of one batch of rows."""
        moments = np.zeros((len(model.ranges), 4))
        for at, (name, trained) in enumerate(model.ranges.items()):
            cells, feature = as_numbers(column(frame, name)), model.layout.basis.named[name]
            if isinstance(feature, Dense) and not isinstance(feature.missing, str):
                cells = cells.fill_null(feature.missing)
            values = cells.drop_nulls().to_numpy() - trained.mean
            with np.errstate(over="ignore"):
                moments[at] = len(cells), len(values), values.sum(), values @ values
        counts = {
            name: np.bincount(scores.codes[name], minlength=len(each.counts)) for name, each in model.levels.items()
        }
        return Profile(moments, counts)

    def __add__(self, other: "Profile") -> "Profile":
        levels = {name: counts + other.levels[name] for name, counts in self.levels.items()}
        return Profile(self.moments + other.moments, levels)

    def drifted(self, model: Model) -> Iterator[tuple[str, str]]:
        """Yield the name of each feature that has drifted, and a clause that says how."""
        return ((each.name, each.how) for each in self.drifts(model) if each.how)

    def largest_drift(self, model: Model) -> float:
        return max((each.size for each in self.drifts(model)), default=0.0)

    def drifts(self, model: Model) -> list[Drift]:
        """Return how far each feature has moved, but for those of the calendar, which move with the day."""
        return [
            each for each in (*self._of_numbers(model), *self._of_levels(model)) if not _is_calendar(model, each.name)
        ]

    def _of_numbers(self, model: Model) -> Iterator[Drift]:
        for (name, trained), moments in zip(model.ranges.items(), self.moments.tolist(), strict=True):
            rows, count, total, squares = moments
            missing, before = 1 - count / rows if rows else 0.0, model.missing_share(name)
            if before is not None and missing - before > _LEVEL_SHIFT + _CHANCE * _LEVEL_SD / (rows or 1) ** 0.5:
                gaps = f"{missing:.0%} of its values are missing, and {before:.0%} were in training"
                yield Drift(name, (missing - before) / _LEVEL_SD, gaps)
                continue
            if not count:
                continue
            shift, how = total / count, None
            sd = max(squares / count - shift * shift, 0.0) ** 0.5
            allowed_shift = trained.sd * max(_MEAN_SHIFT, _CHANCE / count**0.5) + 1e-9 * abs(trained.mean)
            if abs(shift) > allowed_shift:
                how = f"its mean is {trained.mean + shift:,.4g}, and was {trained.mean:,.4g} in training"
            elif count >= 100 and trained.sd and not 1 / _SD_RATIO**2 < sd / trained.sd < _SD_RATIO:
                how = f"its SD is {sd:,.4g}, and was {trained.sd:,.4g} in training"
            yield Drift(name, abs(shift) / trained.sd if trained.sd else 0.0, how)

    def _of_levels(self, model: Model) -> Iterator[Drift]:
        for name, counts in self.levels.items():
            if not counts.sum():
                continue
            in_training = model.levels[name].counts
            expected = in_training / in_training.sum()
            moved = np.abs(counts / counts.sum() - expected).sum() / 2  # the total variation distance
            by_chance = np.sqrt(expected * (1 / counts.sum() + 1 / in_training.sum())).sum() / 2
            how = None
            if moved > _LEVEL_SHIFT + 1.5 * by_chance:
                how = f"{moved:.0%} of its rows are in other levels than training would suggest"
            yield Drift(name, float(max(moved - by_chance, 0.0) / _LEVEL_SD), how)


def _is_calendar(model: Model, name: str) -> bool:
    """Return whether a feature is a date, is derived from dates alone, or is named as a part of one."""
    sources = model.spec.only([name]).inputs.values()
    return all(kind in ("date", "datetime") for kind in sources) or bool(_CALENDAR.fullmatch(name))
