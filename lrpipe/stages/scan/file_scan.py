"""All that a run learns from reading a file, as a value whose size does not depend on the number of rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from lrpipe.config.settings import Split
from lrpipe.design.basis import Basis
from lrpipe.design.summary import Summary, summarise
from lrpipe.inputs.cells import as_times
from lrpipe.inputs.totals import TotalsScreen
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import FOLD, HELD_OUT, POSITION, ROW, column
from lrpipe.stream.merging import by_key, by_place
from lrpipe.stream.row_counts import RowCounts
from lrpipe.stream.sample import Sample, Sampler, draws_for


@dataclass(frozen=True)
class FileScan:
    """The scans of a file's batches add up, in order, to the file's. Those of files add up in any order."""

    row_counts: RowCounts
    summaries: tuple[Summary, ...]  # one for each basis, or none if there were no training rows
    sample: Sample  # of the training rows
    last_time: float | None  # of the training rows, in a split by time
    totals: Mapping[int, TotalsScreen]  # by the file's number

    def __add__(self, other: "FileScan") -> "FileScan":
        times = [time for time in (self.last_time, other.last_time) if time is not None]
        return FileScan(
            self.row_counts + other.row_counts,
            by_place(self.summaries, other.summaries),
            self.sample + other.sample,
            max(times, default=None),
            by_key(self.totals, other.totals),
        )


@dataclass(frozen=True)
class Scanner:
    bases: tuple[Basis, ...]
    split: Split
    measure: str  # the column that would show a row of totals
    sampler: Sampler = field(default_factory=Sampler)

    def __call__(self, batch: Batch) -> FileScan:
        """Return the scan of a batch that has been validated and split."""
        frame, file = batch.frame, batch.origin.number
        is_training = frame[FOLD].to_numpy() != HELD_OUT
        train = int(np.count_nonzero(is_training))
        dropped = 0 if batch.checked is None else batch.checked.height - frame.height
        draws = draws_for(frame[ROW].to_numpy() & POSITION, batch.origin.seed)
        last_time = None
        if self.split.method == "time" and train:
            last_time = float(as_times(column(frame, self.split.column or ""))[is_training].max())
        return FileScan(
            RowCounts({file: batch.size}, dropped, train, frame.height - train),
            tuple(summarise(frame, basis, self.split.training_folds) for basis in self.bases) if train else (),
            self.sampler(frame, draws, is_training),
            last_time,
            {file: TotalsScreen.of(batch, self.measure)},
        )
