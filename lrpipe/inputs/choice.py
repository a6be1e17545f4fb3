"""A config's choice of the rows that a saved model is to score."""

from dataclasses import dataclass, replace

import polars as pl

from lrpipe.inputs.faults import faults_in
from lrpipe.inputs.prepare import Prepare
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import column


@dataclass(frozen=True)
class Choice:
    """The config and the model each derive their own columns, so neither can change the other's."""

    prepare: Prepare  # the config's window, its `where`, and the columns behind them and behind `extras`
    extras: tuple[str, ...]  # the columns to add to the model's

    def before(self, for_model: Prepare, batch: Batch) -> Batch:
        """Return the chosen rows, prepared for the model. One that cannot be placed stays, with a fault."""
        chosen = self.prepare(batch)
        frame, faults = batch.frame, [chosen.faults]
        if chosen.frame.height < frame.height:
            frame = frame[batch.offsets(chosen.frame)]
        if window := self.prepare.window:
            times = column(chosen.frame, window.column)
            faults.append(faults_in(chosen.frame, times.is_null(), times, window.column, "not_nullable", "is missing"))
        prepared = for_model(replace(batch, frame=frame))
        extras = [column(chosen.frame, name) for name in self.extras if name not in for_model.spec.kinds]
        every_fault = prepared.with_faults(faults).unique(maintain_order=True)
        return replace(prepared, frame=pl.DataFrame([*prepared.frame, *extras]), faults=every_fault)
