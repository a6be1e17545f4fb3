"""A fit under examination, with the means to try changes to it."""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lrpipe.config.coherence import conflicts
from lrpipe.config.document import is_within
from lrpipe.config.dotted import with_values
from lrpipe.config.search import candidates
from lrpipe.config.settings import Config
from lrpipe.config.writing import as_inline
from lrpipe.inputs.cells import as_numbers
from lrpipe.numeric import Array
from lrpipe.stages.advice.trials import Trials
from lrpipe.stages.checked import Checked
from lrpipe.stages.evaluate import Evaluation, Finding
from lrpipe.stages.fit import Fitted
from lrpipe.stages.fit.combinations import fit_conflicts
from lrpipe.stream.columns import column

_FAR = 5  # SDs
_EXACT = 1 - 1e-10  # the R² above which errors are taken for rounding

Changes = Mapping[str, Any]  # by dotted key, as `--set` takes them


@dataclass(frozen=True)
class Remedy:
    name: str  # as in "Tried: the log of price"
    changes: Changes


@dataclass(frozen=True)
class Case:
    result: Evaluation
    fitted: Fitted
    checked: Checked

    @property
    def config(self) -> Config:
        return self.result.config

    @property
    def is_exact(self) -> bool:
        """Whether the residuals are only rounding, as they are if the target is constant."""
        r2 = self.result.metrics["train_r2"]
        return r2 is None or r2 > _EXACT

    @property
    def has_held_out_errors(self) -> bool:
        """Whether some rows were held out, and their errors are more than rounding."""
        metrics = self.result.metrics
        return bool(metrics["test_mse"]) and (metrics["test_r2"] or 0) <= _EXACT

    @cached_property
    def _trials(self) -> Trials | None:
        if self.result.auto or self.result.model.quantile:  # one has tried all these, and RMSE is not the other's loss
            return None
        return Trials.of(self.fitted, self.checked)

    def allows(self, changes: Changes) -> bool:
        """Return whether the config, as the user gave it, would run with these changes and obey them."""
        given = self.checked.loaded.config
        if any(is_within(key, given.grid) for key in changes):
            return False
        configs = [each.config for each in candidates(_changed(given, changes))]
        return not any([*conflicts(each), *fit_conflicts(each)] for each in configs)

    def finding(self, name: str, text: str, remedies: Iterable[Remedy], otherwise: str) -> Finding:
        """Return a finding that advises the remedy that did best, or the earliest that did about as well."""
        if self._trials is None:
            return Finding(name, text, otherwise)
        tried: list[Remedy] = []
        best: tuple[Remedy, float] | None = None
        for remedy in remedies:
            if self.allows(remedy.changes):
                tried.append(remedy)
                gain = self._trials.gain(_changed(self.config, remedy.changes))
                if gain and (best is None or gain > best[1] + 0.005):
                    best = remedy, gain
        if best:
            remedy, gain = best
            outcome = f"it lowered the RMSE by {gain:.0%} in cross-validation on the training rows"
            return Finding(name, text, f"Try {remedy.name}: {outcome}. {as_options(remedy.changes)}", remedy.changes)
        in_vain = f"Tried with no sure gain: {', '.join(each.name for each in tried)}. " if tried else ""
        return Finding(name, text, (in_vain + otherwise).strip())

    def for_feature(self, name: str, curves: bool) -> Iterator[Remedy]:
        """Yield what may help with a number that bends, or with one that has far-out values."""
        options, key = self.config.all_features()[name], f"features.{name}"
        if self._moves_with_time(name) or options.period:  # later rows are beyond whatever is learned of its ends
            return
        known = self.result.model.ranges[name]
        if options.transform == "none" and 0 < 3 * known.low < known.high and self._is_always_positive(name):
            yield Remedy(f"the log of {name}", {f"{key}.transform": "log"})
        has_many_rows = (self.result.metrics["rows_train"] or 0) > 5000
        clip = {} if options.clip else {f"{key}.clip": 0.001 if has_many_rows else 0.01}
        if not curves and clip:
            yield Remedy(f"a clip on {name}", clip)
        if max(known.high - known.mean, known.mean - known.low) < _FAR * known.sd:
            clip = {}  # which would only flatten a curve's ends
        smooth = {f"{key}.smooth": True} | ({f"{key}.degree": 1} if options.degree > 1 else {}) | clip
        if curves and self.allows(smooth):
            yield Remedy(f"a curve for {name}", smooth)
        elif curves and options.degree < 3:
            yield Remedy(f"a higher power of {name}", {f"{key}.degree": options.degree + 1} | clip)

    def interaction(self, left: str, right: str) -> Iterator[Remedy]:
        if not any(name in self.result.model.ranges and self._moves_with_time(name) for name in (left, right)):
            pairs = [*map(list, self.config.interactions), [left, right]]
            yield Remedy(f"the interaction of {left} and {right}", {"interactions": pairs})

    def other_scale(self) -> Iterator[Remedy]:
        target = self.config.target
        if target.transform == "log":
            yield Remedy(f"{target.column} without the log", {"target.transform": "none"})
        elif self._is_always_positive(target.column):
            yield Remedy(f"the log of {target.column}", {"target.transform": "log"})

    def _is_always_positive(self, name: str) -> bool:
        """Return whether a number's log could be taken in every row, those that are held out included."""
        summary, held_out = self.fitted.scanned_summary, self.result.held_out_extremes
        names = [*(each.name for each in summary.layout.basis.dense), summary.layout.basis.target]
        is_dated = self.checked.loaded.spec.kinds[name].startswith("date")
        return not is_dated and summary.extremes[names.index(name), 0] > 0 and held_out.get(name, (1, 1))[0] > 0

    def _moves_with_time(self, name: str) -> bool:
        """Return whether a number goes with the time by which the rows are split."""
        split, frame = self.config.split, self.checked.scanned.sample
        if split.method != "time":
            return False
        columns: list[Array] = [
            as_numbers(column(frame, each)).fill_null(strategy="mean").to_numpy() for each in (name, split.column or "")
        ]
        with np.errstate(invalid="ignore", divide="ignore"):
            return bool(abs(np.corrcoef(columns)[0, 1]) > 0.5)


def _changed(config: Config, changes: Changes) -> Config:
    return with_values(config.model_dump(exclude_unset=True), changes)


def allowing_for_it(changes: Changes) -> str:
    return f"To allow for it, which changes no prediction: {as_options(changes)}"


def as_options(changes: Changes) -> str:
    """Return the changes as they would be typed on the command line."""
    return " ".join(f"--set {shlex.quote(f'{key}={as_inline(value)}')}" for key, value in changes.items())
