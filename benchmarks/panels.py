"""Absorbed categories against fixest and pyfixest, and quantile regression against statsmodels.

These peers validate and log nothing. Every fifth row is held out on both sides, so the estimates can be compared.
"""

import json
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
import yaml
from timing import LRPIPE, PEERS, ROUNDS, in_turn, ratio, spelt, timed
from workloads import WORK

ROWS, WORKERS, FIRMS = 10_000_000, 200_000, 2000


def panel(firm_of: Callable[[np.ndarray, np.random.Generator], np.ndarray]) -> pl.DataFrame:
    random = np.random.default_rng(0)
    worker = random.integers(0, WORKERS, ROWS)
    firm = firm_of(worker, random)
    effects = random.normal(size=WORKERS)[worker] + random.normal(size=FIRMS)[firm]
    x = random.normal(size=(5, ROWS)) + effects / 2
    y = 100 + np.array([1, -0.5, 0.25, 0, 2]) @ x + effects + random.normal(size=ROWS)
    return pl.DataFrame({f"x{at}": each for at, each in enumerate(x)} | {"worker": worker, "firm": firm, "y": y})


def any_firm(worker: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return random.integers(0, FIRMS, ROWS)


def rarely_the_next_firm(worker: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """One worker in twenty spends half of their rows at one of the next three firms."""
    home, step = random.integers(0, FIRMS, WORKERS), random.integers(1, 4, WORKERS) * (random.random(WORKERS) < 0.05)
    return (home[worker] + step[worker] * random.integers(0, 2, ROWS)) % FIRMS


def heavy_tails() -> pl.DataFrame:
    random = np.random.default_rng(0)
    x = random.normal(size=(12, 2_000_000))
    y = 100 + random.normal(size=12) @ x + random.standard_t(3, x.shape[1]) * (1 + np.abs(x[0]) / 2)
    return pl.DataFrame({f"x{at}": each for at, each in enumerate(x)} | {"y": y})


def written(name: str, make: Callable[[], pl.DataFrame]) -> Path:
    path = WORK / "data" / f"{name}.parquet"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        side = pl.when(pl.int_range(pl.len()) % 5 == 4).then(pl.lit("test")).otherwise(pl.lit("train"))
        make().with_columns(side=side).write_parquet(path)
    return path


def command(path: Path, name: str, **settings: object) -> list[object]:
    (WORK / f"{name}.yaml").write_text(yaml.safe_dump({"load": {"path": str(path)}, "target": "y", **settings}))
    return [*LRPIPE, "run", f"{name}.yaml", "--out", name]


def commands(path: Path, **settings: object) -> list[list[object]]:
    """The run that is timed, with the default split, and one on the peers' own rows."""
    return [
        command(path, "out", **settings),
        command(path, "same", split={"method": "column", "column": "side"}, **settings),
    ]


def against_fixest() -> None:
    features = {f"x{at}": {} for at in range(5)} | {"worker": {"absorb": True}, "firm": {"absorb": True}}
    for title, firm_of in (("Well connected", any_firm), ("Badly connected", rarely_the_next_firm)):
        path = written(firm_of.__name__, lambda firm_of=firm_of: panel(firm_of))
        ours, on_their_rows = commands(path, features=features, evaluate={"std_errors": {"cluster": "worker"}})
        # On the badly connected panel, pyfixest had not finished after a quarter of an hour.
        peers = {"pyfixest": [*PEERS, "pyfixest", path]} if firm_of is any_firm else {}
        if shutil.which("Rscript"):
            peers["fixest"] = ["Rscript", Path(__file__).with_name("fixest.R"), path]
        own, *others = in_turn([ours, *peers.values()], ROUNDS)
        timed(on_their_rows)
        x0 = pl.read_csv(WORK / "same/coefficients.csv").filter(term="x0").row(0, named=True)
        for peer, theirs in zip(peers, others, strict=True):
            found = json.loads(theirs[0].output.splitlines()[-1])
            gap = max(abs(found["x0"] / x0["estimate"] - 1), abs(found["std_error"] / x0["std_error"] - 1))
            print(f"| {title} | {peer} | {spelt(theirs)} | {spelt(own)} | {ratio(theirs, own):.1f}× | {gap:.0e} |")


def against_statsmodels() -> None:
    path = written("heavy_tails", heavy_tails)
    settings = {"features": [f"x{at}" for at in range(12)], "fit": {"model": "quantile", "quantile": 0.9}}
    ours, on_their_rows = commands(path, **settings)
    own, theirs = in_turn([ours, [*PEERS, "quantile", path]], ROUNDS)
    timed(on_their_rows)
    losses = [
        json.loads(text)["train_pinball"] for text in ((WORK / "same/metrics.json").read_text(), theirs[0].output)
    ]
    cells = [spelt(theirs), spelt(own), f"{ratio(theirs, own):.1f}×", f"{losses[0] / losses[1] - 1:+.0e}"]
    print(f"| The 0.9 quantile of 2M × 12 | statsmodels | {' | '.join(cells)} |")
