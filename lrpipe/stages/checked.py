"""What is known once the data has been read, and before anything is fitted."""

from collections.abc import Mapping
from dataclasses import dataclass

from lrpipe.config.rules import Rule
from lrpipe.stages.evaluate import Finding
from lrpipe.stages.evaluate.data_findings import data_findings
from lrpipe.stages.fit import Plan, check_training_rows
from lrpipe.stages.load import Loaded
from lrpipe.stages.scan import Scan
from lrpipe.stages.validate import Validation


@dataclass(frozen=True)
class Checked:
    loaded: Loaded
    rules: Mapping[str, tuple[Rule, ...]]  # of each column, which the model carries so that it can check new rows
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
        return data_findings(self.loaded, self.scanned, self.validation)
