"""Every feature, timed through the command line and from Python, on shapes that nothing was tuned to."""

import gzip
import shutil
import sqlite3
import sys
from contextlib import closing
from datetime import date, timedelta

import numpy as np
import polars as pl
import yaml
from timing import LRPIPE, timed
from workloads import WORK, Shape

SIZES = (1700, 2_300_000)
FEATURES = [*(f"x{at}" for at in range(13)), "c0", "c1"]
OPTIONS = {name: {} for name in FEATURES}
DROP = {"on_failure": "drop", "max_dropped": 1}
RUNS = {
    "Parquet": {},
    "CSV": {"file": "csv"},
    "CSV, gzip": {"file": "csv.gz"},
    "CSV, all quoted": {"file": "quoted.csv"},
    "CSV with blank rows": {"file": "blank-rows.csv"},
    "Arrow IPC": {"file": "arrow"},
    "JSON Lines": {"file": "jsonl"},
    "Excel, up to 100,000 rows": {"file": "xlsx"},
    "SQLite": {"file": "db"},
    "decimal commas": {"file": "comma.csv", "load": {"decimal": ","}},
    "`unique`, shuffled text": {"validate": {"columns": {"code": {"unique": True}}}},
    "a pattern": {"validate": {"columns": {"code": {"str_matches": r"K\d+"}}}},
    "a tenth dropped": {"validate": {"columns": {"x0": {"less_than": 51.43}}, **DROP}},
    "time split": {"split": {"method": "time", "column": "day"}},
    "group split on text": {"split": {"method": "group", "column": "code"}},
    "5 folds": {"split": {"folds": 5}},
    "log target": {"target": {"column": "y", "transform": "log"}},
    "log target, lasso path": {"target": {"column": "y", "transform": "log"}, "fit": {"model": "lasso"}},
    "interactions": {"interactions": [["x0", "c0"], ["x1", "x2"], ["c0", "c1"]]},
    "Huber": {"fit": {"model": "huber"}},
    "HC3": {"evaluate": {"std_errors": "hc3"}},
    "clustered errors": {"evaluate": {"std_errors": {"cluster": "store"}}},
    "HAC errors": {"evaluate": {"std_errors": {"hac": "day"}}},
    "three smooths": {"features": OPTIONS | {name: {"smooth": True} for name in FEATURES[:3]}},
    "`search: auto`": {"search": "auto"},
    "`absorb`": {"features": OPTIONS | {"store": {"absorb": True}}},
    "`shrink`": {"features": OPTIONS | {"store": {"type": "categorical", "shrink": True}}},
    "a quantile": {"fit": {"model": "quantile", "quantile": 0.8}},
    "a model for each of 37 groups": {"features": FEATURES[:13], "fit": {"by": "c0"}},
    "slices and a refit": {"evaluate": {"slices": ["c0", "day"]}, "fit": {"refit": True}},
    "a forecast": {
        "load": {"derive": {"series": "floor(cast(substr(code, 2) as int) / 1000)"}},
        "features": [],
        "forecast": {"time": "day", "series": "series", "horizon": 7},
    },
    "mini-batch descent": {"fit": {"solver": "gd", "batch_size": 256}},
}


def files(rows: int) -> str:
    stem = WORK / "data" / f"features-{rows}"
    if not stem.with_suffix(".jsonl").exists():
        stem.parent.mkdir(parents=True, exist_ok=True)
        order = np.random.default_rng(0).permutation(rows)
        days = pl.Series([date(2020, 1, 1) + timedelta(days=day) for day in range(1000)]).gather(order % 1000)
        frame = Shape(rows, 13, (37, 4), 300).frame().with_columns(code="K" + pl.Series(order).cast(str), day=days)
        frame.write_parquet(f"{stem}.parquet")
        frame.write_ipc(f"{stem}.arrow")
        frame.write_csv(f"{stem}.csv")
        frame.write_csv(f"{stem}.quoted.csv", quote_style="always")
        frame.write_csv(f"{stem}.comma.csv", separator=";", decimal_comma=True)
        with open(f"{stem}.blank-rows.csv", "w") as file:
            for at, part in enumerate(frame.iter_slices(1000)):
                file.write(part.write_csv(include_header=at == 0) + "\n")
        with open(f"{stem}.csv", "rb") as plain, gzip.open(f"{stem}.csv.gz", "wb", 1) as packed:
            shutil.copyfileobj(plain, packed)
        frame.head(100_000).write_excel(f"{stem}.xlsx")
        with closing(sqlite3.connect(f"{stem}.db")) as database, database:
            database.execute(f"CREATE TABLE sales ({', '.join(frame.columns)})")
            values = frame.cast({"day": pl.String}).iter_rows()
            database.executemany(f"INSERT INTO sales VALUES ({', '.join('?' * frame.width)})", values)
        frame.write_ndjson(f"{stem}.jsonl")
    return str(stem)


def config(stem: str, file: str = "parquet", load: dict | None = None, **sections: object) -> str:
    query = {"database": f"sqlite:///{stem}.db", "query": "SELECT * FROM sales"}
    source = query if file == "db" else {"path": f"{stem}.{file}"}
    content = {"load": {**source, **(load or {})}, "target": "y", "features": FEATURES, **sections}
    (WORK / "feature.yaml").write_text(yaml.safe_dump(content))
    return "feature.yaml"


def by_command(*arguments: object) -> str:
    timing = timed([*LRPIPE, *arguments])
    return f"{timing.seconds:.1f} s, {timing.gigabytes:.1f} GB"


def from_python(statement: str) -> str:
    """The second call in one process, when the libraries and the MLflow process are up."""
    script = f"import time, lrpipe, polars as pl\nfor _ in 'ab':\n t = time.perf_counter(); {statement}\n"
    script += "print(time.perf_counter() - t)"
    return f"{float(timed([sys.executable, '-c', script]).output):.1f} s"


def every_feature(only: list[str] | None = None) -> None:
    stems = [files(rows) for rows in SIZES]
    by_command("run", config(stems[0]), "--out", "out")  # so that no row pays for making the MLflow store
    for name, sections in RUNS.items():
        if not only or name in only:
            cells = []
            for stem in stems:
                path = config(stem, **sections)
                cells += [by_command("run", path, "--out", "out"), from_python(f"lrpipe.run({path!r}, out='out')")]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
    rows: dict[str, list[str]] = {}
    for stem in stems if not only else ():
        for folder in ("out", "other"):
            by_command("run", config(stem), "--out", folder)
        scoring = f"lrpipe.load_model('out').predict(pl.read_parquet('{stem}.parquet'))"
        commands = {
            "`predict`, Parquet": (["predict", "out", f"{stem}.parquet", "--out", "scored.parquet"], scoring),
            "`predict`, CSV": (["predict", "out", f"{stem}.csv", "--out", "scored.csv"], None),
            "`predict --explain`": (
                ["predict", "out", f"{stem}.parquet", "--out", "scored.parquet", "--explain"],
                scoring[:-1] + ", explain=True)",
            ),
            "`evaluate`": (
                ["evaluate", "out", f"{stem}.parquet", "--out", "judged"],
                f"lrpipe.evaluate('out', '{stem}.parquet', out='judged')",
            ),
            "`check`": (["check", config(stem)], None),
            "`init`, CSV": (["init", f"{stem}.csv", "--target", "y"], None),
            "`compare`": (["compare", "out", "other"], None),
        }
        for name, (arguments, statement) in commands.items():
            rows.setdefault(name, []).extend([by_command(*arguments), from_python(statement) if statement else ""])
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    every_feature(sys.argv[1:])
