"""Eight smooths against mgcv's `bam`, and `search: auto` against gradient boosting, on 3M rows."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import yaml
from timing import LRPIPE, PEERS, ROUNDS, in_turn, ratio, spelt, timed
from workloads import WORK

ROWS = 3_000_000
NAMES = [f"x{at}" for at in range(8)]


def write() -> Path:
    path = WORK / "data" / "curves.parquet"
    if not path.exists():
        random = np.random.default_rng(0)
        x = np.vstack([random.uniform(-2, 2, (4, ROWS)), random.normal(size=(3, ROWS)), random.lognormal(size=ROWS)])
        y = np.sin(2 * x[0]) + x[1] ** 2 / 2 + np.abs(x[2]) + x[3] / 2 + np.tanh(2 * x[4]) + np.log(x[7]) / 2
        y += np.cos(x[5]) + x[0] * x[3] / 3 + random.normal(size=ROWS) + 100
        path.parent.mkdir(parents=True, exist_ok=True)
        pl.DataFrame({**dict(zip(NAMES, x, strict=True)), "y": y}).write_parquet(path)
    return path


def command(path: Path, **settings: object) -> list[object]:
    (WORK / "curves.yaml").write_text(yaml.safe_dump({"load": {"path": str(path)}, "target": "y", **settings}))
    return [*LRPIPE, "run", "curves.yaml", "--out", "out"]


def against_curve_fitters() -> None:
    path, smooths = write(), {"features": {name: {"smooth": True} for name in NAMES}}
    rivals = [("`search: auto`", {"search": "auto"}, "default boosting", [*PEERS, "boosting", path])]
    if shutil.which("Rscript"):
        # R gets the columns as raw doubles, which it reads faster than any table.
        pl.read_parquet(path).to_numpy().T.tofile(raw := path.with_suffix(".bin"))
        rivals.insert(0, ("Eight smooths", smooths, "`bam`", ["Rscript", Path(__file__).with_name("bam.R"), raw]))
    tenfold = WORK / "data" / "curves-tenfold"
    if not tenfold.exists():
        tenfold.mkdir()
        for copy in range(10):
            (tenfold / f"{copy}.parquet").hardlink_to(path)
    for title, settings, peer, theirs in rivals:
        ours, others = in_turn([command(path, **settings), theirs], ROUNDS)
        r2 = [json.loads(text)["test_r2"] for text in (others[0].output, (WORK / "out/metrics.json").read_text())]
        cells = [title, peer, spelt(others), spelt(ours), f"{ratio(others, ours):.1f}×", f"{r2[0]:.3f}, {r2[1]:.3f}"]
        print(f"| {' | '.join(cells)} | {spelt([timed(command(tenfold, **settings))])} |", flush=True)
