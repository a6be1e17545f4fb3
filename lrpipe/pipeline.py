"""load → validate → split → fit → evaluate."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from lrpipe.config.settings import Config
from lrpipe.inputs.source import Data, Workplace
from lrpipe.stages.evaluate import evaluate
from lrpipe.stages.fit import Plan, check_training_rows, fit, plan
from lrpipe.stages.load import Loaded, load
from lrpipe.stages.results import Result, Validation
from lrpipe.stages.scan import Scan, scan
from lrpipe.stages.split import splitter
from lrpipe.stages.validate import Validator, find_repeats, validator, verdict


@dataclass(frozen=True)
class Checked:
    loaded: Loaded
    checks: Validator
    plan: Plan
    scanned: Scan
    validation: Validation

    def accept(self) -> None:
        """Raise the reason, if there is one, why these rows cannot be fitted."""
        if self.validation.refusal:
            raise self.validation.refusal
        for tail in self.scanned.row_counts.tails.values():
            tail.check()
        check_training_rows(self.plan, self.scanned, self.loaded.spec.kinds, self.loaded.source.name)


def read(config: Config, data: Data | None, workplace: Workplace, will_fit: bool = True) -> Checked:
    """Load, validate and split are lazy steps. The survey runs them, in one read."""
    loaded = load(config, data, workplace)
    config, kinds = loaded.config, loaded.spec.kinds
    checks = validator(config, kinds)
    split = splitter(config.split, kinds.get(config.split.column or ""), loaded.stream)
    rows = loaded.stream()
    planned = plan(config, kinds)
    kept = () if not will_fit else ("test", "train") if planned.revisits else ("test",)
    read_with = partial(scan, source=loaded.source, bases=planned.bases, split=config.split, kept=kept)

    scanned = read_with(rows.then(checks).then(split), asides=checks.asides)
    # Only the whole column shows which rows are repeats, so data that has some is read again without them.
    if repeats := find_repeats(scanned.spilled["keys"], checks.unique, workplace.scratch):
        checks = replace(checks, repeats=repeats)
        scanned = read_with(rows.then(checks).then(split), asides=checks.asides)
    return Checked(
        loaded,
        checks,
        planned,
        scanned,
        verdict(scanned.spilled["faults"].frames(), scanned.row_counts, checks, config),
    )


def finish(checked: Checked, folder: Path) -> Result:
    checked.accept()
    fitted = fit(checked.plan, checked.scanned, checked.loaded.spec, checked.checks.rules)
    return evaluate(fitted, checked.scanned, checked.validation, folder)
