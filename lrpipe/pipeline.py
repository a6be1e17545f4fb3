"""load → validate → split → fit → evaluate."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from lrpipe.config.settings import Config
from lrpipe.data.source import Data, Workplace
from lrpipe.result import Result, Validation
from lrpipe.stages.evaluate import evaluate
from lrpipe.stages.fit import Plan, check_training_rows, fit, plan
from lrpipe.stages.load import Loaded, load
from lrpipe.stages.split import splitter
from lrpipe.stages.survey import Survey, survey
from lrpipe.stages.validate import Validator, find_repeats, validator, verdict


@dataclass(frozen=True)
class Checked:
    loaded: Loaded
    checks: Validator
    plan: Plan
    seen: Survey
    validation: Validation

    def accept(self) -> None:
        """Raise the reason, if there is one, why these rows cannot be fitted."""
        if self.validation.refusal:
            raise self.validation.refusal
        for tail in self.seen.ledger.tails.values():
            tail.check()
        check_training_rows(self.plan, self.seen, self.loaded.recipe.kinds, self.loaded.source.name)


def read(config: Config, data: Data | None, workplace: Workplace, will_fit: bool = True) -> Checked:
    """Load, validate and split are lazy steps. The survey runs them, in one read."""
    loaded = load(config, data, workplace)
    config, kinds = loaded.config, loaded.recipe.kinds
    checks = validator(config, kinds)
    split = splitter(config.split, kinds.get(config.split.column or ""), loaded.stream)
    rows = loaded.stream()
    planned = plan(config, kinds, rows.then(replace(checks, spot_check=False)).then(split))
    kept = () if not will_fit else ("test", "train") if planned.revisits else ("test",)
    read_with = partial(survey, source=loaded.source, bases=planned.bases, split=config.split, kept=kept)

    seen = read_with(rows.then(checks).then(split), asides=checks.asides)
    # Only the whole column shows which rows are repeats, so data that has some is read again without them.
    if repeats := find_repeats(seen.shelves["keys"], checks.unique, workplace.scratch):
        checks = replace(checks, repeats=repeats)
        seen = read_with(rows.then(checks).then(split), asides=checks.asides)
    return Checked(loaded, checks, planned, seen, verdict(seen.shelves["faults"].frames(), seen.ledger, checks, config))


def finish(checked: Checked, folder: Path) -> Result:
    checked.accept()
    fitted = fit(checked.plan, checked.seen, checked.loaded.recipe, checked.checks.rules)
    return evaluate(fitted, checked.seen, checked.validation, folder)
