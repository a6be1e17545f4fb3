"""run.json, which marks a folder as a run, and the rule for where a run folder may go."""

import json
import re
from pathlib import Path
from typing import Any, Literal, NotRequired, cast

from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from lrpipe.errors import ConfigError, DataError
from lrpipe.runs import files
from lrpipe.runs.atomic import whole_file
from lrpipe.wording import first_line, listed

FORMAT = 1
_ADVICE = "Give the folder of a run, as lrpipe wrote it."


class Evaluated(TypedDict):
    """The saved model that `lrpipe evaluate` judged."""

    reference: str
    name: str | None
    version: str | None
    run_id: str | None


class Start(TypedDict):
    """What is known of a run before any data is read."""

    format: int
    id: str
    name: str
    title: str
    started: str
    config: str | None  # the file, if there was one
    user: str | None
    git_commit: str | None
    tracking_uri: str | None
    tracking_typed: NotRequired[bool]  # whether the URI was an override, which wins over MLflow's variables
    tracking_file: NotRequired[str]  # the way from the run's folder to a SQLite store, which holds if both are moved
    register: str | None
    searched: list[str]
    tags: NotRequired[dict[str, str]]
    evaluated: NotRequired[Evaluated]  # only if the run judged a saved model, and fitted none


class DataUsed(TypedDict):
    name: str
    fingerprint: str
    files_read: NotRequired[int]
    files_reused: NotRequired[int]
    held_out: NotRequired[str]  # a checksum of the held-out rows, once they have been scored
    delta_versions: NotRequired[dict[str, int]]


class Input(TypedDict):
    name: str
    required: bool


class GateOutcome(TypedDict):
    metric: str
    value: float | None
    bounds: str
    passed: bool


class WindowUsed(TypedDict):
    column: str
    first: str
    held_out: dict[str, int]  # each day's checksum, if the split goes by the rows' places


class Period(TypedDict):
    """When a model's data is from. Days are ISO text."""

    as_of: str
    latest: dict[str, str | float]  # in each column that tells time
    window: NotRequired[WindowUsed]


Decision = Literal["promote", "keep", "refuse"]


class Promotion(TypedDict):
    alias: str
    holder: str | None  # the version that held the alias
    decision: Decision
    reason: str
    holder_as_of: NotRequired[str]
    holder_age_days: NotRequired[int]
    comparison: NotRequired[dict[str, float]]


class ModelIds(TypedDict, total=False):
    model_id: str
    version: str  # if it was registered
    is_retry: bool  # whether an earlier run had registered that version
    promoted: bool  # if it won, whether the alias moved


class MlflowIds(ModelIds):
    uri: str
    experiment_id: str
    run_id: str


class Record(Start):
    """What run.json holds."""

    status: Literal["finished", "failed"]
    ended: str
    versions: dict[str, str]
    data: DataUsed
    parameters: dict[str, str]
    error: NotRequired[str]  # only if it failed
    inputs: NotRequired[list[Input]]  # this and the next two only if it finished
    gates: NotRequired[list[GateOutcome]]
    gates_passed: NotRequired[bool]
    findings: NotRequired[list[str]]  # each with its advice
    forecast_keys: NotRequired[list[str]]  # of a forecast: the columns of its output that come before `step`
    period: NotRequired[Period]
    identity: NotRequired[str]  # the same for the same data and settings
    promotion: NotRequired[Promotion]
    mlflow: NotRequired[MlflowIds]  # once it has been logged


class Holder(TypedDict):
    """The registered version that holds an alias."""

    version: str
    pinned: bool
    as_of: str | None  # None if the release that made it had no such thing
    registered: str  # the day
    record: Record | None  # of its run, unless that has been deleted


def has_passed(record: Record) -> bool:
    return record["status"] == "finished" and record.get("gates_passed", True)


def slug(name: str) -> str:
    return re.sub(r"[^\w.-]+", "_", name)[:60].strip(".") or "run"


def as_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise DataError(f"{path}: {first_line(error)}.", _ADVICE) from error


def read_record(folder: Path) -> Record:
    path = folder / files.RECORD
    record = read_json(path)
    if not isinstance(record, dict) or not isinstance(record.get("format"), int) or "id" not in record:
        raise DataError(f"{path} is not lrpipe's.", _ADVICE)
    if record["format"] > FORMAT:
        raise DataError(
            f"{folder} has format {record['format']}, which is newer than this lrpipe's {FORMAT}.", "Upgrade lrpipe."
        )
    try:
        TypeAdapter(Record).validate_python(record, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise DataError(f"{path}, {key}: {first['msg'].lower()}.", "Restore it as lrpipe wrote it.") from None
    return cast(Record, record)


def write_record(folder: Path, record: Record) -> None:
    with whole_file(folder / files.RECORD, beside=folder.parent) as staged:
        staged.write_text(as_json(record), encoding="utf-8")


def earlier_run(folder: Path, new: Start) -> Record | None:
    """Return the run in a folder that a new one may replace, if there is one. Any other content is refused."""
    advice = "Choose another --out. lrpipe replaces only an earlier run."
    if folder.exists() and not folder.is_dir():
        raise ConfigError(f"{folder} is a file.", advice)
    if folder == Path.cwd():
        raise ConfigError(f"{folder} is the working folder.", "Give --out a folder of its own.")
    found = {str(path.relative_to(folder)) for pattern in ("*", f"{files.PLOTS}/*") for path in folder.glob(pattern)}
    found = {name for name in found if Path(name).name not in files.CARRIED}
    if not found:
        return None
    try:
        record = read_record(folder)
    except DataError:
        raise ConfigError(f"{folder} holds {listed(sorted(found), 3)}, and no earlier run.", advice) from None
    if strangers := sorted(found - files.OURS):
        raise ConfigError(f"{folder} holds {listed(strangers, 3)}, which no run wrote.", advice)
    if "evaluated" in new and "evaluated" not in record:
        raise ConfigError(f"{folder} holds a model's run, which an evaluation would replace.", "Choose another --out.")
    return record
