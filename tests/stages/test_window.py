import datetime
from pathlib import Path
from unittest import mock

import polars as pl
import pytest

import lrpipe
from lrpipe.config.periods import first_of
from tests.support import day, finding, job, sample, write, write_day

ROWS = pl.concat(sample(20, number).with_columns(date=day(number)) for number in range(1, 21))
WINDOW = {"as_of": day(15), "window": {"column": "date", "last": "10d"}}
NOT_PARQUET = b"PAR1 and no more"


def run(path, load=WINDOW, **sections):
    split = {"method": "time", "column": "date", "last": "3d"}
    config = {"load": {"path": path, **load}, "target": "y", "features": ["a"], "split": split, **sections}
    return lrpipe.run(config, track=False)


def assert_days_6_to_15(result):
    assert (result.metrics["rows_train"], result.metrics["rows_test"]) == (140, 60)
    held_out = ROWS.filter(pl.col("date").is_between(day(13), day(15)))
    assert sorted(result.predictions["actual"]) == pytest.approx(sorted(held_out["y"]))


def without_pages(path):
    """Damage a Parquet file's rows, and leave its footer."""
    content = bytearray(Path(path).read_bytes())
    content[4:200] = b"\xff" * 196
    write(path, bytes(content))


@pytest.mark.parametrize(
    ("length", "last", "first"),
    [("1d", "2026-03-31", "2026-03-31"), ("2w", "2026-03-14", "2026-03-01"), ("1mo", "2026-03-31", "2026-03-01"),
     ("1y", "2024-02-29", "2023-03-01"), ("99999y", "2026-01-01", "0001-01-02")],
)  # fmt: skip
def test_a_length_of_time_ends_with_its_last_day(length, last, first):
    assert str(first_of(length, datetime.date.fromisoformat(last))) == first


def test_a_window_is_whole_days_in_utc():
    late = ROWS.with_columns(date=pl.format("{}T01:59:59+02:00", pl.col("date") + pl.duration(days=1)))
    result = run(write("d.csv", late.write_csv()))
    assert_days_6_to_15(result)
    assert (result.metrics["rows_filtered"], finding(result, "missing_days")) == (200, None)


@pytest.mark.parametrize(
    ("folders", "load"),
    [
        ("date={:%Y-%m-%d}", {}),
        ("shop=1/Date={:%Y%m%d}", {"date_format": "%Y%m%d"}),
        ("year={0:%Y}/month={0:%m}/day={0:%d}", {"derive": {"date": "make_date(year, month, day)"}}),
    ],
)
def test_partitions_outside_the_window_are_never_opened(folders, load):
    for (date,), rows in ROWS.group_by("date"):
        path = write(f"lake/{folders.format(date)}/part.parquet", NOT_PARQUET)
        if day(6) <= date <= day(15):
            rows.drop("date").write_parquet(path)
    assert_days_6_to_15(run("lake", WINDOW | load))
    with pytest.raises(lrpipe.DataError, match="unreadable"):
        run("lake", WINDOW | load | {"as_of": day(16)})


@pytest.mark.parametrize(
    "dtype", [pl.Date, pl.String, pl.Datetime("ms"), pl.Datetime("ns"), pl.Datetime("us", "UTC")], ids=str
)
def test_files_are_ruled_out_by_their_statistics(dtype):
    for (date,), rows in ROWS.group_by("date"):
        rows.cast({"date": dtype}).write_parquet(path := write(f"lake/{date.day}.parquet", b""), row_group_size=8)
        if not day(6) <= date <= day(15):
            without_pages(path)
    assert_days_6_to_15(run("lake"))


@pytest.mark.parametrize("partitions", [None, ["date"]])
def test_a_delta_tables_files_are_ruled_out_by_its_log(partitions):
    for rows in (ROWS[:100], ROWS[300:]):
        rows.write_delta("table", mode="append", delta_write_options={"partition_by": partitions})
    for path in Path("table").rglob("*.parquet"):
        path.write_bytes(NOT_PARQUET)
    ROWS[100:300].write_delta("table", mode="append")
    assert_days_6_to_15(run("table"))


def test_an_empty_window_is_refused_with_its_days():
    write_day(1)
    with pytest.raises(lrpipe.DataError, match="no rows in the window from 2026-06-06 to 2026-06-15"):
        run("lake")


def test_a_row_with_no_date_is_not_passed_over_in_silence():
    path = write("d.csv", ROWS.with_columns(date=pl.when(pl.int_range(400) != 3).then("date")).write_csv())
    with pytest.raises(lrpipe.DataError, match='line 5, column "date": the value is missing'):
        run(path, split={})


@pytest.mark.parametrize(("load", "key"), [(WINDOW, "load.window"), ({}, "split.last")])
def test_numbers_are_not_taken_for_dates(load, key):
    with pytest.raises(lrpipe.DataError, match=f"holds numbers.*{key} needs dates"):
        run(write("d.csv", ROWS.with_columns(pl.col("date").dt.strftime("%Y%m%d")).write_csv()), load)


def test_missing_latest_days_get_a_finding_and_the_latest_that_exist_are_held_out():
    path = write("d.csv", ROWS[:300].write_csv())
    result = run(path, {"as_of": day(17), "window": {"column": "date", "last": "12d"}})
    assert_days_6_to_15(result)
    assert "missing its last 2 days" in finding(result, "missing_days")
    weekly = write("w.csv", ROWS.filter(pl.col("date").dt.weekday() == 1).write_csv())
    assert finding(run(weekly, {"as_of": day(20), "window": {"column": "date"}}), "missing_days") is None


@pytest.mark.parametrize("split", [{"test": 0.2}, {"method": "time", "column": "date", "last": "3d", "folds": 2}])
def test_the_saved_config_gives_the_same_model_after_the_file_has_grown(split):
    today = datetime.datetime.now(datetime.UTC).date()
    rows = ROWS.with_columns(pl.col("date") + (today - day(15)))
    config = job(rows[:300], load={"path": "job.csv", "window": WINDOW["window"]}, split=split)
    first = lrpipe.run(config, track=False)
    assert first.config.load.as_of == today and first.model.inputs == ["a", "b", "g"]
    assert f"as_of: '{today}'" in (first.folder / "config.yaml").read_text()
    rows.write_csv("job.csv")
    again = lrpipe.run(first.folder / "config.yaml", track=False)
    assert (again.folder / "model.json").read_bytes() == (first.folder / "model.json").read_bytes()


def test_current_date_is_the_runs_date_in_training_and_the_scoring_date_later(fit):
    rows = ROWS.with_columns(y=2.0 * (day(30) - pl.col("date")).dt.total_days())
    load = {"as_of": day(30), "derive": {"age": "CURRENT_DATE() - date"}, "where": "date > current_date - 15"}
    result = fit(rows, load=load, features=["age"])
    assert result.metrics["rows_train"] == 100
    assert result.model.predict(rows[:1], as_of=day(11))["prediction"][0] == pytest.approx(20)


def test_a_config_with_no_load_section_is_dated_when_it_runs():
    """A notebook or a service may have imported lrpipe days before."""
    with mock.patch("lrpipe.config.periods.datetime", wraps=datetime.datetime) as clock:
        clock.now.return_value = datetime.datetime(2031, 3, 4, tzinfo=datetime.UTC)
        result = lrpipe.run({"target": "y", "features": ["a"]}, ROWS, track=False)
    assert result.config.load.as_of == datetime.date(2031, 3, 4)
