"""What `lrpipe.run` and `lrpipe.evaluate` return."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from lrpipe.io.mapped import MappedParquet
from lrpipe.runs.record import Record
from lrpipe.stages.evaluate import Evaluation
from lrpipe.stages.evaluate.assessment import Assessment
from lrpipe.stages.forecast import Outlook


@dataclass(frozen=True, repr=False, kw_only=True)
class _Saved:
    """The folder that something was saved in. Its mapped files stay its own, even if another run takes the folder."""

    folder: Path
    record: Record
    """What run.json holds."""
    predictions_file: MappedParquet

    @property
    def predictions(self) -> pl.DataFrame:
        """The `row`, `actual` and `prediction` of the held-out or judged rows, or a backtest's forecasts."""
        return self.predictions_file.read()


@dataclass(frozen=True, repr=False, kw_only=True)
class _SavedRun(_Saved):
    rejected_file: MappedParquet
    summary_html: str = ""

    @property
    def rejected(self) -> pl.DataFrame:
        """The rows that failed validation, each with its place and the reason."""
        return self.rejected_file.read()

    def _repr_html_(self) -> str:
        return self.summary_html


@dataclass(frozen=True, repr=False, kw_only=True)
class Result(_SavedRun, Evaluation):
    """An evaluated model, and its run folder."""

    def __repr__(self) -> str:
        scores = ""
        for name in ("train_r2", "test_r2", "test_rmse"):
            if self.metrics[name] is not None:
                scores += f", {name}={self.metrics[name]:.4g}"
        return f"Result({self.config.name!r}{scores}, folder={str(self.folder)!r})"


@dataclass(frozen=True, repr=False, kw_only=True)
class ForecastResult(_SavedRun, Outlook):
    """A forecast with its backtest, and its run folder."""

    def __repr__(self) -> str:
        return (
            f"ForecastResult({self.config.name!r}, test_mase={self.metrics['test_mase']}, folder={str(self.folder)!r})"
        )


AnyResult = Result | ForecastResult


@dataclass(frozen=True, repr=False, kw_only=True)
class AssessmentResult(_Saved, Assessment):
    """How a saved model did on new rows, and the folder that this was saved in."""

    def __repr__(self) -> str:
        return f"AssessmentResult(test_rmse={self.metrics['test_rmse']:.4g}, folder={str(self.folder)!r})"
