"""load → validate → split → fit → evaluate."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from lrpipe.config.settings import Config
from lrpipe.inputs.source import Data, Workplace
from lrpipe.stages.evaluate import evaluate
from lrpipe.stages.evaluate.data_findings import data_findings
from lrpipe.stages.fit import Plan, check_training_rows, fit, plan
from lrpipe.stages.load import Loaded, load, totals_to_drop
from lrpipe.stages.results import Finding, Result, Validation
from lrpipe.stages.scan import Scan, scan
from lrpipe.stages.split import splitter
from lrpipe.stages.validate import Validator, find_repeats, validator, verdict
from lrpipe.stream.columns import ROW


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
        loaded = self.loaded
        check_training_rows(self.plan, self.scanned, loaded.spec.kinds, loaded.rules.columns, loaded.source.name)

    def findings(self) -> list[Finding]:
        return data_findings(self.loaded.source, self.scanned, self.validation)


def read(config: Config, data: "Data | None", workplace: Workplace, will_fit: bool = True) -> Checked:
    """Load, validate and split are lazy steps. The scan runs them, in one read."""
    return load(config, data, workplace).with_true_kinds(partial(_read, will_fit=will_fit))


def _read(loaded: Loaded, will_fit: bool) -> Checked:
    config, kinds = loaded.config, loaded.spec.kinds
    checks = validator(config, loaded.spec, loaded.rules)
    split = splitter(config.split, kinds.get(config.split.column or ""), loaded.stream)
    planned = plan(config, kinds)
    kept = () if not will_fit else ("test", "train") if planned.needs_rows else ("test",)
    read_with = partial(
        scan, source=loaded.source, measure=loaded.measures[0], bases=planned.bases, split=config.split, kept=kept
    )

    scanned = read_with(loaded.stream().then(checks).then(split), asides=checks.to_spill)
    # Only a whole column shows which rows are totals or repeats, so data that has some is read again without them.
    if not len(loaded.totals):
        dropped = (frame[ROW] for frame in scanned.spilled["rejected"].frames())
        totals = totals_to_drop(loaded, scanned.totals, dropped)
        if len(totals):
            return _read(loaded.without(totals), will_fit)
    if repeats := find_repeats(scanned.spilled["keys"], checks.unique, loaded.source.workplace.scratch):
        checks = replace(checks, repeats=repeats)
        scanned = read_with(loaded.stream().then(checks).then(split), asides=checks.to_spill)
    faults, warnings = scanned.spilled["faults"].frames(), scanned.spilled["warnings"].frames()
    return Checked(loaded, checks, planned, scanned, verdict(faults, warnings, scanned.row_counts, config))


def finish(checked: Checked, folder: Path) -> Result:
    checked.accept()
    fitted = fit(checked.plan, checked.scanned, checked.loaded.spec, checked.checks.rules)
    return evaluate(fitted, checked.scanned, checked.validation, folder)
