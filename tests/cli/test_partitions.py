import itertools
import json
import os
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from pathlib import Path

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import lrpipe
from tests.support import cli, sample, write


@pytest.fixture
def trained(fit):
    return fit(sample(), features=["a", "b"])


def score(trained, rows, name="new.parquet", out="out", **options):
    (rows.write_csv if name.endswith("csv") else rows.write_parquet)(name)
    return lrpipe.predict(trained.model, name, out, **{"partition_by": "k", **options})


def keyed(*keys, rows=60, seed=1):
    values = pl.Series("k", list(itertools.islice(itertools.cycle(keys), rows)))
    return sample(rows, seed).select("a", "b", values, id=pl.int_range(rows))


def snapshot(folder="out"):
    return {str(path): path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


@pytest.mark.parametrize(
    "keys",
    [
        ["a/b", "..", "../up", "x=y", "50%", "%2F", "a b+c", "é", "*", "NULL", "", None],
        ["007", "7"],
        [date(2026, 6, 30), date(2026, 7, 1), None],
        [datetime(2026, 6, 30), datetime(2026, 6, 30, 12, 30, 0, 500)],
        [datetime(2026, 6, 30, 12, tzinfo=UTC)],
        [-1, 2, None],
        [1.5, 2.0],
        [True, False],
    ],
)
def test_lrpipe_polars_and_duckdb_read_every_value_back(trained, small_batches, keys):
    small_batches()
    rows = keyed(*keys, rows=120)
    assert len(score(trained, rows).partitions) == len(keys) == len(os.listdir("out"))
    expected = trained.model.predict(rows)
    assert_frame_equal(pl.read_parquet("out").sort("id"), expected)
    ducks = duckdb.sql("select * from 'out/*/*.parquet' order by id").pl()
    if ducks["k"].dtype == pl.String and rows["k"].dtype != pl.String:  # DuckDB types few kinds of folder names
        ducks = duckdb.sql("select * from read_parquet('out/*/*', hive_partitioning=false) order by id").pl()
    assert ducks.to_dict(as_series=False) == expected.to_dict(as_series=False)
    lrpipe.predict(trained.model, "out", "again.parquet")
    assert pl.read_parquet("again.parquet").sort("id")["k"].to_list() == rows["k"].to_list()


def test_dates_in_text_name_their_folders_and_rows_keep_their_order(trained, small_batches):
    small_batches()
    score(
        trained,
        keyed("2026-06-30", "2026-07-01", None, rows=300).rename({"k": "My day"}),
        "n.csv",
        partition_by="my day",
    )
    assert sorted(os.listdir("out")) == ["My day=2026-06-30", "My day=2026-07-01", "My day=__HIVE_DEFAULT_PARTITION__"]
    found = pl.read_parquet("out").filter(pl.col("My day").dt.day() == 1)
    assert found["id"].to_list() == list(range(1, 300, 3))


def test_only_the_partitions_with_rows_are_replaced(trained):
    score(trained, keyed(1, 2))
    for path in ("out/notes.txt", "out/k=2/README.md", "out/k=2/_SUCCESS", "out/k=9/theirs.parquet"):
        write(path, "mine")
    before = snapshot()
    score(trained, keyed(2, 3, rows=10))
    changed = {name for name, content in snapshot().items() if content != before.get(name)}
    assert changed == {"out/k=2/predictions.parquet", "out/k=3", "out/k=3/predictions.parquet"}
    assert before.keys() <= snapshot().keys()
    assert pl.read_parquet("out/k=2/predictions.parquet").height == 5


@pytest.mark.parametrize(
    "theirs", ["k=2/predictions.parquet", "k=2/part-0.parquet", "k=2/h=1/0.parquet", "j=2/0.parquet"]
)
def test_another_programs_partitions_are_refused(trained, theirs):
    sample().write_parquet(write(f"out/{theirs}", ""))
    before = snapshot()
    with pytest.raises(lrpipe.ConfigError, match="Choose another --out"):
        score(trained, keyed(1, 2))
    assert snapshot() == before


def test_its_own_input_is_refused(trained):
    score(trained, keyed(1, 2))
    os.symlink("out/k=1/predictions.parquet", "link.parquet")
    for data in ("out", "out/k=1", "link.parquet"):
        with pytest.raises(lrpipe.ConfigError, match="is also an input"):
            lrpipe.predict(trained.model, data, "out", partition_by="k")


def test_one_partition_of_a_lake_is_scored_into_one_of_the_output(trained):
    sample().write_parquet(write("lake/day=2026-06-30/0.parquet", ""))
    found = lrpipe.predict(trained.model, "lake/day=2026-06-30", "out", partition_by="day", keep=["g"])
    assert found.partitions == ["day=2026-06-30"]
    assert pl.read_parquet("out").columns == ["g", "day", "prediction", "lower", "upper", "note"]


def test_a_failure_or_a_day_without_rows_replaces_nothing(trained, small_batches):
    small_batches()
    score(trained, keyed(1, 2))
    before = snapshot()
    with pytest.raises(lrpipe.DataError, match="line 402"):
        lrpipe.predict(
            trained.model, str(write("n.csv", keyed(1, 3, rows=400).write_csv() + "1\n")), Path("out"), partition_by="k"
        )
    with pytest.raises(lrpipe.DataError, match=r"is in out\.failed\.parquet"):
        score(trained, keyed(1, 3).with_columns(a=None))
    assert pl.read_parquet("out.failed.parquet")["note"].to_list() == ["a is missing"] * 60
    for out in ("out", "never"):
        assert score(trained, keyed(1).clear(), out=out, allow_empty=True).partitions == []
    assert snapshot() == before and not Path("never").exists()


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (keyed(*range(5001), rows=5001), {}, "over 5,000 partitions"),
        (keyed("x" * 300), {}, "too long"),
        (keyed([1]), {}, "of type List"),
        (keyed(1), {"partition_by": "kk"}, 'no column "kk"'),
        (keyed(1).rename({"k": "../k"}), {"partition_by": "../k"}, "cannot be part of a folder's name"),
        (keyed(1).rename({"k": "note"}), {"partition_by": "note"}, "has its own note"),
        (keyed(1).rename({"k": "lower"}), {"partition_by": "lower", "explain": True}, "has its own lower"),
        (keyed(1), {"out": "out.csv"}, "names a file"),
    ],
)
def test_what_cannot_be_partitioned_is_a_clear_error(trained, rows, options, message):
    with pytest.raises(lrpipe.LrpipeError, match=message):
        score(trained, rows, **options)
    assert not list(Path().glob("out*"))


