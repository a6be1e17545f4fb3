"""run.json, which marks a folder as a run, and the rule for where a run folder may go."""

import json
import re
from pathlib import Path
from typing import Any

from lrpipe.errors import ConfigError, DataError
from lrpipe.runs.atomic import whole_file
from lrpipe.wording import first_line, listed

FORMAT = 1
PRIVATE = ("predictions.parquet", "rejected.parquet")  # users' rows, which are never uploaded
UPLOADED = (
    *("run.json", "config.yaml", "metrics.json", "model.json", "validation.json", "report.html"),
    *("coefficients.csv", "feature_tests.csv", "groups.csv", "candidates.csv", "history.csv"),
)
PLOTS = ("fit", "predicted", "residuals", "qq", "coefficients", "influence", "cost", "search", "groups", "time")
_OURS = {*PRIVATE, *UPLOADED, "plots", *(f"plots/{name}.svg" for name in PLOTS)}
CARRIED = (".gitignore", ".DS_Store")  # what DVC and Finder leave; kept when a run replaces another

Record = dict[str, Any]


def slug(name: str) -> str:
    return re.sub(r"[^\w.-]+", "_", name)[:60].strip(".") or "run"


def as_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise DataError(f"{path}: {first_line(error)}.", "Give the folder of a run, as lrpipe wrote it.") from error


def read_record(folder: Path) -> Record:
    record = read_json(folder / "run.json")
    if not isinstance(record, dict) or not isinstance(record.get("format"), int) or "id" not in record:
        raise DataError(f"{folder / 'run.json'} is not lrpipe's.", "Give the folder of a run, as lrpipe wrote it.")
    if record["format"] > FORMAT:
        raise DataError(
            f"{folder} has format {record['format']}, which is newer than this lrpipe's {FORMAT}.", "Upgrade lrpipe."
        )
    return record


def write_record(folder: Path, record: Record) -> None:
    with whole_file(folder / "run.json", beside=folder.parent) as staged:
        staged.write_text(as_json(record), encoding="utf-8")


def earlier_run(folder: Path) -> Record | None:
    """The run in a folder that a new one may replace. Any other content is refused."""
    advice = "Choose another --out. lrpipe replaces only an earlier run."
    if folder.exists() and not folder.is_dir():
        raise ConfigError(f"{folder} is a file.", advice)
    if folder == Path.cwd():
        raise ConfigError(f"{folder} is the working folder.", "Give --out a folder of its own.")
    found = {str(path.relative_to(folder)) for pattern in ("*", "plots/*") for path in folder.glob(pattern)}
    found = {name for name in found if Path(name).name not in CARRIED}
    if not found:
        return None
    try:
        record = read_record(folder)
    except DataError:
        raise ConfigError(f"{folder} holds {listed(sorted(found), 3)}, and no earlier run.", advice) from None
    if strangers := sorted(found - _OURS):
        raise ConfigError(f"{folder} holds {listed(strangers, 3)}, which no run wrote.", advice)
    return record
