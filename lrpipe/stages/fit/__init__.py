"""Fit: from the survey's summaries to one model, chosen by cross-validation where there is a choice."""

from collections.abc import Mapping, Sequence

import numpy as np

from lrpipe.config.rules import Rule
from lrpipe.config.settings import Config
from lrpipe.design.summary import Summary
from lrpipe.inputs.spec import InputSpec
from lrpipe.model.lineage import Lineage
from lrpipe.model.model import Model
from lrpipe.model.regression import FeatureRange
from lrpipe.numeric import ratio
from lrpipe.stages.fit.planning import Plan, check_training_rows, plan
from lrpipe.stages.fit.selection import select
from lrpipe.stages.fit.solvers import solve
from lrpipe.stages.fit.statistics import describe
from lrpipe.stages.fit.training import prepare
from lrpipe.stages.results import Fitted
from lrpipe.stages.scan import Scan

__all__ = ["Plan", "check_training_rows", "fit", "plan"]


def fit(planned: Plan, scanned: Scan, spec: InputSpec, rules: Mapping[str, tuple[Rule, ...]]) -> Fitted:
    trainings = [prepare(summary, scanned.train) for summary in scanned.summaries]
    choice = select([(candidate, trainings[basis]) for candidate, basis in planned.candidates])
    config, training = choice.config, choice.training
    (solution,) = solve(training, config, training.everything, [config.fit.alpha or 0.0])
    (smearing,) = training.smearing([solution.coefficients], training.everything)
    (errors,) = training.errors([solution.coefficients], [smearing], training.everything)
    statistics = describe(training, config, solution)
    layout = training.summary.layout
    model = Model(
        spec=_portable(spec, config, layout.basis.columns()),
        rules={name: rules[name] for name in spec.only(layout.basis.columns()).kinds},
        layout=layout,
        centring=training.centring,
        coefficients=solution.coefficients * solution.has_model[:, None],
        has_model=solution.has_model,
        smearing=np.where(solution.has_model, smearing, 1.0),
        counts=training.sums(training.everything)[:, : layout.indicators].astype(np.int64),
        ranges=_ranges(training.summary),
        strict=tuple(name for name, options in config.all_features().items() if options.unseen == "error"),
        intervals=statistics.intervals,
        lineage=Lineage(
            split=config.split, split_formula=spec.formulas(config.split.column), last_time=scanned.last_time
        ),
    )
    return Fitted(config, model, errors, solution.rank, solution.costs, statistics, choice.selection)


def _portable(spec: InputSpec, config: Config, columns: Sequence[str]) -> InputSpec:
    """Without the settings that describe one file's layout, which the reader finds anew in the next."""
    dialect = spec.dialect
    separator = None if dialect.separator in (",", ";", "\t", "|") else dialect.separator
    dialect = dialect.model_copy(update={"separator": separator, "skip_lines": 0, "skip_footer": 0, "sheet": None})
    needed = [*columns, *filter(None, (config.target.column, config.fit.weights))]
    return spec.only(needed).model_copy(update={"dialect": dialect})


def _ranges(summary: Summary) -> dict[str, FeatureRange]:
    """Return each numeric feature's range, mean and SD, over all the groups together."""
    moments, ranges = summary.moments(), {}
    shares = ratio(moments.weight, moments.weight.sum(axis=0), 0.0)
    heaviest = moments.mean[shares.argmax(axis=0), np.arange(shares.shape[1])]
    means = heaviest + (shares * (moments.mean - heaviest)).sum(axis=0)  # exact for a constant column
    sds = np.hypot.reduce(np.sqrt(shares) * np.hypot(moments.sd, moments.mean - means), axis=0)
    for at, each in enumerate(summary.layout.basis.dense):
        low, negated_high = summary.extremes[at]
        if not np.isnan(low):
            ranges[each.name] = FeatureRange(low=low, high=-negated_high, mean=means[at], sd=sds[at])
    return ranges
