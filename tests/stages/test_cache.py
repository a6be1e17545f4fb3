"""A run that reuses scans gives what a cold run gives."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx

import lrpipe
from lrpipe.io.columnar import Columnar
from tests.support import day, estimates, sample, write, write_day

LAST_WEEK = {"method": "time", "column": "date", "last": "3d"}


def night(number, cache=True, load=None, **sections):
    window = {"as_of": day(number), "window": {"column": "date", "last": "10d"}}
    config = {
        "load": {"path": "lake", **window, "cache": cache, **(load or {})},
        "target": "y",
        "features": ["a", "b", "g"],
        "split": LAST_WEEK,
        **sections,
    }
    return lrpipe.run(config, track=False)


def files(result):
    return result.record["data"]["files_read"], result.record["data"]["files_reused"]


def like_a_cold_run(number, **settings):
    warm, cold = night(number, **settings), night(number, cache=False, **settings)
    assert files(cold)[1] == 0
    for name in ("model.json", "metrics.json", "coefficients.csv", "validation.json"):
        assert (warm.folder / name).read_bytes() == (cold.folder / name).read_bytes(), name
    assert_frame_equal(warm.predictions, cold.predictions)
    assert_frame_equal(warm.rejected, cold.rejected)
    assert_frame_equal(warm.diagnostics.values, cold.diagnostics.values)
    assert (warm.findings, warm.record["data"]["fingerprint"]) == (cold.findings, cold.record["data"]["fingerprint"])
    return warm


def entries():
    return sorted(Path(os.environ["LRPIPE_CACHE_DIR"]).rglob("*.entry"))


@pytest.fixture
def lake():
    return pl.concat(map(write_day, range(1, 14)))


@pytest.mark.parametrize(
    ("sections", "read"),
    [
        ({}, 2),  # the new day, and the one that is no longer held out
        ({"split": LAST_WEEK | {"folds": 2}, "fit": {"model": "lasso", "refit": True}}, 2),
        ({"split": {"method": "time", "column": "date", "test": 0.3}}, 2),
        ({"split": {"test": 0.2, "folds": 3}, "features": {"a": {"degree": 3}, "g": {}}}, 1),
        ({"split": {"method": "group", "column": "b"}, "features": ["a"], "fit": {"by": "g", "weights": "a"}}, 1),
    ],
)
def test_the_next_night_scans_only_what_is_new(lake, sections, read):
    assert files(night(12, **sections)) == (10, 0)
    assert files(like_a_cold_run(13, **sections)) == (read, 10 - read)


def test_old_files_are_not_decoded_and_the_fit_is_that_of_the_rows(monkeypatch):
    rows = pl.concat(write_day(number, sample(4000, number)) for number in range(1, 12))
    night(10)
    decoded, decode = set(), Columnar._decode
    monkeypatch.setattr(Columnar, "_decode", lambda table, *rest: decoded.add(table.name) or decode(table, *rest))
    result = night(11, features=["a", "b", "g"])
    # The first file's first rows show the columns' types.
    assert decoded == {f"lake/date={day(number)}/part.parquet" for number in (2, 8, 9, 10, 11)}
    train = rows.filter(pl.col("date").is_between(day(2), day(8)))
    design = np.column_stack([np.ones(train.height), train["a"], train["b"], *(train["g"] == each for each in "qrs")])
    assert list(estimates(result).values()) == approx(np.linalg.lstsq(design, train["y"].to_numpy())[0], rel=1e-9)


def test_a_correction_is_seen_though_it_keeps_the_size_and_the_time():
    for number in range(1, 11):
        write(f"lake/date={day(number)}/part.csv", sample(60, number).with_columns(a=pl.col("a").round()).write_csv())
    before, path = night(10), Path(f"lake/date={day(4)}/part.csv")
    status = path.stat()
    path.write_text(path.read_text().replace(",p,", ",q,"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    after = like_a_cold_run(10)
    assert files(after) == (1, 9) and estimates(after) != estimates(before)


@pytest.mark.parametrize("split", [LAST_WEEK, {"test": 0.2}])
def test_files_that_are_removed_renamed_or_moved_to_another_day(lake, split):
    night(12, split=split)
    shutil.rmtree(f"lake/date={day(4)}")
    Path(f"lake/date={day(5)}/part.parquet").rename(f"lake/date={day(5)}/other.parquet")
    Path(f"lake/date={day(6)}/part.parquet").rename(f"lake/date={day(12)}/late.parquet")
    assert files(like_a_cold_run(12, split=split)) == (2, 7)


@pytest.mark.parametrize(
    "change",
    [
        {"validate": {"columns": {"a": {"less_than": 70}}, "on_failure": "drop", "max_dropped": 0.5}},
        {"load": {"where": "b > -3"}},
        {"load": {"derive": {"a": "a * 2"}}},
        {"load": {"null_values": ["p"]}},
        {"features": {"a": {"degree": 2}, "b": {}, "g": {}}},
        {"split": LAST_WEEK | {"folds": 2}},
    ],
)
def test_a_changed_setting_reuses_nothing_and_then_everything(lake, change):
    night(12)
    assert files(like_a_cold_run(12, **change)) == (10, 0)
    assert files(like_a_cold_run(12, **change)) == (0, 10)


def test_a_formula_of_the_date_is_not_reused_on_another_date(lake):
    settings = {"load": {"derive": {"age": "current_date - date"}}, "features": ["a", "age"]}
    night(12, **settings)
    assert files(like_a_cold_run(13, **settings)) == (10, 0)


def test_files_of_many_days_are_scanned_again_only_when_the_window_or_the_cut_moves_through_them():
    for week in range(3):
        days = (sample(30, 100 + number).with_columns(date=day(number)) for number in range(7 * week - 6, 7 * week + 1))
        write(f"lake/{week}.csv", pl.concat(days).write_csv())
    window = {"window": {"column": "date", "last": "16d"}}
    night(12, load=window)
    assert files(like_a_cold_run(13, load=window)) == (2, 1)


def test_repeats_are_found_between_a_new_file_and_a_reused_one():
    for number in range(1, 12):
        write_day(number, sample(60, number).with_columns(id=pl.int_range(60) + 60 * (number % 9)))
    settings = {"validate": {"unique": ["id"], "on_failure": "drop", "max_dropped": 0.5}}
    night(9, **settings)
    assert like_a_cold_run(10, **settings).metrics["rows_dropped"] == 60
    assert like_a_cold_run(11, **settings).rejected["date"].dt.date().unique().to_list() == [day(11)]


def test_a_point_is_settled_by_a_file_that_is_reused():
    for number, price in enumerate(["987", "2.5", "1.234", "1.235", "3"], 1):
        write(f"lake/date={day(number)}/part.csv", f"a;y\n{price};{number}\n{number};7\n")
    settings = {"features": ["a"], "split": LAST_WEEK | {"last": "1d"}}
    night(4, **settings)
    assert files(like_a_cold_run(5, **settings)) == (2, 3)
    with pytest.raises(lrpipe.DataError, match="could mark decimals or thousands"):
        night(5, load={"window": {"column": "date", "last": "3d"}}, **settings)


@pytest.mark.parametrize("place", [0, 20, -5, None])
def test_a_damaged_cache_is_only_slower(lake, place):
    night(12, split={"test": 0.2}), night(12)
    for path in entries():
        content = bytearray(path.read_bytes())
        if place is not None:
            content[place] ^= 0xFF
        path.write_bytes(content[: len(content) // 2] if place is None else content)
    for split in (LAST_WEEK, {"test": 0.2}):
        assert files(like_a_cold_run(12, split=split)) == (10, 0)
        assert files(night(12, split=split)) == (0, 10)


def test_a_cache_that_cannot_be_written_is_done_without(lake, monkeypatch):
    monkeypatch.setenv("LRPIPE_CACHE_DIR", str(write("a-file", "")))
    assert files(night(12)) == files(night(12)) == (10, 0)


def test_jobs_at_once_agree_with_cold_runs(lake):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(night, [11, 12, 13, 12]))
    assert [each.metrics for each in results] == [night(each, cache=False).metrics for each in (11, 12, 13, 12)]


def test_the_cache_stays_within_its_bound_and_keeps_the_latest(lake, monkeypatch):
    monkeypatch.setattr("lrpipe.io.cache.MOST_BYTES", 40 * 16_000)
    for where in ("a > 0", "a > 1", "a > 2"):
        night(12, load={"where": where})
    assert len(entries()) == 40
    assert files(night(12, load={"where": "a > 2"})) == (0, 10)


def test_a_lone_file_leaves_nothing_in_the_cache(fit):
    fit(write("d.csv", sample().write_csv()))
    assert not entries()
