from functools import reduce
from operator import add
from pathlib import Path

import numpy as np
import polars as pl
from pytest import approx

from lrpipe.config.reading import read_config
from lrpipe.inputs.source import Workplace
from lrpipe.stages.fit import plan
from lrpipe.stages.load import load
from lrpipe.stages.scan.file_scan import Scanner
from lrpipe.stages.scan.storage import load_scan, save_scan
from lrpipe.stages.split import splitter
from lrpipe.stages.validate import validator
from lrpipe.stream.columns import FOLD, HELD_OUT, ROW, column

CONFIG = {"load": {"path": "lake"}, "target": "y", "features": ["x", "g"], "split": {"test": 0.2}}


def write_day(day, levels):
    random = np.random.default_rng(day)
    x = random.normal(1e6 * day, 1, 3000)
    Path("lake").mkdir(exist_ok=True)
    pl.DataFrame({"x": x, "g": random.choice(levels, 3000), "y": x + random.normal(size=3000)}).write_parquet(
        f"lake/{day}.parquet"
    )


def batches_and_bases():
    loaded = load(read_config(CONFIG), None, Workplace(Path()))
    validate, split = validator(loaded.config, loaded.spec, loaded.rules), splitter(loaded.config.split, None, None)
    return list(loaded.stream().then(validate).then(split).batches()), plan(loaded.config, loaded.spec.kinds).bases


def scan_of(batches, bases):
    return reduce(add, map(Scanner(bases, read_config(CONFIG).split, "y"), batches))


def test_saved_scans_add_up_to_the_scan_of_a_lake_that_has_since_gained_an_earlier_file():
    write_day(2, ["a", "b"])
    write_day(3, ["b", "é"])
    batches, bases = batches_and_bases()
    for number in (0, 1):
        save_scan(scan_of([each for each in batches if each.origin.number == number], bases), Path(f"{number}.npz"))
    write_day(1, ["c"])
    batches, bases = batches_and_bases()
    new = scan_of([each for each in batches if each.origin.number == 0], bases)
    merged = load_scan(Path("1.npz"), bases, 2) + new + load_scan(Path("0.npz"), bases, 1)

    train = pl.concat(each.frame for each in batches).filter(pl.col(FOLD) != HELD_OUT)
    (summary,) = merged.summaries
    counts = dict(zip(summary.layout.levels["g"], summary.counts("g"), strict=True))
    assert counts == dict(column(train, "g").value_counts().iter_rows())
    assert summary.moments().mean[0] == approx([column(train, name).mean() for name in "xy"], rel=1e-13)
    assert summary.moments().sd[0] == approx([column(train, name).std(ddof=0) for name in "xy"], rel=1e-12)
    cold = scan_of(batches, bases)
    assert (merged.row_counts, merged.totals) == (cold.row_counts, cold.totals)
    assert merged.row_counts.train == train.height == 7200
    assert merged.sample.rows().sort(ROW).equals(cold.sample.rows())
