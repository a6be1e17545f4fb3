"""Trying a change on the training rows, or on the scan's sample of them, by folds that are cut as the split is."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from lrpipe.config.settings import Config, Split
from lrpipe.design.basis import Basis
from lrpipe.design.encoding import actual, encode, weights_in
from lrpipe.design.summary import summarise
from lrpipe.errors import LrpipeError
from lrpipe.inputs.cells import as_times
from lrpipe.numeric import Array
from lrpipe.numeric.splitmix import assign_folds
from lrpipe.stages.checked import Checked
from lrpipe.stages.fit import Fitted
from lrpipe.stages.fit.estimators import estimator_for
from lrpipe.stages.fit.learning import Histograms, with_rare_levels
from lrpipe.stages.fit.out_of_sample import split_groups
from lrpipe.stages.fit.planning import crowded_in
from lrpipe.stages.fit.problem import Problem
from lrpipe.stages.fit.selection import rounds_of
from lrpipe.stages.fit.training import unrefined
from lrpipe.stream.columns import FOLD, column
from lrpipe.stream.stream import Stream

_FOLDS = 5
_FEWEST_ROWS = 50
_MOST_CELLS = 250_000  # groups × terms², past which the trials would cost more than the fit
_FEW_ROWS = 1000
_LEAST_GAIN, _LEAST_GAIN_OF_FEW = 0.003, 0.02  # of the RMSE
_MOST_LOST = 0.15  # of the RMSE, in any one fold


@dataclass(frozen=True)
class Trials:
    config: Config  # of the model as it is
    frame: pl.DataFrame
    checked: Checked

    @staticmethod
    def of(fitted: Fitted, checked: Checked) -> "Trials | None":
        """Return the trials, unless the sample is too small to stand for the model."""
        frame, layout = checked.scanned.large_sample, fitted.model.layout
        is_whole, groups = frame.height == checked.scanned.row_counts.train, len(layout.groups)
        if frame.height < _FEWEST_ROWS or layout.basis.absorbed or groups * layout.width**2 > _MOST_CELLS:
            return None
        if not is_whole and frame.height < 30 * groups * layout.width:
            return None
        folds = _folds(fitted.config.split, frame)
        if len(np.unique(folds)) <= folds.max() or folds.max() < 2:
            return None
        return Trials(fitted.config, frame.with_columns(pl.Series(FOLD, folds, pl.Int8)), checked)

    def gain(self, changed: Config) -> float | None:
        """Return the share by which a config lowers the RMSE, if it is large, beyond chance and in most folds."""
        before, after = self._as_it_is, self._losses(changed)
        judged = np.isfinite(before)
        if judged.sum() < _FEWEST_ROWS / 2 or not np.isfinite(after[judged]).all() or not before[judged].any():
            return None
        before, after, folds = before[judged], after[judged], self.frame[FOLD].to_numpy()[judged]
        share = _fall(before, after)
        least = _LEAST_GAIN_OF_FEW if len(before) < _FEW_ROWS else _LEAST_GAIN
        by_fold = np.array([_fall(before[folds == each], after[folds == each]) for each in np.unique(folds)])
        is_steady = (by_fold > 0).mean() > 0.7 and by_fold.min() > -_MOST_LOST
        if self.config.split.method == "time":
            is_steady &= by_fold[-1] > 0
        # One huge gain is no reason for doubt, though it would swell the standard error as much as the mean.
        gains = np.minimum(before - after, max((after - before).max(), np.quantile(before - after, 0.99)))
        is_sure = gains.mean() > 1.5 * gains.std() / np.sqrt(len(gains)) or by_fold.min() > least
        return share if share >= least and is_steady and is_sure else None

    @cached_property
    def _as_it_is(self) -> Array:
        return self._losses(self.config)

    def _losses(self, config: Config) -> Array:
        """Return each row's weighted squared error when its fold is left out, or NaN if it has none."""
        frame, checked, folds = self.frame, self.checked, self.frame[FOLD].to_numpy()
        config = config.model_copy(
            update={"fit": config.fit.model_copy(update={"solver": "exact", "batch_size": None})}
        )
        basis = Basis.of(config, checked.loaded.spec.kinds, crowded_in(config, checked.plan.crowded))
        predictions = np.full(frame.height, np.nan)
        try:
            learning = [each for each in basis.dense if each.needs_quantiles]
            basis = Histograms.of(learning, frame).teach(with_rare_levels(basis, checked.scanned))
            training = unrefined(summarise(frame, basis, int(folds.max()) + 1).settled(), Stream.of(frame))
            rows = encode(frame, training.layout, training.centring).inputs
            for train, (test,) in rounds_of(config.split, training.everything):
                problem = replace(Problem.of(training, config, train), tolerance=0.05)
                (solution,) = estimator_for(config.fit).solve(problem, [config.fit.alpha or 0.0])
                (smearing,) = problem.smearing([solution])
                own = rows.take(np.flatnonzero(folds == test))
                found = basis.scale.from_fitted(own.times(solution.coefficients)) * own.pick(smearing)
                predictions[folds == test] = np.where(own.pick(solution.has_model), found, np.nan)
        except LrpipeError:  # as when a fold has too few rows
            return np.full(frame.height, np.nan)
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray(weights_in(frame, basis) * np.minimum((actual(frame, basis) - predictions) ** 2, 1e280))


def _fall(before: Array, after: Array) -> float:
    """Return the share by which the RMSE fell, given the squared errors."""
    return float(1 - np.sqrt(after.sum() / max(before.sum(), 1e-300)))


def _folds(split: Split, frame: pl.DataFrame) -> Array:
    """Return each row's fold. In a time split the earlier half of the rows is fold 0, which is only trained on."""
    if (groups := split_groups(split, frame)) is not None:
        return groups % _FOLDS
    if split.method == "time":
        times = as_times(column(frame, split.column or ""))
        edges = np.quantile(times, np.linspace(0.5, 1, _FOLDS)[:-1], method="lower")
        return np.unique(np.searchsorted(edges, times), return_inverse=True)[1]
    return assign_folds(np.arange(frame.height), _FOLDS, split.seed)
