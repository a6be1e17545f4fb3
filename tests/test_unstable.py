"""The behaviour that lrpipe relies on, in the parts of Polars that any release may change."""

import errno
import re
from datetime import date
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest
from polars.exceptions import ColumnNotFoundError, PanicException, PolarsError

from lrpipe import unstable
from tests.support import ROOT, damaged_files, write

ROWS = pl.DataFrame({"x": [3.0, None, 1.0], "odd name": [1, 2, 3], "d": [date(2024, 1, day) for day in (30, 31, 1)]})


def test_a_query_keeps_the_rows_in_order_and_compares_a_date_with_text():
    plan = unstable.query_rows(ROWS, """SELECT x * "odd name" AS product, d >= '2024-01-31' AS late FROM rows""")
    assert plan.collect().rows() == [(3.0, False), (None, True), (3.0, False)]


def test_a_query_gives_its_types_without_being_run():
    plan = unstable.query_rows(pl.DataFrame({"s": ["no number"]}), "SELECT cast(s AS double) FROM rows")
    assert plan.collect_schema().dtypes() == [pl.Float64]
    with pytest.raises(PolarsError):
        plan.collect()


@pytest.mark.parametrize("sql", ["absent", "x +", "no_such_function(x)"])
def test_a_bad_query_raises_a_polars_error(sql):
    with pytest.raises(PolarsError):
        unstable.query_rows(ROWS, f"SELECT {sql} FROM rows").collect_schema()


@pytest.mark.parametrize("sql", ["x", "7", "ln(x) + 1", "coalesce(x, 0)", "case when x > 1 then x else 0 end"])
def test_a_formula_of_one_row_is_row_separable(sql):
    assert unstable.is_row_separable(pl.sql_expr(sql)) is True


@pytest.mark.parametrize("sql", ["avg(x)", "x - avg(x)", "sum(x) over (partition by d)", "lag(x) over (order by d)"])
def test_an_aggregate_or_a_window_is_not_row_separable(sql):
    assert unstable.is_row_separable(pl.sql_expr(sql), ROWS.schema) is False


def test_a_list_of_values_is_row_separable_once_the_types_are_given():
    expression = pl.sql_expr("x in (1.0, 2.0)")
    with pytest.raises(ColumnNotFoundError):
        unstable.is_row_separable(expression)
    assert unstable.is_row_separable(expression, ROWS.schema) is True


def test_every_row_has_arrived_in_order_and_in_batches_when_the_sink_returns():
    pl.DataFrame({"n": range(300_000)}).write_parquet("d.parquet", row_group_size=10_000)
    batches = []
    unstable.sink_batches(pl.scan_parquet("d.parquet"), batches.append)
    assert len(batches) > 1
    assert pl.concat(batches)["n"].to_list() == list(range(300_000))


def test_the_sink_raises_if_a_reader_fails_or_panics():
    for content in damaged_files():
        write("t/b.parquet", content)
        with pytest.raises((PolarsError, PanicException)):
            unstable.sink_batches(pl.scan_parquet("t/*.parquet"), lambda batch: None)


def test_the_sink_raises_if_a_batch_cannot_be_kept():
    def take(batch):
        raise OSError(errno.ENOSPC, "the disk is full")

    with pytest.raises(OSError, match="the disk is full"):
        unstable.sink_batches(ROWS.lazy(), take)


def test_int128_reads_long_whole_numbers_exactly_and_no_others():
    numbers = [-(2**63), 2**53 + 1, 2**64 - 1, 10**30 + 1]
    values = pl.Series([*map(str, numbers), "1.5", str(2**127)]).cast(unstable.Int128, strict=False)
    assert values.to_list() == [*numbers, None, None]
    assert pl.select(pl.lit(values.head(4)) + 1).to_series().to_list() == [number + 1 for number in numbers]
    assert pl.Series([2**64 - 1], dtype=pl.UInt64).cast(unstable.Int128()).item() == 2**64 - 1


@pytest.mark.parametrize("dtype", [unstable.Int128, unstable.UInt128])
def test_integers_of_128_bits_reach_arrow_exactly_as_decimals(dtype):
    values = pl.Series([10**37 + 1, None], dtype=dtype)
    assert values.dtype == dtype and values.dtype.is_integer()
    assert values.cast(pl.Decimal(38, 0)).to_arrow().to_pylist() == [Decimal(10**37 + 1), None]


def test_a_pandas_period_is_an_extension_and_the_integer_that_stores_it_is_not():
    pd.DataFrame({"month": pd.period_range("2020-01", periods=2, freq="M"), "n": [600, 601]}).to_parquet("d.parquet")
    assert [isinstance(dtype, unstable.BaseExtension) for dtype in pl.read_parquet("d.parquet").dtypes] == [True, False]


def test_a_frame_takes_a_height_beside_its_columns():
    assert pl.DataFrame([pl.Series("x", [1, 2, 3])], height=3).rows() == [(1,), (2,), (3,)]


def test_no_other_module_takes_these_from_polars():
    direct = re.compile(r"pl\.(U?Int128|BaseExtension|SQLContext)|(?<!unstable)\.(sink_batches|is_row_separable)\(")
    found = [path.name for path in ROOT.glob("lrpipe/**/*.py") if direct.search(path.read_text(encoding="utf-8"))]
    assert found == ["unstable.py"]
