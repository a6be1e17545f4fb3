"""The fit of one part of the groups, cut down to what is kept of it, and the joining of the parts."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from lrpipe.design.basis import Layout
from lrpipe.design.centring import Centring
from lrpipe.model.effects import Effects
from lrpipe.model.intervals import NoIntervals
from lrpipe.model.level_effects import LevelEffects
from lrpipe.model.model import QuantileAim
from lrpipe.model.regression import Ranges, Regression
from lrpipe.numeric import Array, ratio
from lrpipe.numeric.loss import Pinball
from lrpipe.numeric.metrics import Errors
from lrpipe.stages.fit.absorbing import Within
from lrpipe.stages.fit.calibration import SampleErrors, sample_errors
from lrpipe.stages.fit.estimators import estimator_for
from lrpipe.stages.fit.explaining import effects_of, squares_of_effects
from lrpipe.stages.fit.left_out import ties_among_terms
from lrpipe.stages.fit.parts import Parts
from lrpipe.stages.fit.problem import Problem, Solution, require_a_model
from lrpipe.stages.fit.statistics import Statistics, describe
from lrpipe.stream.spill import SpillFile


class ByGroup(NamedTuple):
    """Arrays that have the groups first. Most are as in `Regression`."""

    centres: Array
    scales: Array
    coefficients: Array
    has_model: Array
    smearing: Array
    counts: Array
    means: Array
    ties: Array | None
    rank: Array
    df_resid: Array
    sigma: Array  # of classical intervals
    factor: Array | None = None


@dataclass(frozen=True)
class PartFit:
    by_group: ByGroup
    errors: Errors  # on the training rows
    fitted_errors: Errors  # the same on the fitted scale
    statistics: Statistics
    squares_of_effects: Array
    sample_errors: list[SampleErrors]  # empty if the intervals are classical
    # The rest are only of a fit without groups.
    absorbed: dict[str, LevelEffects]
    effects: pl.DataFrame | None
    pinball: float | None
    quantile: QuantileAim | None
    costs: list[float] | None


def regression(layout: Layout, found: ByGroup, absorbed: dict[str, LevelEffects], ranges: Ranges) -> Regression:
    """Return it with no intervals or strict categories yet."""
    return Regression(
        layout=layout,
        centring=Centring(found.centres, found.scales),
        coefficients=found.coefficients,
        has_model=found.has_model,
        smearing=found.smearing,
        counts=found.counts,
        ranges=ranges,
        strict=(),
        intervals=NoIntervals(),
        means=found.means,
        absorbed=absorbed,
        ties=found.ties,
    )


def part_fit(groups: int, ranges: Ranges, sample: pl.DataFrame | None, problem: Problem, solution: Solution) -> PartFit:
    """Return the fit of a part of so many groups. There is a `sample` if the intervals may be calibrated."""
    training, estimator, folds = problem.training, estimator_for(problem.config.fit), problem.folds
    (smearing,) = problem.smearing([solution])
    pinball = aim = None
    if isinstance(loss := estimator.traits.loss, Pinball):
        errors, pinball, values = training.pinball(loss, solution.coefficients, folds)
        aim = QuantileAim(share=loss.quantile, of_target=values.at(loss.quantile))
    else:
        (errors,) = training.errors([solution.coefficients], [smearing], folds)

    inference = estimator.inference(problem, solution)
    statistics = describe(problem, solution, inference, groups)
    absorbed = training.level_effects(solution.coefficients) if isinstance(training, Within) else {}
    layout, sums = training.layout, training.sums(folds)
    by_group = ByGroup(
        centres=training.centring.centres,
        scales=training.centring.scales,
        coefficients=solution.coefficients * solution.has_model[:, None],
        has_model=solution.has_model,
        smearing=np.where(solution.has_model, smearing, 1.0),
        counts=sums[:, : layout.indicators].astype(np.int64),
        means=ratio(sums[:, layout.of_numbers], sums[:, layout.constant, None], 0.0),
        ties=ties_among_terms(problem, solution),
        rank=solution.rank + training.absorbed_rank,
        df_resid=problem.df_resid(solution),
        sigma=np.sqrt(inference.fit.residual_variance) if inference else np.zeros(len(sums)),
    )
    effects, root = Effects(regression(layout, by_group, absorbed, ranges)), training.unabsorbed.root(folds)
    table, linear = effects_of(effects, problem, inference), inference.fit if inference and not absorbed else None
    del inference  # whose covariance, in a wide model, must make room for the leverage's factor

    sampled = [] if sample is None else [sample_errors(problem, solution, sample, has_leverage=linear is not None)]
    return PartFit(
        by_group._replace(factor=linear.leverage_factor if linear else None),
        errors,
        Errors(problem.row_counts, root.weight, root.target_mean, root.sst, training.sse(solution.coefficients, folds)),
        statistics,
        squares_of_effects(effects, problem),
        sampled,
        absorbed,
        table,
        pinball,
        aim,
        solution.costs,
    )


def joined(fits: Iterable[PartFit], parts: Parts) -> PartFit:
    """Return the fit of all the groups. Each part's arrays are moved into place as it comes, so none is held twice."""
    whole: dict[str, Any] = dict.fromkeys(ByGroup._fields)
    kept, spill = [], SpillFile(parts.scanned.scratch)
    for groups, fit in zip(parts.slices, fits, strict=True):
        for name, values in fit.by_group._asdict().items():
            if len(parts.slices) == 1:
                whole[name] = values
            elif values is not None:
                if whole[name] is None:
                    whole[name] = np.zeros((len(parts.row_counts), *values.shape[1:]), values.dtype)
                whole[name][groups] = values
        kept.append(replace(fit, by_group=ByGroup(**whole), statistics=fit.statistics.set_aside(spill)))
    require_a_model(whole["has_model"], parts.row_counts)
    return replace(
        kept[-1],
        errors=Errors.joined(each.errors for each in kept),
        fitted_errors=Errors.joined(each.fitted_errors for each in kept),
        statistics=Statistics.joined([each.statistics for each in kept]),
        squares_of_effects=np.sum([each.squares_of_effects for each in kept], axis=0),
        sample_errors=[errors for each in kept for errors in each.sample_errors],
    )
