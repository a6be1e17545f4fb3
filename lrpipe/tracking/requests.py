"""What the MLflow process can be asked. Each request is a `Request[R]`, where R is the type of its reply."""

from dataclasses import dataclass
from typing import Generic, Literal, TypedDict, TypeVar

from lrpipe.runs.record import Holder, MlflowIds, Start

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
class LogPromotion(Request[MlflowIds]):
    """Act on a logged run's new decision about an alias, which its folder holds."""

    folder: str


@dataclass(frozen=True)
class MoveAlias(Request[str | None]):
    """Move an alias by hand, and return the version that held it."""

    name: str
    version: str
    alias: str
    pin: bool


@dataclass(frozen=True)
class FindHolder(Request[Holder | None]):
    """Return the version of a registered model that holds an alias, if any does."""

    name: str
    alias: str


class Fetched(TypedDict):
    file: str  # the copy of its model.json
    name: str | None  # in the registry, as is the version
    version: str | None
    run_id: str | None


@dataclass(frozen=True)
class FetchModel(Request[Fetched]):
    """Copy a logged model into a folder."""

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
