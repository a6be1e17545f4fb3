"""What a model keeps so that a later run can tell whether some rows were among its training rows."""

from collections.abc import Mapping, Sequence
from datetime import date

import numpy as np
import polars as pl

from lrpipe.config.base import Section
from lrpipe.config.settings import Split
from lrpipe.inputs.cells import as_days
from lrpipe.numeric import Array
from lrpipe.numeric.splitmix import splitmix64
from lrpipe.stream.columns import POSITION, POSITION_BITS, ROW, column
from lrpipe.stream.partition import Origin

_MODULUS = 2**52  # so that every JSON reader holds a checksum exactly


class FileHoldout(Section):
    rows: int  # up to the last that was used
    held_out: int  # the checksum of the held-out rows


class Lineage(Section):
    split: Split = Split()
    split_formula: dict[str, str] = {}  # how the split's column was derived, if it was
    files: dict[str, FileHoldout] = {}
    last_time: float | None = None  # of a time split's training rows
    refit_time: float | None = None  # of the rows that the model was then refitted on


def checksums_by_file(ids: Array, targets: Array) -> dict[int, int]:
    """Return sums over each file's rows, so that those of batches add up. One changes if a row or its target moves."""
    files = ids >> POSITION_BITS
    starts = np.flatnonzero(np.diff(files, prepend=-1))
    sums = np.add.reduceat(_hashes(ids & POSITION, targets), starts) % np.uint64(_MODULUS)
    return dict(zip(files[starts].tolist(), sums.tolist(), strict=True))


def _hashes(positions: Array, targets: Array, seed: int = 0) -> Array:
    bits = (targets + 0.0).view(np.uint64)  # adding 0 turns −0 into 0
    return splitmix64(splitmix64(positions, seed) ^ bits)


def checksums_by_day(frame: pl.DataFrame, name: str, targets: Array, origins: Sequence[Origin]) -> dict[date, int]:
    """Return a checksum for each day in a column. It changes if a row moves to another file, too."""
    if frame.is_empty():
        return {}
    ids = frame[ROW].to_numpy()
    files = ids >> POSITION_BITS
    hashes = np.empty(len(ids), np.uint64)
    for own in np.split(np.arange(len(ids)), np.flatnonzero(np.diff(files)) + 1):
        hashes[own] = _hashes(ids[own] & POSITION, targets[own], origins[files[own[0]]].seed)
    days = pl.DataFrame({"day": as_days(column(frame, name)), "hash": hashes % np.uint64(2**32)})
    return dict(days.group_by("day").sum().iter_rows())


def stored_by_day(sums: Mapping[date, int]) -> dict[str, int]:
    """Return each day's checksum as a run's record holds it, given the sum of its batches' checksums."""
    return {str(day): sums[day] % _MODULUS for day in sorted(sums)}


def file_checksum(sums: Mapping[int, int], file: int) -> int:
    """Return a file's checksum, given the sum of its batches' checksums."""
    return sums.get(file, 0) % _MODULUS
