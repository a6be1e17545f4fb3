"""Fit: from the scan's summaries to one model, chosen by cross-validation where there is a choice."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from lrpipe.config.rules import Rule
from lrpipe.config.settings import Config
from lrpipe.design.summary import Summary
from lrpipe.inputs.spec import InputSpec
from lrpipe.model.effects import Effects
from lrpipe.model.lineage import Lineage
from lrpipe.model.model import Model, QuantileAim
from lrpipe.model.regression import FeatureRange
from lrpipe.numeric import Array, ratio
from lrpipe.numeric.loss import Pinball
from lrpipe.numeric.metrics import Errors
from lrpipe.stages.fit.absorbing import Within
from lrpipe.stages.fit.calibration import intervals_for
from lrpipe.stages.fit.estimators import estimator_for
from lrpipe.stages.fit.explaining import effects_of, importance_of
from lrpipe.stages.fit.learning import summary_in
from lrpipe.stages.fit.left_out import ties_among_terms
from lrpipe.stages.fit.planning import Plan, check_training_rows, plan
from lrpipe.stages.fit.problem import Problem, Solution
from lrpipe.stages.fit.refit import on_every_row
from lrpipe.stages.fit.selection import Selection, select
from lrpipe.stages.fit.statistics import Statistics, describe
from lrpipe.stages.fit.training import prepare
from lrpipe.stages.scan import Scan

__all__ = ["Fitted", "Plan", "check_training_rows", "fit", "on_every_row", "plan"]


@dataclass(frozen=True)
class Fitted:
    config: Config  # the winner's
    model: Model
    errors: Errors  # on the training rows
    pinball: float | None  # a quantile's loss on them
    rank: Array  # for each group
    costs: list[float] | None  # at each iteration of gradient descent
    statistics: Statistics
    selection: Selection | None
    importance: pl.DataFrame
    effects: pl.DataFrame | None
    problem: Problem
    solution: Solution
    scanned_summary: Summary  # in which the numbers are as they were read


def fit(planned: Plan, scanned: Scan, spec: InputSpec, rules: Mapping[str, tuple[Rule, ...]]) -> Fitted:
    summaries = (summary_in(*each, scanned) for each in zip(planned.bases, scanned.summaries, strict=True))
    trainings = [prepare(summary, scanned) for summary in summaries]
    choice = select([(candidate, trainings[basis]) for candidate, basis in planned.candidates])
    config, place = choice.config, next(at for at, each in enumerate(trainings) if each is choice.training)
    estimator, problem = estimator_for(config.fit), Problem.of(choice.training, config, choice.training.everything)
    training = problem.training
    (solution,) = estimator.solve(problem, [config.fit.alpha or 0.0])
    (smearing,) = problem.smearing([solution])
    pinball = aim = None
    if isinstance(loss := estimator.traits.loss, Pinball):
        errors, pinball, values = training.pinball(loss, solution.coefficients, training.everything)
        aim = QuantileAim(share=loss.quantile, of_target=values.at(loss.quantile))
    else:
        (errors,) = training.errors([solution.coefficients], [smearing], training.everything)
    rank = solution.rank + training.absorbed_rank
    inference = estimator.inference(problem, solution)
    statistics = describe(problem, solution, inference)
    layout, times, sums = training.summary.layout, scanned.times.trained, training.sums(training.everything)
    model = Model(
        spec=spec.portable([*layout.basis.columns(), *filter(None, (config.target.column, config.fit.weights))]),
        rules={name: rules[name] for name in spec.only(layout.basis.columns()).kinds},
        layout=layout,
        centring=training.centring,
        coefficients=solution.coefficients * solution.has_model[:, None],
        has_model=solution.has_model,
        smearing=np.where(solution.has_model, smearing, 1.0),
        counts=sums[:, : layout.indicators].astype(np.int64),
        ranges=_ranges(scanned.summaries[place]),
        strict=tuple(name for name, options in config.all_features().items() if options.unseen == "error"),
        intervals=intervals_for(problem, solution, inference, scanned.large_sample),
        means=ratio(sums[:, layout.of_numbers], sums[:, layout.constant, None], 0.0),
        ties=ties_among_terms(problem, solution),
        absorbed=training.level_effects(solution.coefficients) if isinstance(training, Within) else {},
        lineage=Lineage(
            split=config.split, split_formula=spec.formulas(config.split.column), last_time=times[1] if times else None
        ),
        level=config.evaluate.level,
        rank=rank[solution.has_model].sum().item(),
        target_mean=float(errors.pooled().mean[0]),
        quantile=aim,
    )
    effects = Effects(model)
    return Fitted(
        config,
        model,
        errors,
        pinball,
        rank,
        solution.costs,
        statistics,
        choice.selection,
        importance_of(effects, problem),
        effects_of(effects, problem, inference),
        problem,
        solution,
        scanned.summaries[place],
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
