"""A source that cannot promise the same rows twice, such as a query. It is read once, and kept for the run."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl
import xxhash

from lrpipe.io.files import File
from lrpipe.io.table import HEAD_ROWS, Numbers, Table, Wanted, renamed, row_hashes
from lrpipe.stream.partition import Partition, RawRows, batch_rows
from lrpipe.stream.spill import SpillFile


@dataclass(frozen=True, kw_only=True)
class Spilled(Table):
    spill: SpillFile
    rows_digest: str

    def head(self, wanted: Wanted) -> RawRows:
        if not self.spill.rows:
            return RawRows(pl.DataFrame(schema=dict.fromkeys(wanted, pl.Null)), 1)
        return RawRows(renamed(self.spill.frame(0).head(HEAD_ROWS), wanted), 1)

    def partitions(self, wanted: Wanted, numbers: Numbers) -> Sequence[Partition]:
        return self.spill.partitions(partial(renamed, places=wanted))

    def digest(self) -> str:
        return self.file.digest() if self.file else self.rows_digest


class Spiller:
    """Takes frames of any size, and keeps them in batches of one size, so that the same rows give the same bits."""

    def __init__(self, scratch: Path) -> None:
        self._spill = SpillFile(scratch)
        self._waiting: list[pl.DataFrame] = []
        self._digest = xxhash.xxh3_128()

    def add(self, frame: pl.DataFrame) -> None:
        if self._waiting and frame.schema != self._waiting[0].schema:
            self._flush()
        most = batch_rows(frame.width)
        while frame.height:
            room = most - sum(map(len, self._waiting))
            self._waiting.append(frame.head(room))
            if frame.height >= room:
                self._flush()
            frame = frame.slice(room)

    def _flush(self) -> None:
        if self._waiting:
            frame = pl.concat(self._waiting, rechunk=True)
            self._digest.update(row_hashes(frame))
            self._spill.add(frame)
            self._waiting.clear()

    def table(self, name: str, header: Sequence[str], untyped: Collection[int] = (), file: File | None = None) -> Table:
        self._flush()
        self._digest.update(repr(list(header)).encode())
        return Spilled(
            name=name,
            header=header,
            untyped=untyped,
            file=file,
            spill=self._spill,
            rows_digest=self._digest.hexdigest(),
        )
