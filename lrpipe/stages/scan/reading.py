"""The pass that gives each file's scan in turn: from the cache where it can, and otherwise from the file's rows."""

import heapq
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Literal

import polars as pl

from lrpipe.inputs.faults import Flagged
from lrpipe.io.cache import MOST_ENTRY_BYTES
from lrpipe.stages.scan.file_scan import FileScan, Scanner
from lrpipe.stages.scan.saved import SavedScan, SavedScans
from lrpipe.stages.validate import Validator
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import FOLD, HELD_OUT
from lrpipe.stream.partition import Origin
from lrpipe.stream.spill import SpillFile
from lrpipe.stream.stream import Stream

Side = Literal["train", "test"]


@dataclass(frozen=True)
class _Part:
    """What some batches of a file give. A cluster's worker adds up its own, of any files, before it sends them."""

    file: int
    scanned: FileScan | None  # None for batches that were read only for their held-out rows
    to_spill: tuple[tuple[str, pl.DataFrame | None], ...]  # frames, each after the name of its spill file
    is_reused: bool = False

    def __add__(self, later: "_Part") -> "_Part":
        assert self.scanned and later.scanned
        return _Part(self.file, self.scanned + later.scanned, self.to_spill + later.to_spill)


@dataclass(frozen=True)
class Reading:
    rows: Stream  # validated and split
    scanner: Scanner
    validate: Validator
    flagged: Flagged[SpillFile]
    kept: Mapping[Side, SpillFile]
    saved: SavedScans | None

    def file_scans(self, origins: list[Origin], uncached: Container[int]) -> Iterator[tuple[FileScan, bool]]:
        """Yield each file's scan and whether it was reused, while filling the spill files.

        The files that are `uncached` have rows that are left out for reasons which lie in other files.
        """
        found = {}
        for origin in origins:
            if self.saved and origin.number not in uncached and (saved := self.saved.find(origin)):
                found[origin.number] = saved
        passed_over = {number for number, saved in found.items() if not saved.facts.test}
        read = self._read({origin.number for origin in origins} - passed_over, tuple(self.kept), frozenset(found))
        by_file = attrgetter("file")
        for file, parts in groupby(heapq.merge(self._recalled(found), read, key=by_file), by_file):
            before = [len(each.heights) for each in self.flagged]
            scanned, is_reused = self._added_up(parts)
            if self.saved and not is_reused and file not in uncached and not self.validate.repeats:
                self._save(self.saved, origins[file], scanned, before)
            yield scanned, is_reused

    def _read(self, files: set[int], keep: tuple[Side, ...], reused: frozenset[int]) -> Iterator[_Part]:
        task = partial(_scan_batch, self.scanner, self.validate, keep, reused)
        return self.rows.only(files).map(task, "Reading", merge=True)

    def _recalled(self, found: Mapping[int, SavedScan]) -> Iterator[_Part]:
        for file, saved in found.items():
            if loaded := saved.load(file, self.scanner.bases):
                scanned, flagged = loaded
                frames = tuple((name, frame) for name, each in flagged._asdict().items() for frame in each)
                yield _Part(file, scanned, frames, is_reused=True)
            else:
                yield from self._read({file}, (), frozenset())

    def _added_up(self, parts: Iterable[_Part]) -> tuple[FileScan, bool]:
        spills: dict[str, SpillFile] = {
            **self.flagged._asdict(),
            **{str(side): each for side, each in self.kept.items()},
        }
        whole, is_reused = None, False
        for part in parts:
            if part.scanned:
                whole, is_reused = self.scanner.added(whole, part.scanned), part.is_reused
            for name, frame in part.to_spill:
                spills[name].add(frame)
        assert whole
        return whole, is_reused

    def _save(self, saved: SavedScans, origin: Origin, scanned: FileScan, before: list[int]) -> None:
        """Save a file's scan, given how many frames each spill file of `flagged` had before the file's own."""
        own = [(each, range(start, len(each.heights))) for each, start in zip(self.flagged, before, strict=True)]
        if sum(each.size_of(at) for each, places in own for at in places) <= MOST_ENTRY_BYTES:
            saved.save(origin, scanned, Flagged(*(list(map(each.frame, places)) for each, places in own)))


def _scan_batch(
    scanner: Scanner, validate: Validator, keep: tuple[Side, ...], reused: frozenset[int], batch: Batch
) -> _Part:
    file = batch.origin.number
    scanned = None if file in reused else scanner(batch)
    flagged = () if file in reused else validate.flagged(batch)._asdict().items()
    return _Part(file, scanned, (*flagged, *((side, only(side, batch).frame) for side in keep)))


def only(side: Side, batch: Batch) -> Batch:
    is_held_out = batch.frame[FOLD] == HELD_OUT
    return replace(batch, frame=batch.frame.filter(is_held_out if side == "test" else ~is_held_out))
