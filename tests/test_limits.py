"""Just past each limit, at its real size, the command refuses in little time and memory."""

import json
import subprocess
import sys
import zipfile

import polars as pl
import pytest
import xlsxwriter

from lrpipe import limits
from tests.support import LRPIPE, cli, job, sample, write

CATEGORY = {"type": "categorical"}
# A process inherits its parent's peak of memory, so a small one stands between the tests and the command.
MEASURE = """
import json, resource, subprocess, sys
done = subprocess.run(sys.argv[1:], capture_output=True, text=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps([done.returncode, done.stderr, used.ru_utime, used.ru_maxrss * 1024]))
"""


def running(config):
    return "run", config, "--no-track"


def on_rows(rows=100_000, levels=None, **sections):
    """Run on a table of x, y and categories that have so many levels each."""
    row = pl.int_range(rows)
    pl.select(x=row % 7, y=row % 11, **{name: row % count for name, count in (levels or {}).items()}).write_parquet(
        "d.parquet"
    )
    return running(job(load={"path": "d.parquet"}, **{"features": ["x"], **sections}))


def on_file(path):
    return running(job(load={"path": str(path)}))


def forecast(horizon=1):
    return {"time": "t", "horizon": horizon}


def far_apart_times():
    rows = pl.DataFrame({"s": range(3000)}).join(pl.DataFrame({"t": [0, 1, 2, 90_000]}), how="cross")
    return running(job(rows.with_columns(y=1.5), forecast=forecast() | {"series": "s", "every": 1, "gaps": "zero"}))


def many_partitions():
    cli("run", job(sample()), "--no-track", "--out", "model")
    sample(6000).with_row_index("id").write_csv("new.csv")
    return "predict", "model", "new.csv", "--out", "scored/", "--partition-by", "id"


def workbook(far_cell="B2", padding=0):
    with xlsxwriter.Workbook("d.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "y")
        sheet.write(far_cell, 1)
    with (
        zipfile.ZipFile("d.xlsx", "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("pad", "w") as part,
    ):
        for _ in range(padding):
            part.write(bytes(10**6))
    return on_file("d.xlsx")


def aliases():
    lines = ["a0: &a0 [1, 1]", *(f"a{at}: &a{at} [{', '.join([f'*a{at - 1}'] * 9)}]" for at in range(1, 12))]
    return running(write("job.yaml", "\n".join(lines)))


PAST = {
    "CONFIG_BYTES": lambda: running(write("job.yaml", "# a remark\n" * 100_000)),
    "CONFIG_VALUES": aliases,
    "CONFIG_DEPTH": lambda: running(write("job.yaml", "a: " + "[" * 30 + "]" * 30)),
    "DEGREE": lambda: on_rows(features={"x": {"degree": 21}}),
    "FOLDS": lambda: on_rows(split={"folds": 101}),
    "CANDIDATES": lambda: on_rows(fit={"model": "ridge"}, search={"fit.alpha": list(range(1, 502))}),
    "LEVELS": lambda: on_rows(levels={"a": 4001}, features={"a": CATEGORY}),
    "ABSORBED_LEVELS": lambda: on_rows(
        20_100_000, {"a": 20_050_000}, features={"a": {"absorb": True}}, split={"test": 0}
    ),
    "ABSORBED_CELLS": lambda: on_rows(
        1_000_000, {"a": 400_000, "b": 997}, features={"a": {"absorb": True}, "b": CATEGORY}
    ),
    "TERMS": lambda: on_rows(levels={"a": 2600, "b": 2601}, features={"a": CATEGORY, "b": CATEGORY}),
    "HORIZON": lambda: on_rows(forecast=forecast(1001)),
    "HISTORY_CELLS": far_apart_times,
    "KNOWN_LEVELS": lambda: on_rows(levels={"t": 10**6, "a": 51}, forecast=forecast(), features={"a": CATEGORY}),
    "SLICES": lambda: on_rows(levels={"a": 30_000}, evaluate={"slices": ["a"]}),
    "PARTITIONS": many_partitions,
    "GROUP_CELLS": lambda: on_rows(levels={"a": 101, "b": 3000}, features={"a": CATEGORY}, fit={"by": "b"}),
    "FOLD_CELLS": lambda: on_rows(levels={"a": 2500}, features={"a": CATEGORY}, split={"folds": 5}),
    "CLUSTER_CELLS": lambda: on_rows(
        2_600_000, {"a": 997, "c": 10**7}, features={"a": CATEGORY}, evaluate={"std_errors": {"cluster": "c"}}
    ),
    "LINE_BYTES": lambda: on_file(write("d.csv", "x,y\n1,2\n" + "3" * 40_000_000 + ",4\n")),
    "WORKBOOK_BYTES": lambda: workbook(padding=501),
    "WORKBOOK_CELLS": lambda: workbook(far_cell="XFD1048576"),
}


@pytest.mark.parametrize("name", [name for name in vars(limits) if name.isupper()])
def test_a_job_past_a_limit_is_refused_in_seconds_and_within_the_budget(name):
    command = [sys.executable, "-c", MEASURE, *LRPIPE, *map(str, PAST[name]())]
    code, message, cpu_seconds, peak_bytes = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    print(f"{name}: {cpu_seconds:.1f} s, {peak_bytes / 1e9:.2f} GB")
    assert code in (2, 3) and str(getattr(limits, name)) in message.replace(",", ""), message
    assert cpu_seconds < 15
    assert peak_bytes < (2.5e9 if name == "ABSORBED_LEVELS" else 1e9)  # which takes holding that many to know
