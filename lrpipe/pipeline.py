"""load → validate → split → scan → fit → evaluate.

The first three only add lazy steps to a stream of batches. The scan runs them, in one read, and keeps a summary.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

from lrpipe.config.settings import Config
from lrpipe.design.summary import TooLargeToHold
from lrpipe.errors import TooManyLevels
from lrpipe.inputs.source import Data, Workplace
from lrpipe.stages.advice import advised
from lrpipe.stages.checked import Checked
from lrpipe.stages.evaluate import Evaluation, evaluate
from lrpipe.stages.fit import fit, on_every_row, plan
from lrpipe.stages.fit.auto import as_read, choose
from lrpipe.stages.fit.learning import summary_in
from lrpipe.stages.forecast import Outlook, forecast
from lrpipe.stages.load import Loaded, load, totals_to_drop
from lrpipe.stages.scan import scan
from lrpipe.stages.split import splitter
from lrpipe.stages.validate import find_repeats, validator, verdict


def read(config: Config, data: "Data | None", workplace: Workplace, will_fit: bool = True) -> Checked:
    """Return the data, loaded, validated, split and scanned. `lrpipe check` stops here."""
    loaded = load(config, data, workplace)
    # If later rows disprove the kind that the first ones gave a column, this starts again with the right one.
    return loaded.with_true_kinds(partial(_validate_split_and_scan, will_fit=will_fit))


def _validate_split_and_scan(
    loaded: Loaded, will_fit: bool, crowded: frozenset[str] = frozenset(), is_deferred: bool = False
) -> Checked:
    config, kinds = as_read(loaded.config, loaded.spec.kinds), loaded.spec.kinds
    validate = validator(config, loaded.spec, loaded.rules)
    split = splitter(loaded)
    planned = plan(config, kinds, will_fit, crowded, is_deferred)
    scan_with = partial(scan, loaded, split, planned.scanned_bases, planned.sides_to_keep, planned.watched, is_deferred)
    try:
        scanned = scan_with(validate)
    except TooManyLevels as error:  # start again, if the config lets those categories do without a column to a level
        if not (more := planned.newly_crowded(error.levels)):
            raise
        return _validate_split_and_scan(loaded, will_fit, crowded | more)
    except TooLargeToHold:  # start again, and keep the rows to summarise a design and some groups at a time
        return _validate_split_and_scan(loaded, will_fit, crowded, is_deferred=True)

    # Only a whole column shows which rows are totals or repeats, so data that has some is read again without them.
    if not len(loaded.totals):
        totals = totals_to_drop(loaded, scanned.totals, scanned.flagged.rejected)
        if len(totals):
            return _validate_split_and_scan(loaded.without(totals), will_fit, crowded, is_deferred)
    if repeats := find_repeats(scanned.flagged.keys, validate.unique, loaded.source.workplace.scratch):
        validate = replace(validate, repeats=repeats)
        again = scan_with(validate)
        scanned = replace(again, reused=again.reused & scanned.reused)
    validation = verdict(scanned.flagged, scanned.row_counts, config)
    return Checked(loaded, validate.rules, planned, scanned, validation, loaded.stream().then(validate))


def finish(checked: Checked, predictions: Path) -> Evaluation:
    """Return the model, fitted and evaluated. Its predictions for the held-out rows are written to a file."""
    checked.accept()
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
        coefficients=statistics.coefficients,
        feature_tests=statistics.feature_tests,
        covariance=statistics.covariance,
        importance=fitted.importance,
        effects=fitted.effects,
    )
