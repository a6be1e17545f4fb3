"""load → validate → split → scan → fit → evaluate.

The first three only add lazy steps to a stream of batches. The scan runs them, in one read, and keeps a summary.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from lrpipe import limits
from lrpipe.config.settings import Config
from lrpipe.design.summary import TooLargeToHold
from lrpipe.errors import TooManyLevels
from lrpipe.inputs.source import Data, Workplace
from lrpipe.stages.advice import advised
from lrpipe.stages.checked import Checked
from lrpipe.stages.evaluate import Evaluation, evaluate
from lrpipe.stages.evaluate.accuracy import check_slices
from lrpipe.stages.fit import fit, on_every_row, plan
from lrpipe.stages.fit.auto import as_read, choose
from lrpipe.stages.fit.learning import summary_in
from lrpipe.stages.fit.planning import Plan
from lrpipe.stages.forecast import Outlook, forecast
from lrpipe.stages.load import Loaded, load, totals_to_drop
from lrpipe.stages.scan import Scan, scan
from lrpipe.stages.split import splitter
from lrpipe.stages.validate import Validator, find_repeats, validator, verdict


def read(config: Config, data: "Data | None", workplace: Workplace, will_fit: bool = True) -> Checked:
    """Return the data, loaded, validated, split and scanned. `lrpipe check` stops here."""
    loaded = load(config, data, workplace)
    # If later rows disprove the kind that the first ones gave a column, this starts again with the right one.
    return loaded.with_true_kinds(partial(_validate_split_and_scan, will_fit=will_fit))


def _validate_split_and_scan(loaded: Loaded, will_fit: bool) -> Checked:
    config = as_read(loaded.config, loaded.spec.kinds)
    validate, split = validator(config, loaded.spec, loaded.rules), splitter(loaded)

    def scan_with(planned: Plan, validate: Validator) -> Scan:
        bases, keep = planned.scanned_bases, planned.sides_to_keep
        return scan(loaded, split, bases, keep, planned.watched, planned.is_deferred, validate)

    planned, scanned = _plan_and_scan(
        partial(plan, config, loaded.spec.kinds, will_fit), partial(scan_with, validate=validate)
    )
    # Only a whole column shows which rows are totals or repeats, so data that has some is read again without them.
    if not len(loaded.totals):
        totals = totals_to_drop(loaded, scanned.totals, scanned.flagged.rejected)
        if len(totals):
            return _validate_split_and_scan(loaded.without(totals), will_fit)
    if repeats := find_repeats(scanned.flagged.keys, validate.unique, loaded.source.workplace.scratch):
        validate = replace(validate, repeats=repeats)
        again = scan_with(planned, validate)
        scanned = replace(again, reused=again.reused & scanned.reused)
    validation = verdict(scanned.flagged, scanned.row_counts, config)
    return Checked(loaded, validate.rules, planned, scanned, validation, loaded.stream().then(validate))


def _plan_and_scan(
    plan_for: Callable[[frozenset[str], bool], Plan], scan_with: Callable[[Plan], Scan]
) -> tuple[Plan, Scan]:
    """Return the plan that suits the rows, and its scan. One that turns out too large starts again another way."""
    crowded, is_deferred = frozenset[str](), False
    while True:
        planned = plan_for(crowded, is_deferred)
        try:
            return planned, scan_with(planned)
        except TooManyLevels as error:  # the config may let those categories do without a column to a level
            if not (more := planned.newly_crowded(error.levels)):
                raise
            crowded, is_deferred = crowded | more, False
        except TooLargeToHold:  # the rows are then kept, to be summarised a design and some groups at a time
            is_deferred = True


def finish(checked: Checked, predictions: Path) -> Evaluation:
    """Return the model, fitted and evaluated. Its predictions for the held-out rows are written to a file."""
    checked.accept()
    if (slices := checked.loaded.config.evaluate.slices) and checked.scanned.row_counts.test > limits.SLICES:
        check_slices(slices, checked.scanned.test)
    account = None
    if checked.loaded.config.search == "auto":
        chosen, account = choose(checked.loaded.config, checked.loaded.spec.kinds, checked.plan, checked.scanned)
        checked = _as_chosen(checked, chosen)
    fitted = fit(checked.plan, checked.scanned, checked.loaded.spec, checked.rules)
    evaluation = evaluate(fitted, checked.scanned, checked.validation, predictions)
    evaluation = advised(replace(evaluation, auto=account), fitted, checked)
    is_refitted = fitted.config.fit.refit and checked.scanned.row_counts.test
    return _refitted(evaluation, checked) if is_refitted else evaluation


def finish_forecast(checked: Checked, predictions: Path) -> Outlook:
    """Return the model, its backtest and its forecasts. The backtest's own are written to a file."""
    checked.accept()
    loaded, counts = checked.loaded, checked.scanned.row_counts
    return forecast(
        checked.history,
        loaded.config,
        loaded.spec,
        checked.rules,
        counts,
        checked.validation,
        checked.findings(),
        predictions,
    )


def _as_chosen(checked: Checked, config: Config) -> Checked:
    """Return what reading the data would have given, had the config been the one that `search: auto` chose."""
    loaded, scanned = checked.loaded, checked.scanned
    planned = plan(config, loaded.spec.kinds, crowded=checked.plan.crowded, is_deferred=checked.plan.is_deferred)
    basis = planned.scanned_bases[0]
    summary = summary_in(basis.as_counted() if planned.is_deferred else basis, scanned.summaries[0], scanned)
    rules = validator(config, loaded.spec, loaded.rules).rules
    return replace(checked, rules=rules, plan=planned, scanned=replace(scanned, summaries=(summary,)))


def _refitted(evaluation: Evaluation, checked: Checked) -> Evaluation:
    """Return the same metrics, with the model and the coefficients that all the rows give."""
    planned, scanned = on_every_row(evaluation.config, checked.loaded.spec.kinds, checked.plan, checked.scanned)
    replace(checked, plan=planned, scanned=scanned).accept()
    fitted = fit(planned, scanned, checked.loaded.spec, checked.rules)
    times, statistics = scanned.times.split, fitted.statistics
    model = fitted.model.as_refit_of(evaluation.model, last_time=times[1] if times else None)
    return replace(
        evaluation,
        model=model,
        coefficient_table=statistics.coefficients,
        feature_test_table=statistics.feature_tests,
        covariance=statistics.covariance,
        importance=fitted.importance,
        effects=fitted.effects,
    )
