"""Sums by key that may outgrow memory, and come back in the order of their keys."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from lrpipe import memory
from lrpipe.numeric import even_parts
from lrpipe.numeric.keyed_sums import KeyedSums
from lrpipe.stream.spill import SpillFile

_CHUNKS_AT_ONCE = 64


class SortedSums:
    def __init__(self, scratch: Path) -> None:
        self._scratch, self._cells_written, self._merge_at = scratch, 0, _CHUNKS_AT_ONCE * memory.KEYED_CELLS
        self._held: list[KeyedSums] = []
        self._keys, self._sums = SpillFile(scratch, in_memory=0), SpillFile(scratch, in_memory=0)
        self._firsts: list[Any] = []  # the least key of each chunk that was written

    def add(self, part: KeyedSums) -> None:
        self._held.append(part)
        if sum(each.sums.size for each in self._held) > memory.KEYED_CELLS or len(self._held) > _CHUNKS_AT_ONCE:
            self._held = [KeyedSums.merged(self._held)]
            if self._held[0].sums.size > memory.KEYED_CELLS / 2:
                self._write(self._held.pop())
        if self._cells_written > self._merge_at:
            self._merge()

    def _merge(self) -> None:
        """Write each key once, so that the disk holds only a few times the sums however the rows are ordered."""
        merged = SortedSums(self._scratch)
        for part in self:
            merged._write(part)
        self._held, self._keys, self._sums, self._firsts = [], merged._keys, merged._sums, merged._firsts
        self._cells_written = merged._cells_written
        self._merge_at = max(2 * merged._cells_written, self._merge_at)

    def _write(self, whole: KeyedSums) -> None:
        self._cells_written += whole.sums.size
        for part in even_parts(len(whole.keys), max(memory.KEYED_CELLS // _CHUNKS_AT_ONCE // len(whole.sums), 1)):
            self._firsts.append(whole.keys[part.start])
            self._keys.add(pl.DataFrame({"key": whole.keys[part]}))
            self._sums.add(pl.DataFrame({"sum": whole.sums[:, part].ravel()}))

    def _chunk(self, number: int) -> KeyedSums:
        keys = self._keys.frame(number).to_series().to_numpy()
        return KeyedSums(keys, self._sums.frame(number).to_series().to_numpy().reshape(-1, len(keys)))

    def __iter__(self) -> Iterator[KeyedSums]:
        """Yield the whole sums of a few keys at a time."""
        if self._held and self._firsts:
            self._write(KeyedSums.merged(self._held))
            self._held = []
        elif self._held:
            self._held = [KeyedSums.merged(self._held)]
            yield self._held[0]
        order = sorted(range(len(self._firsts)), key=self._firsts.__getitem__)
        unfinished: list[KeyedSums] = []
        for part in even_parts(len(order), _CHUNKS_AT_ONCE):
            merged = KeyedSums.merged([*unfinished, *map(self._chunk, order[part])])
            # A key is finished once every chunk that is still to come starts after it.
            is_last = part.stop == len(order)
            end = len(merged.keys) if is_last else int(merged.keys.searchsorted(self._firsts[order[part.stop]]))
            yield merged[:end]
            unfinished = [merged[end:]]
