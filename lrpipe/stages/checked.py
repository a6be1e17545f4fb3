"""What is known once the data has been read, and before anything is fitted."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from lrpipe.config.rules import Rule
from lrpipe.series.history import History
from lrpipe.stages.evaluate import Finding
from lrpipe.stages.evaluate.data_findings import Extremes, data_findings
from lrpipe.stages.fit import Plan, check_training_rows
from lrpipe.stages.forecast.findings import history_findings
from lrpipe.stages.forecast.loading import load_history
from lrpipe.stages.load import Loaded
from lrpipe.stages.scan import Scan
from lrpipe.stages.validate import Validation
from lrpipe.stream.stream import Stream


@dataclass(frozen=True)
class Checked:
    loaded: Loaded
    rules: Mapping[str, tuple[Rule, ...]]  # of each column, which the model carries so that it can check new rows
    plan: Plan
    scanned: Scan
    validation: Validation
    as_read: Stream  # the valid rows with their lines, which the scan's own have lost

    def accept(self) -> None:
        """Raise the reason, if there is one, why these rows cannot be fitted."""
        if self.validation.refusal:
            raise self.validation.refusal
        loaded = self.loaded
        if loaded.config.forecast:
            _ = self.history
            return
        check_training_rows(self.plan, self.scanned, loaded.spec.kinds, loaded.rules.columns, loaded.source.name)

    def findings(self, held_out: Extremes | None = None) -> list[Finding]:
        """Return those about the data, given each number's ends in the held-out rows if those are known."""
        found = data_findings(self.loaded, self.scanned, self.validation, self.as_read, held_out or {})
        if self.loaded.config.forecast:
            found += history_findings(self.history, self.loaded.config.load.as_of)
        return found

    @cached_property
    def history(self) -> History:
        """A forecast's series."""
        return load_history(self.loaded, self.scanned, self.as_read)
