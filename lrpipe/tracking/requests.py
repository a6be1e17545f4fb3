"""What the MLflow process can be asked. Each request is a `Request[R]`, where R is the type of its reply."""

from dataclasses import dataclass
from typing import Generic, Literal, TypedDict, TypeVar

from lrpipe.runs.record import MlflowIds, Start

R = TypeVar("R")


class Request(Generic[R]):
    """Its fields and its reply travel as JSON, so paths are text."""


@dataclass(frozen=True)
class BeginRun(Request[None]):
    """Show the run as running."""

    start: Start


@dataclass(frozen=True)
class LogParameters(Request[None]):
    """Log the parameters that are known already, while the model is being fitted."""

    parameters: dict[str, str]


@dataclass(frozen=True)
class EndRun(Request[None]):
    """End a run that left no folder."""

    status: Literal["FAILED", "KILLED"]
    reason: str
    parameters: dict[str, str]


class Logged(TypedDict):
    ids: MlflowIds
    was_logged: bool  # before this request


@dataclass(frozen=True)
class LogFolder(Request[Logged]):
    """Feed MLflow from a run folder. Asked again, it adds only what is missing."""

    folder: str


@dataclass(frozen=True)
class FindHolder(Request[str | None]):
    """Return the version of a registered model that holds an alias, if any does."""

    name: str
    alias: str


@dataclass(frozen=True)
class FetchModel(Request[str]):
    """Copy a logged model into a folder, and return the path of its model.json."""

    reference: str
    into: str


@dataclass(frozen=True)
class FetchRuns(Request[list[str]]):
    """Copy some files of one run, or of an experiment's latest runs, and return a folder for each, oldest first."""

    reference: str
    most: int
    files: list[str]
    into: str


@dataclass(frozen=True)
class FindLatestExperiment(Request[str]):
    """Return the id of the experiment that has the newest run."""
