"""Column names: users' own, and the ones that lrpipe adds to a frame."""

from collections.abc import Collection

import numpy as np
import polars as pl

from lrpipe import unstable
from lrpipe.numeric import Array

# A row's id is its file's number, then its position among that file's rows.
ROW = "\x1frow"
POSITION_BITS = 40
POSITION = 2**POSITION_BITS - 1
# The fold of the training rows that a row is in, or HELD_OUT.
FOLD = "\x1ffold"
HELD_OUT = -1
# Where a rejected row is in its file, and why it failed.
LINE = "\x1fline"
REASON = "\x1freason"


def files_of(ids: Array) -> frozenset[int]:
    """Return the numbers of the files that some rows are in."""
    return frozenset(np.unique(ids >> POSITION_BITS).tolist())


def label(name: str) -> str:
    """Return the name that a column has inside a frame. `*` and `^...$` get a prefix, or Polars would match them."""
    is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
    return f"\x1e{name}" if is_pattern else name


def column(frame: pl.DataFrame, name: str) -> pl.Series:
    """Return the frame's column that a user knows by this name."""
    return frame.get_column(label(name))


def is_scalar(dtype: pl.DataType) -> bool:
    """Return whether a column of this type holds one plain value in each row."""
    return not (dtype.is_nested() or isinstance(dtype, pl.Binary | pl.Object | unstable.BaseExtension))


def free_name(name: str, taken: Collection[str], prefix: str) -> str:
    """Return the name, with the prefix added as often as it takes to differ from all that are taken."""
    while name in taken:
        name = prefix + name
    return name
