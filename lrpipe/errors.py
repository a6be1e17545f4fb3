"""The errors that users see, each with its exit code."""

from pathlib import Path
from typing import Any

from lrpipe.wording import without_secrets


class LrpipeError(Exception):
    """Says what went wrong and where, then on a new line what to do."""

    exit_code = 1
    result: Any = None  # the run's `Result`, when it was saved all the same
    folder: Path | None = None  # set when the rows that failed validation were saved

    def __init__(self, problem: str, advice: str = "") -> None:
        super().__init__(without_secrets(f"{problem}\n{advice}".rstrip()))


class ConfigError(LrpipeError):
    """A bad config or usage."""

    exit_code = 2


class DataError(LrpipeError):
    """Data or a model that is missing, unreadable or refused."""

    exit_code = 3


class NoRows(DataError):
    """A source that is there, but has no rows to give."""

    def with_way_out(self) -> "NoRows":
        """Return the error for a command that can be told to expect this."""
        return NoRows(str(self), "If a day without rows is to be expected, add --allow-empty.")


class TooManyLevels(DataError):
    """Categories that are too large for a column to each level. Some fits can then start again without those."""

    levels: dict[str, int]  # of each category, in the rows so far


class FitError(LrpipeError):
    """No trustworthy fit."""

    exit_code = 4


class GateError(LrpipeError):
    """A gate failed, or a promotion could not be judged. The run is saved and logged."""

    exit_code = 5


class TrackingError(LrpipeError):
    """MLflow could not be reached or refused the request."""

    exit_code = 6
