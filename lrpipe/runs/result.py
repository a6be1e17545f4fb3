"""What `lrpipe.run` returns."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from lrpipe.runs import files
from lrpipe.runs.record import Record
from lrpipe.stages.evaluate import Evaluation


@dataclass(frozen=True, repr=False, kw_only=True)
class Result(Evaluation):
    """An evaluated model, and the run folder that it was saved in."""

    folder: Path
    record: Record
    """What run.json holds."""
    summary_html: str = ""

    @property
    def predictions(self) -> pl.DataFrame:
        """The held-out rows' `row`, `actual` and `prediction`."""
        return pl.read_parquet(self.folder / files.PREDICTIONS, glob=False)

    @property
    def rejected(self) -> pl.DataFrame:
        """The rows that failed validation, each with its place and the reason."""
        return pl.read_parquet(self.folder / files.REJECTED, glob=False)

    def __repr__(self) -> str:
        scores = ""
        for name in ("train_r2", "test_r2", "test_rmse"):
            if self.metrics[name] is not None:
                scores += f", {name}={self.metrics[name]:.4g}"
        return f"Result({self.config.name!r}{scores}, folder={str(self.folder)!r})"

    def _repr_html_(self) -> str:
        return self.summary_html
