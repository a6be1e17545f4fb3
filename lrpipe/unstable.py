"""What lrpipe uses of Polars that Polars marks as unstable, and so may change in any release.

tests/test_unstable.py checks the behaviour that lrpipe relies on. The one use outside this module is
`DataFrame(height=...)` in tracking/pyfunc_loader.py, which is copied into logged models and cannot import it.
"""

from collections.abc import Callable

import polars as pl

# Whole numbers of 128 bits. The signed type holds every Int64 and every UInt64 exactly.
Int128 = pl.Int128
UInt128 = pl.UInt128

# The class of every extension type, such as a pandas period in a Parquet file.
BaseExtension = pl.BaseExtension


def query_rows(frame: pl.DataFrame, sql: str) -> pl.LazyFrame:
    """Return the plan of an SQL query, in which the frame is the table `rows`."""
    return pl.SQLContext(rows=frame, eager=False).execute(sql)


def is_row_separable(expression: pl.Expr, schema: pl.Schema | None = None) -> bool:
    """Return whether each row's value depends on that row alone.

    An `in` raises ColumnNotFoundError without the schema.
    """
    return expression.meta.is_row_separable(schema=schema)


def sink_batches(query: pl.LazyFrame, take: Callable[[pl.DataFrame], None]) -> None:
    """Run the query, and call `take` with each batch of its rows, in order. Any failure is raised."""
    query.sink_batches(take)  # collect_batches would end quietly if a reader panicked
