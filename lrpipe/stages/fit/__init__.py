"""Fit: from the scan's summaries to one model, chosen by cross-validation where there is a choice."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np
import polars as pl

from lrpipe.config.rules import Rule
from lrpipe.config.settings import Config
from lrpipe.design.summary import Summary
from lrpipe.inputs.spec import InputSpec
from lrpipe.model.effects import Effects
from lrpipe.model.intervals import ClassicalIntervals
from lrpipe.model.lineage import Lineage
from lrpipe.model.model import Model
from lrpipe.model.regression import FeatureRange
from lrpipe.numeric import Array, ratio
from lrpipe.numeric.metrics import Errors
from lrpipe.stages.fit.calibration import calibrated, is_calibrated
from lrpipe.stages.fit.covariance import covariance_for
from lrpipe.stages.fit.covariance.scores import check_room_for_scores
from lrpipe.stages.fit.part_fit import joined, part_fit, regression
from lrpipe.stages.fit.parts import Parts
from lrpipe.stages.fit.planning import Plan, check_training_rows, plan
from lrpipe.stages.fit.refit import on_every_row
from lrpipe.stages.fit.selection import Selection, select
from lrpipe.stages.fit.solved import Solved
from lrpipe.stages.fit.statistics import Statistics
from lrpipe.stages.scan import Scan

__all__ = ["Fitted", "Plan", "check_training_rows", "fit", "on_every_row", "plan"]


@dataclass(frozen=True)
class Fitted:
    config: Config  # the winner's
    model: Model
    errors: Errors  # on the training rows
    fitted_errors: Errors  # the same on the fitted scale
    pinball: float | None  # a quantile's loss on them
    rank: Array  # for each group
    costs: list[float] | None  # at each iteration of gradient descent
    statistics: Statistics
    selection: Selection | None
    importance: pl.DataFrame
    effects: pl.DataFrame | None
    solved: Solved
    scanned_summary: Summary  # in which the numbers are as they were read


def fit(planned: Plan, scanned: Scan, spec: InputSpec, rules: Mapping[str, tuple[Rule, ...]]) -> Fitted:
    @lru_cache(maxsize=1)  # so that a search holds one design at a time
    def parts_of(basis: int) -> Parts:
        found = Parts.of(planned.bases[basis], scanned.summaries[basis], scanned)
        if keys := covariance_for(planned.candidates[0][0].config.evaluate).keys:
            check_room_for_scores(keys, scanned, found.layout.width)
        return found

    choice = select(planned.candidates, parts_of)
    config, parts, sample = choice.config, parts_of(choice.basis), scanned.large_sample
    layout, ranges, solved = parts.layout, _ranges(parts.scanned_summary), Solved(parts, config)
    may_calibrate = is_calibrated(config, layout, parts.row_counts.max())
    whole = joined(solved.map(partial(part_fit, len(layout.groups), ranges, sample if may_calibrate else None)), parts)
    by_group = whole.by_group
    plain = regression(layout, by_group, whole.absorbed, ranges)
    if is_calibrated(config, layout, parts.row_counts[by_group.has_model].mean()):
        intervals = calibrated(plain, by_group.factor, whole.sample_errors, sample, config.split)
    else:
        intervals = ClassicalIntervals(by_group.sigma, by_group.factor, layout.constant, by_group.df_resid)

    strict = tuple(name for name, options in config.all_features().items() if options.unseen == "error")
    times = scanned.times.trained
    model = Model(
        **vars(replace(plain, strict=strict, intervals=intervals)),
        spec=spec.portable([*layout.basis.columns(), *filter(None, (config.target.column, config.fit.weights))]),
        rules={name: rules[name] for name in spec.only(layout.basis.columns()).kinds},
        lineage=Lineage(
            split=config.split, split_formula=spec.formulas(config.split.column), last_time=times[1] if times else None
        ),
        level=config.evaluate.level,
        rank=by_group.rank[by_group.has_model].sum().item(),
        target_mean=float(whole.errors.pooled().mean[0]),
        quantile=whole.quantile,
    )
    weight = whole.fitted_errors.weight @ by_group.has_model
    return Fitted(
        config,
        model,
        whole.errors,
        whole.fitted_errors,
        whole.pinball,
        by_group.rank,
        whole.costs,
        whole.statistics,
        choice.selection,
        Effects(model).importance(np.sqrt(whole.squares_of_effects / weight)),
        whole.effects,
        solved,
        parts.scanned_summary,
    )


def _ranges(summary: Summary) -> dict[str, FeatureRange]:
    """Return each numeric feature's range, mean and SD, over all the groups together and without weights."""
    moments, ranges = summary.unweighted or summary.moments(), {}
    shares = ratio(moments.weight, moments.weight.sum(axis=0), 0.0)
    heaviest = moments.mean[shares.argmax(axis=0), np.arange(shares.shape[1])]
    means = heaviest + (shares * (moments.mean - heaviest)).sum(axis=0)  # exact for a constant column
    sds = np.hypot.reduce(np.sqrt(shares) * np.hypot(moments.sd, moments.mean - means), axis=0)
    for at, each in enumerate(summary.layout.basis.dense):
        low, negated_high = summary.extremes[at]
        if not np.isnan(low):
            ranges[each.name] = FeatureRange(low=low, high=-negated_high, mean=means[at], sd=sds[at])
    return ranges
