"""Checksums of held-out rows, by which a later run can tell that it holds out the same ones."""

from collections.abc import Mapping

import numpy as np

from lrpipe.numeric import Array
from lrpipe.numeric.splitmix import splitmix64

MODULUS = 2**52  # so that every JSON reader holds a checksum exactly


def holdout_checksum(positions: Array, targets: Array) -> int:
    """A sum over rows, so those of batches add up. It changes if a row moves or its target does."""
    return int(splitmix64(splitmix64(positions) ^ (targets + 0.0).view(np.uint64)).sum()) % MODULUS


def reduced(checksums: Mapping[int, int], file: int) -> int:
    return checksums.get(file, 0) % MODULUS
