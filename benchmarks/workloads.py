"""The benchmark's data sets and the config that lrpipe runs on each."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import yaml

WORK = Path(__file__).parent / "work"


@dataclass(frozen=True)
class Shape:
    rows: int
    numbers: int
    levels: tuple[int, ...] = ()
    groups: int = 0
    suffix: str = "parquet"

    def path(self, scale: int = 1) -> Path:
        """A file, or at a larger scale a folder of such files."""
        name = "x".join(map(str, [self.rows * scale, self.numbers, *self.levels, *[self.groups] * bool(self.groups)]))
        return WORK / "data" / (f"{name}.{self.suffix}" if scale == 1 else f"{name}-{self.suffix}")

    def frame(self, seed: int = 0) -> pl.DataFrame:
        """Correlated columns of unlike scale, rounded to four decimals as measurements are."""
        fixed, random = np.random.default_rng(0), np.random.default_rng(seed + 1)
        shared, y, columns = random.normal(size=self.rows), random.normal(size=self.rows), {}
        for at in range(self.numbers):
            values = random.normal(size=self.rows) + shared / 2
            y += values * fixed.normal() * (at % 5 < 3) * 2 / self.numbers**0.5
            columns[f"x{at}"] = (values * 10.0 ** (at % 3) + 50).round(4)
        for at, levels in enumerate(self.levels):
            codes = random.integers(0, levels, self.rows)
            y += fixed.normal(size=levels)[codes]
            columns[f"c{at}"] = pl.Series([f"level_{code}" for code in range(levels)]).gather(codes)
        if self.groups:
            columns["store"] = random.integers(0, self.groups, self.rows)
            y += fixed.normal(size=self.groups)[columns["store"]]
        return pl.DataFrame({**columns, "y": (y + 100).round(4)})

    def write(self, scale: int = 1) -> Path:
        """At a larger scale the one file is linked to many times, which saves disk and changes no cost."""
        path = self.path(scale)
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            staged = path.with_name("staged")
            if scale == 1:
                getattr(self.frame(), f"write_{self.suffix}")(staged)
            else:
                source = self.write()
                staged.mkdir()
                for copy in range(scale):
                    (staged / f"{copy}.{self.suffix}").hardlink_to(source)
            staged.rename(path)
        return path


@dataclass(frozen=True)
class Workload:
    title: str
    shape: Shape
    peer: str  # a function of peers.py
    target: float
    fit: dict[str, Any] = field(default_factory=dict)

    def config(self, name: str, scale: int = 1, **changes: Any) -> Path:
        columns = {f"x{at}": {"dtype": "float", "in_range": [-1e4, 1e4]} for at in range(self.shape.numbers)}
        content = {
            "load": {"path": str(self.shape.write(scale))},
            "validate": {"columns": {**columns, "y": {"dtype": "float", "greater_than": 0}}},
            "target": "y",
            "fit": self.fit,
            **changes,
        }
        path = WORK / f"{name}.yaml"
        path.write_text(yaml.safe_dump(content))
        return path


TALL = Shape(10_000_000, 20)
WORKLOADS = {
    "small": Workload("3,000 × 10, 3 categories, CSV", Shape(3000, 10, (28, 9, 5), suffix="csv"), "scikit_learn", 4),
    "parquet": Workload("10M × 20, Parquet", TALL, "polars_ds", 2.7),
    "csv": Workload("10M × 20, CSV", Shape(10_000_000, 20, suffix="csv"), "polars_ds", 2.3),
    "categories": Workload("5M × 10, categories of 1,000, 50 and 8", Shape(5_000_000, 10, (1000, 50, 8)), "glum", 4),
    "wide": Workload("500k × 500", Shape(500_000, 500), "polars_ds", 2),
    "lasso": Workload("3M × 50, lasso, 30 alphas × 5 folds", Shape(3_000_000, 50), "lasso_cv", 6, {"model": "lasso"}),
    "groups": Workload(
        "10M × 5, 10,000 groups", Shape(10_000_000, 5, groups=10_000), "polars_ds", 2.5, {"by": "store"}
    ),
    "groups15": Workload(
        "10M × 15, 10,000 groups", Shape(10_000_000, 15, groups=10_000), "polars_ds", 2, {"by": "store"}
    ),
    "descent": Workload("10M × 20, gradient descent", TALL, "sgd", 11, {"solver": "gd"}),
}
