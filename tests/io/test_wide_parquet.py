"""A row group of more than ten million cells is decoded in stripes, kept from the head and screened by its bounds."""

import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from lrpipe import DataError
from lrpipe.io.files import LocalDisk
from lrpipe.io.parquet import open_parquet
from lrpipe.io.table import AS_TEXT

ROWS, COLUMNS = 104_000, 100


@pytest.fixture(scope="module")
def wide():
    random = np.random.default_rng(0)
    x = random.normal(50, 3, (ROWS, COLUMNS))
    frame = pl.DataFrame(x, schema=[f"x{at}" for at in range(COLUMNS)])
    return frame.with_columns(y=x @ random.normal(size=COLUMNS) + random.normal(size=ROWS))


def saved(frame):
    frame.write_parquet("d.parquet", compression="uncompressed", row_group_size=ROWS)
    return "d.parquet"


def with_cell(frame, name, row, value):
    return frame.with_columns(frame[name].clone().scatter(row, value))


def test_the_fit_is_lapacks_on_the_rows_not_held_out(fit, wide):
    result = fit(saved(pl.concat([wide, wide.head(500)])), split={"test": 0.2})
    train = np.delete(np.vstack([wide.to_numpy(), wide.head(500).to_numpy()]), result.predictions["row"], axis=0)
    expected = np.linalg.lstsq(np.column_stack([np.ones(len(train)), train[:, :-1]]), train[:, -1])[0]
    assert_allclose(result.coefficients["estimate"], expected, rtol=1e-7)
    spread = result.model.ranges["x77"]
    assert (spread.low, spread.high) == (train[:, 77].min(), train[:, 77].max())


def test_every_bad_cell_is_found(fit, wide):
    cells = {"x3": (90_000, np.nan), "x40": (5, None), "x70": (50_000, np.inf), "x99": (103_999, 100.5)}
    for name, cell in cells.items():
        wide = with_cell(wide, name, *cell)
    rules = {"columns": {"x99": {"in_range": [0, 100]}, "x98": {"in_range": [0, 100]}}, "on_failure": "drop"}
    assert fit(saved(wide), validate=rules).rejected["row"].to_list() == [5, 50_000, 90_000, 103_999]


@pytest.mark.parametrize(
    ("load", "message"),
    [({"derive": {"x1": "x1 + 1000"}}, "fails in_range"), ({"null_values": [42]}, 'row 8, column "x1".*is missing')],
)
def test_a_column_that_changes_after_reading_is_screened_again(fit, load, message):
    frame = pl.DataFrame({"x1": np.arange(20.0), "y": np.arange(20.0) ** 2})
    with pytest.raises(DataError, match=message):
        fit(saved(with_cell(frame, "x1", 7, 42.0)), load=load, validate={"columns": {"x1": {"in_range": [0, 100]}}})


def test_the_kept_rows_are_not_sent_to_a_cluster(wide):
    table = open_parquet(LocalDisk().file(saved(wide)), None)
    wanted = {name: at for at, name in enumerate(wide.columns)}
    assert table.head(wanted).frame.equals(wide.head(4096))
    (span,) = table.partitions(wanted, AS_TEXT)
    assert len(pickle.dumps(span)) < 100_000
    assert next(pickle.loads(pickle.dumps(span)).read()).frame.equals(wide)