def test_text_keeps_the_types_of_earlier_days_and_a_change_is_reported(trained):
    def day(number, **cells):
        rows = keyed(number).with_columns(**{name: pl.lit(text) for name, text in cells.items()})
        return score(trained, rows, "new.csv").changed_columns

    assert day(1, code="A7", price="1.5", count="1") == []
    assert day(2, code="7", price="2", count=None) == []
    assert pl.read_parquet("out").select("code", "price", "count").row(-1) == ("7", 2.0, None)
    assert day(3, code="7", price="2", count="many") == ["count"]


def test_more_partitions_than_open_files(trained):
    keyed(*range(300), rows=900).write_parquet("new.parquet")
    arguments = "predict", trained.folder, "new.parquet", "--out", "out", "--partition-by", "k", "--json"
    done = cli(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)))
    assert len(json.loads(done.stdout)["partitions"]) == 300
    assert pl.read_parquet("out")["id"].sort().to_list() == list(range(900))


def rows_of_each_partition():
    return pl.read_parquet("out").group_by("k").len().sort("k")["len"].to_list()


def test_a_kill_between_two_partitions_leaves_each_whole(trained):
    score(trained, keyed(1, 2, 3, rows=30))
    keyed(1, 2, 3, rows=60).write_parquet("new.parquet")
    program = (
        "import os, sys, lrpipe.cli\n"
        "def die(event, what):\n"
        "    if event == 'os.rename' and 'k=2' in str(what[1]):\n"
        "        os.kill(os.getpid(), 9)\n"
        "sys.addaudithook(die)\n"
        "lrpipe.cli.main()"
    )
    arguments = ["predict", trained.folder, "new.parquet", "--out", "out", "--partition-by", "k"]
    assert subprocess.run([sys.executable, "-c", program, *arguments]).returncode == -signal.SIGKILL
    assert rows_of_each_partition() == [20, 10, 10]
    score(trained, keyed(3, rows=5))
    assert not list(Path().glob(".lrpipe-*"))


def test_jobs_at_once_leave_each_partition_from_one_of_them(trained):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda n: score(trained, keyed(*range(40), rows=40 * n), f"{n}.parquet"), (2, 3, 7)))
    assert len(rows_of_each_partition()) == 40 and {*rows_of_each_partition()} <= {2, 3, 7}
