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
    """The date is a column of the file and not a folder, so that only its footer can rule it out."""
    day = START + timedelta(days=number)
    path = lake / f"{day}.parquet"
    if not path.exists():
        lake.mkdir(parents=True, exist_ok=True)
        (DAY.frame(number) if rows is None else rows).with_columns(date=day).write_parquet(path)
    return day


def linked(name: str, numbers: range) -> Path:
    """Return a lake of these days. Those before the start repeat one day's rows, which is quicker to write."""
    lake, store, old_rows = WORK / name, WORK / "data/days", DAY.frame()
    shutil.rmtree(lake, ignore_errors=True)
    lake.mkdir(parents=True)
    for number in numbers:
        file = f"{write_day(store, number, old_rows if number < 0 else None)}.parquet"
        (lake / file).symlink_to(store / file)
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


def nights() -> None:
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
    print(f"| The first night | {spelt(theirs)} | {spelt(first)} | {ratio(theirs[:1], first):.1f}× |")
    print(f"| The next night | {spelt(theirs)} | {spelt(ours)} | {ratio(theirs, ours):.1f}× |", flush=True)

    lakes = [linked(f"lake-{years}", range(363 - 365 * years, 363)) for years in (1, 4)]
    rounds = [[night(each, number, {"last": "90d"}, each.name) for each in lakes] for number in (363, *numbers)]
    for title, timings in (("first", rounds[:1]), ("next", rounds[1:])):
        one, four = map(list, zip(*timings, strict=True))
        print(f"| 90 days, the {title} night | {spelt(one)} | {spelt(four)} | {ratio(four, one):.2f}× |", flush=True)
