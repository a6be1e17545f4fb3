from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from lrpipe import DataError
from tests.support import held_out, sample, write


def rows_of(result):
    return result.predictions["row"].to_list()


@pytest.mark.parametrize("share", [0.1, 0.2, 0.3, 1 / 3, 0.75])
def test_random_hits_the_share_and_keeps_sides_when_rows_are_appended(fit, share):
    short, long = (fit(sample(1000)[:count], split={"test": share}) for count in (503, 1000))
    assert abs(short.metrics["rows_test"] - 503 * share) <= 1
    assert rows_of(short) == [row for row in rows_of(long) if row < 503]


def test_random_depends_on_the_seed_but_not_on_features_filter_or_format(fit):
    sample().write_csv("d.csv")
    sample().write_parquet("d.parquet", row_group_size=33)
    usual, split = rows_of(fit(sample(), split={})), {"test": 0.2}
    assert rows_of(fit("d.csv", split=split, features=["b"])) == usual
    assert rows_of(fit("d.parquet", split={"folds": 3})) == usual
    assert set(rows_of(fit(sample(), split=split, load={"where": "b > 0"}))) < set(usual)
    assert rows_of(fit(sample(), split={"seed": 1})) != usual


def test_a_new_file_leaves_the_others_sides_alone(fit):
    for name in "bc":
        write(f"days/{name}.csv", sample(100).write_csv())
    before = rows_of(fit("days", split={}))
    assert before[:20] != [row - 100 for row in before[20:]]
    write("days/a.csv", sample(100).write_csv())
    assert [row - 100 for row in rows_of(fit("days", split={}))[20:]] == before


def test_a_group_stays_on_one_side_however_its_key_is_stored(fit):
    data = sample(2000).with_columns(key=pl.int_range(2000) % 500)
    split = {"method": "group", "column": "key"}
    result = fit(data, split=split)
    train, test = held_out(result, data)
    assert not set(train["key"]) & set(test["key"])
    assert 0.15 < test.height / 2000 < 0.25
    for dtype in (pl.Float64, pl.String, pl.UInt16):
        assert rows_of(fit(data.cast({"key": dtype}), split=split)) == rows_of(result)
    assert set(held_out(fit(data.reverse(), split=split), data.reverse())[1]["key"]) == set(test["key"])


def test_keys_too_long_for_a_float_stay_apart(fit):
    data = sample().with_columns(key=pl.int_range(400) + 2**60)
    data.write_csv("d.csv")
    result = fit("d.csv", split={"method": "group", "column": "key"}, validate={"columns": {"key": {"unique": True}}})
    assert rows_of(result) == rows_of(fit(data, split={"method": "group", "column": "key"}))


def test_time_holds_out_the_latest_and_never_cuts_a_tie(fit, small_batches):
    small_batches()
    data = sample().with_columns(t=pl.Series([date(2020, 1, 1) + timedelta(days=k % 100) for k in range(400)]))
    train, test = held_out(fit(data, split={"method": "time", "column": "t", "test": 0.201}), data)
    assert train["t"].max() < test["t"].min()
    assert test.height == 80


def test_after_a_date_means_after_all_of_that_day(fit):
    data = sample(48).with_columns(t=pl.Series([datetime(2020, 1, 1) + timedelta(hours=k) for k in range(48)]))
    assert rows_of(fit(data, split={"method": "time", "column": "t", "after": "2020-01-01"})) == list(range(24, 48))


def test_time_is_close_to_the_share_with_more_times_than_are_counted_exactly(fit):
    data = sample(300_000).with_columns(t=np.random.default_rng(0).random(300_000) * 1e9)
    assert abs(fit(data, split={"method": "time", "column": "t"}).metrics["rows_test"] - 60_000) < 30


def test_own_labels(fit):
    data = sample(8).with_columns(part=pl.Series(["train", "Test", "TRAIN", "test", *["train"] * 4])).drop("g")
    assert rows_of(fit(data, split={"method": "column", "column": "part"})) == [1, 3]
    with pytest.raises(DataError, match='row 2, column "part": "valid" is neither'):
        fit(data.with_columns(pl.col("part").replace("Test", "valid")), split={"method": "column", "column": "part"})


def test_an_empty_side_is_refused(fit):
    data = sample().with_columns(t=pl.int_range(400))
    with pytest.raises(DataError, match="holds out none"):
        fit(data, split={"method": "time", "column": "t", "after": 1000})
    with pytest.raises(DataError, match="no rows to train on"):
        fit(data, split={"method": "time", "column": "t", "after": -1})


def test_time_cuts_at_the_nearest_side_of_a_tie(fit):
    data = sample().with_columns(year=2020 + pl.int_range(400) // 100)
    assert rows_of(fit(data, split={"method": "time", "column": "year"})) == list(range(300, 400))


def test_a_key_keeps_its_side_when_a_spreadsheet_strips_its_zeros(fit):
    data, split = sample().with_columns(key=pl.int_range(400)), {"method": "group", "column": "key"}
    assert rows_of(fit(data.with_columns(pl.col("key").cast(str).str.zfill(5)), split=split)) == rows_of(
        fit(data, split=split)
    )
