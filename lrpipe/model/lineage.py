"""What a model keeps so that a later run can tell whether some rows were among its training rows."""

from collections.abc import Mapping

import numpy as np

from lrpipe.config.base import Section
from lrpipe.config.settings import Split
from lrpipe.numeric import Array
from lrpipe.numeric.splitmix import splitmix64

_MODULUS = 2**52  # so that every JSON reader holds a checksum exactly


class FileHoldout(Section):
    rows: int
    held_out: int  # the checksum of the held-out rows


class Lineage(Section):
    split: Split = Split()
    split_formula: dict[str, str] = {}  # how the split's column was derived, if it was
    files: dict[str, FileHoldout] = {}
    last_time: float | None = None  # of a time split's training rows


def holdout_checksum(positions: Array, targets: Array) -> int:
    """Return a sum over rows, so that those of batches add up. It changes if a row moves or its target does."""
    bits = (targets + 0.0).view(np.uint64)  # adding 0 turns −0 into 0
    return int(splitmix64(splitmix64(positions) ^ bits).sum()) % _MODULUS


def file_checksum(sums: Mapping[int, int], file: int) -> int:
    """Return a file's checksum, given the sum of its batches' checksums."""
    return sums.get(file, 0) % _MODULUS
