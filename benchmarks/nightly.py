"""A nightly job on a lake of daily files: what the next night costs, and whether history adds to that."""

import json
import shutil
from datetime import date, timedelta
from pathlib import Path

import polars as pl
import yaml
from timing import LRPIPE, PEERS, ROUNDS, Timing, ratio, spelt, timed
from workloads import WORK, Shape

DAY = Shape(100_000, 14)  # with the target and the date, 16 columns
START = date(2026, 1, 1)


def write_day(lake: Path, number: int, rows: pl.DataFrame | None = None) -> date:
    day = START + timedelta(days=number)
    path = lake / f"{day}.parquet"
    if not path.exists():
        lake.mkdir(parents=True, exist_ok=True)
        (DAY.frame(number) if rows is None else rows).with_columns(date=day).write_parquet(path)
    return day


def linked(name: str, numbers: range, in_folders: bool = False) -> Path:
    """Return a lake of these days. Those before the start repeat one day's rows, which is quicker to write."""
    lake, store, old_rows = WORK / name, WORK / "data/days", DAY.frame()
    shutil.rmtree(lake, ignore_errors=True)
    lake.mkdir(parents=True)
    for number in numbers:
        day = write_day(store, number, old_rows if number < 0 else None)
        link = lake / (f"date={day}/part.parquet" if in_folders else f"{day}.parquet")
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(store / f"{day}.parquet")
    return lake


def night(lake: Path, number: int, window: dict[str, str], cache: str) -> Timing:
    """Add a day to the lake, and time the run for it."""
    columns = {f"x{at}": {"dtype": "float", "in_range": [-1e4, 1e4]} for at in range(DAY.numbers)}
    config = {
        "load": {"path": str(lake), "as_of": write_day(lake, number), "window": {"column": "date", **window}},
        "validate": {"columns": {**columns, "y": {"dtype": "float", "greater_than": 0}}},
        "split": {"method": "time", "column": "date", "last": "7d"},
        "target": "y",
    }
    (WORK / "nightly.yaml").write_text(yaml.safe_dump(config))
    return timed([*LRPIPE, "run", "nightly.yaml", "--out", "out"], cache=WORK / "caches" / cache)


def next_night() -> None:
    shutil.rmtree(WORK / "caches", ignore_errors=True)
    numbers = range(364, 364 + ROUNDS)
    lake = linked("lake", range(363))
    timed([*LRPIPE, "run", Path(__file__).parents[1] / "configs/textbook.yaml"])  # makes the MLflow store
    first, ours, theirs = [night(lake, 363, {}, "all")], [], []
    for number in numbers:
        ours.append(night(lake, number, {}, "all"))
        theirs.append(timed([*PEERS, "polars_ds_nightly", lake]))
        mse = [json.loads(text)["test_mse"] for text in ((WORK / "out/metrics.json").read_text(), theirs[-1].output)]
        assert abs(mse[0] / mse[1] - 1) < 1e-9, mse
    print(f"| The first night | {spelt(theirs)} | {spelt(first)} | {ratio(theirs, first * len(theirs)):.1f}× |")
    print(f"| The next night | {spelt(theirs)} | {spelt(ours)} | {ratio(theirs, ours):.1f}× |", flush=True)


def with_more_history() -> None:
    for title, in_folders in (("`date=` folders", True), ("their footers", False)):
        shutil.rmtree(WORK / "caches", ignore_errors=True)
        lakes = [linked(f"lake-{years}", range(363 - 365 * years, 363), in_folders) for years in (1, 4)]
        numbers = range(363, 364 + ROUNDS)
        rounds = [[night(lake, number, {"last": "90d"}, lake.name) for lake in lakes] for number in numbers]
        one, four = map(list, zip(*rounds[1:], strict=True))
        print(f"| {title} | {spelt(one)} | {spelt(four)} | {ratio(four, one):.2f}× |", flush=True)
