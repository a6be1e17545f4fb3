"""Which settings of a fit go together. Both the refusals and the table in the docs come from the estimators' traits."""

from collections.abc import Callable, Iterator
from typing import get_args

from lrpipe.config.coherence import Conflict
from lrpipe.config.document import Key
from lrpipe.config.settings import Config, Fit
from lrpipe.design.scale import scale_for
from lrpipe.numeric.loss import Squared
from lrpipe.stages.fit.covariance import covariance_for
from lrpipe.stages.fit.estimators import estimator_for
from lrpipe.stages.fit.estimators.traits import Traits

_EXACT_ONLY: dict[str, Callable[[Traits], bool]] = {
    "absorb": lambda traits: traits.allows_absorbing,
    "sign": lambda traits: traits.allows_signs,
}


def traits_by_model() -> dict[str, Traits]:
    """Return the traits of each value that `fit.model` can have."""
    return {name: estimator_for(Fit(model=name)).traits for name in get_args(Fit.model_fields["model"].annotation)}


def fit_conflicts(config: Config) -> Iterator[Conflict]:
    fit, traits, covariance = config.fit, estimator_for(config.fit).traits, covariance_for(config.evaluate)

    def needs(test: Callable[[Traits], bool]) -> str:
        models = " or ".join(name for name, each in traits_by_model().items() if test(each))
        return f"does not go with fit.model: {fit.model}. It needs {models}."

    if fit.solver == "gd" and not traits.allows_descent:
        yield ("fit", "solver"), "gd " + needs(lambda each: each.allows_descent)
    elif fit.solver == "gd" and fit.batch_size and not traits.allows_mini_batches:
        yield ("fit", "batch_size"), needs(lambda each: each.allows_mini_batches)
    if "std_errors" in config.evaluate.changed() and covariance.name not in traits.std_errors:
        yield ("evaluate", "std_errors"), needs(lambda each: covariance.name in each.std_errors)
    if config.evaluate.intervals == "classical" and not traits.has_classical_intervals:
        yield ("evaluate", "intervals"), "classical " + needs(lambda each: each.has_classical_intervals)
    for key in _learned_penalties(config):
        if not traits.allows_learned_penalties:
            yield key, needs(lambda each: each.allows_learned_penalties)
        elif fit.solver == "gd":
            yield key, "needs fit.solver: exact."
    for name, options in config.all_features().items():
        for option, is_allowed in _EXACT_ONLY.items():
            if getattr(options, option) and not is_allowed(traits):
                yield ("features", name, option), needs(is_allowed)
            elif getattr(options, option) and fit.solver == "gd":
                yield ("features", name, option), "needs fit.solver: exact."
        if options.absorb and (complaint := _against_absorbing(config)):
            yield ("features", name, "absorb"), complaint
    if config.search == "auto" and not isinstance(traits.loss, Squared):
        yield ("search",), "auto judges by squared error, which does not suit a quantile. Search a list of values."
    if fit.by and not traits.allows_groups:
        yield ("fit", "by"), needs(lambda each: each.allows_groups)
    elif fit.by and fit.solver == "gd":
        yield ("fit", "by"), "needs fit.solver: exact."
    elif fit.by and not covariance.allows_groups:
        yield ("fit", "by"), "needs standard errors that are neither clustered nor HAC."


def _against_absorbing(config: Config, more: int = 0) -> str | None:
    """Return what rules out absorbing the config's categories, and so many more."""
    if config.fit.by:
        return "cannot be given with fit.by. Keep one."
    if not config.fit.intercept:
        return "needs fit.intercept: true, since the effects hold a constant."
    if config.evaluate.intervals == "classical":
        return "needs evaluate.intervals: calibrated."
    if (
        more + sum(each.absorb for each in config.all_features().values())
        > covariance_for(config.evaluate).most_absorbed
    ):
        return "can be set on only one category under evaluate.std_errors: hc3. Use hc1, or clustered errors."
    return None


def may_be_shrunk_apart(config: Config, name: str) -> bool:
    """Return whether a category is shrunk, or would be by `search: auto`, and could be absorbed as well."""
    options, fit = config.all_features()[name], config.fit
    is_shrunk = options.shrink or (fit.shrink and not options.reference)
    if config.search == "auto" and options.model_fields_set.isdisjoint({"shrink", "reference", "absorb"}):
        is_shrunk = estimator_for(fit).traits.allows_learned_penalties and fit.solver == "exact"
    is_paired = any(name in pair for pair in config.interactions)
    return is_shrunk and not is_paired and not _against_absorbing(config, more=1)


def _learned_penalties(config: Config) -> Iterator[Key]:
    if config.fit.shrink:
        yield "fit", "shrink"
    for name, options in config.all_features().items():
        if options.is_penalised:
            yield "features", name, "smooth" if options.smooth else "shrink"


def needs_rows(config: Config) -> bool:
    """Return whether the fit is sure to need the training rows themselves, and not only their summary."""
    return (
        config.search == "auto"
        or not scale_for(config.target).is_linear
        or estimator_for(config.fit).traits.needs_rows
        or covariance_for(config.evaluate).needs_rows
        or config.fit.batch_size is not None
    )
