"""Findings: what is wrong with a fit, in plain words, with the root cause first.

Each needs an effect that is large enough to matter and beyond chance, so clean data of any size is quiet. A change to
the model is advised only once it has been tried on the training rows.
"""

from collections.abc import Iterator
from dataclasses import replace

from lrpipe.stages.advice import errors, terms
from lrpipe.stages.advice.case import Case
from lrpipe.stages.advice.culprits import dominant_value, held_out_culprits, training_culprits
from lrpipe.stages.advice.residuals import residual_findings
from lrpipe.stages.checked import Checked
from lrpipe.stages.evaluate import Evaluation, Finding, with_rows_shown
from lrpipe.stages.fit import Fitted


def advised(result: Evaluation, fitted: Fitted, checked: Checked) -> Evaluation:
    """Return the result with its findings."""
    case, found = Case(result, fitted, checked), checked.findings(result.held_out_extremes)
    plain = list(terms.findings(case))
    if any(each.name == "placeholder" for each in found):  # it would make the rest mislead
        return replace(result, findings=[*found, *plain])
    trained_on = training_culprits(case)
    if trained_on:
        found.append(trained_on.finding)
        result = with_rows_shown(result, trained_on.rows)
    elif dominant := dominant_value(case):
        return replace(result, findings=[*found, dominant, *plain])
    if result.model.quantile:  # the rest judge a mean
        return replace(result, findings=[*found, *errors.share_below(case), *plain])

    if held_out := held_out_culprits(case):
        found.append(held_out.finding)
    if not (trained_on and trained_on.ruins):
        found += [*residual_findings(case, trained_on.ids if trained_on else []), *errors.autocorrelation(case)]
        if not held_out:
            found += errors.on_held_out_rows(case, {each.name for each in found})
        if not any(each.changes or each.name == "overfitting" for each in found):
            found += errors.many_terms(case)
    return replace(result, findings=[*_each_remedy_once(found), *plain])


def _each_remedy_once(findings: list[Finding]) -> Iterator[Finding]:
    """Yield the findings. One whose remedy an earlier one has given refers back to that."""
    given = []
    for each in findings:
        if each.changes and each.changes in given:
            yield replace(each, advice="See the advice above.", changes={})
        else:
            given.append(each.changes)
            yield each
