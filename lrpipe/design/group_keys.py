"""Tables that have rows for each model of `fit.by`."""

import polars as pl

from lrpipe.design.basis import Layout
from lrpipe.numeric import Array
from lrpipe.stream.columns import free_name, label


def with_group_keys(frame: pl.DataFrame, layout: Layout, groups: Array) -> pl.DataFrame:
    """Return the frame with the `fit.by` columns in front, given each row's group."""
    keys = [
        pl.Series(free_name(label(name), frame.columns, "by_"), levels, pl.String).gather(groups)
        for name, levels in layout.keys.items()
    ]
    return pl.DataFrame([*keys, *frame])
