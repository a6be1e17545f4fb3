"""The scans of files, saved for later runs.

In a split by time the cuts move every night. A scan still holds if they fall on its file as they did, even though the
file is now in a later or an earlier fold.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from pydantic import TypeAdapter

from lrpipe.design.basis import Basis, Layout
from lrpipe.design.centring import Centring, Moments
from lrpipe.design.summary import Summary
from lrpipe.inputs.faults import Flagged
from lrpipe.inputs.levels import Group, Level
from lrpipe.inputs.points import PointDoubt
from lrpipe.inputs.totals import TotalsScreen
from lrpipe.numeric import Array
from lrpipe.stages.load.memo import Memo, Recalled
from lrpipe.stages.scan.file_scan import FileScan, Times
from lrpipe.stream.columns import FOLD, POSITION, POSITION_BITS, ROW
from lrpipe.stream.partition import Origin
from lrpipe.stream.row_counts import RowCounts
from lrpipe.stream.sample import Sample

_SUMMARY_ARRAYS = ("gram", "sums", "log_weights", "extremes")

Frames = Flagged[list[pl.DataFrame]]


@dataclass(frozen=True)
class _Placing:
    """How the cuts in time fall on a file."""

    first_fold: int
    cuts: tuple[float, ...]  # those that part its rows
    reaches_held_out: bool


@dataclass(frozen=True)
class _Facts:
    """All but the arrays. The file's number is not among them, since it changes as other files come and go."""

    __pydantic_config__ = {"ser_json_inf_nan": "constants"}

    read: int
    dropped: int
    train: int
    test: int
    extent: int
    times: Times
    placing: _Placing
    totals: TotalsScreen
    doubt: PointDoubt | None
    layouts: list[tuple[dict[str, tuple[Level, ...]], tuple[Group, ...]]]  # each summary's levels and groups


@dataclass(frozen=True)
class SavedScan:
    """A scan that is in the cache and still holds."""

    facts: _Facts
    recalled: Recalled
    folds_moved: int

    def load(self, number: int, bases: Sequence[Basis]) -> tuple[FileScan, Frames] | None:
        """Return the scan and what validation flagged, given the file's number in this run, unless they are lost."""
        if (arrays := self.recalled.arrays()) is None:
            return None
        facts = self.facts
        frames: Frames = Flagged([], [], [], [])
        summaries = (self._summary(at, bases[at], arrays) for at in range(len(facts.layouts)))
        sample = _frame(arrays["sample"], number)
        if self.folds_moved:
            sample = sample.with_columns(sample[FOLD] + self.folds_moved)
        for kind, found in frames._asdict().items():
            found += [_frame(content, number) for name, content in arrays.items() if name.startswith(kind)]
        counts = RowCounts.of_file(number, facts.read, facts.dropped, facts.train, facts.test, facts.extent)
        sampled = Sample((sample,), (arrays["draws"],))
        totals, fold_rows = {number: facts.totals}, np.roll(arrays["fold_rows"], self.folds_moved)
        return FileScan(counts, tuple(summaries), sampled, facts.times, totals, facts.doubt, fold_rows), frames

    def _summary(self, at: int, basis: Basis, arrays: Mapping[str, Array]) -> Summary:
        levels, groups = self.facts.layouts[at]
        layout = Layout(basis, levels, groups) if levels or basis.by else basis.only_layout
        own = {name: arrays[f"{name}{at}"] for name in _SUMMARY_ARRAYS}
        if self.folds_moved:
            own |= {name: np.roll(own[name], self.folds_moved, axis=1) for name in ("gram", "sums")}
        unweighted = Moments(*arrays[f"unweighted{at}"]) if basis.weights else None
        return Summary(layout, Centring(*arrays[f"centring{at}"]), **own, unweighted=unweighted)


@dataclass(frozen=True)
class SavedScans:
    memo: Memo
    cuts: tuple[float, ...]  # this run's, in time

    @cached_property
    def _adapter(self) -> TypeAdapter[_Facts]:
        return TypeAdapter(_Facts)

    def _placing(self, times: Times) -> _Placing:
        if times.split is None:
            return _Placing(0, (), False)
        first, last = (bisect_left(self.cuts, each) for each in times.split)
        return _Placing(first, self.cuts[first:last], last == len(self.cuts))

    def find(self, origin: Origin) -> SavedScan | None:
        if (recalled := self.memo.recall(origin)) is None:
            return None
        facts = self._adapter.validate_json(recalled.facts)
        then, now = facts.placing, self._placing(facts.times)
        if replace(then, first_fold=now.first_fold) != now:
            return None
        return SavedScan(facts, recalled, now.first_fold - then.first_fold)

    def save(self, origin: Origin, scanned: FileScan, flagged: Frames) -> None:
        counts, (totals,), sample = scanned.row_counts, scanned.totals.values(), scanned.sample.small()
        facts = _Facts(
            counts.read,
            counts.dropped,
            counts.train,
            counts.test,
            counts.extents.get(origin.number, 0),
            scanned.times,
            self._placing(scanned.times),
            totals,
            scanned.doubt,
            [(dict(each.layout.levels), each.layout.groups) for each in scanned.summaries],
        )
        arrays = {"sample": _bytes(sample.frames[0]), "draws": sample.draws[0], "fold_rows": scanned.fold_rows}
        for kind, frames in flagged._asdict().items():
            arrays |= {f"{kind}{at}": _bytes(frame) for at, frame in enumerate(frames)}
        for at, each in enumerate(scanned.summaries):
            arrays[f"centring{at}"] = np.stack([each.centring.centres, each.centring.scales])
            arrays |= {f"{name}{at}": getattr(each, name) for name in _SUMMARY_ARRAYS}
            if each.unweighted:
                arrays[f"unweighted{at}"] = np.stack(list(vars(each.unweighted).values()))
        self.memo.keep(origin, scanned.times.read, self._adapter.dump_json(facts).decode(), arrays)


def _bytes(frame: pl.DataFrame) -> Array:
    return np.frombuffer(frame.write_ipc_stream(None).getbuffer(), np.uint8)


def _frame(content: Array, number: int) -> pl.DataFrame:
    """Return saved rows, with the ids that they have in the file of this number."""
    rows = pl.read_ipc_stream(content.tobytes())
    ids = pl.Series(ROW, (number << POSITION_BITS) | (rows[ROW].to_numpy() & POSITION))
    return rows.replace_column(rows.get_column_index(ROW), ids)
