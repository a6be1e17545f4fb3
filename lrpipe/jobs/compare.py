"""What differs between runs."""

import csv
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lrpipe.config.metrics import METRICS
from lrpipe.errors import DataError
from lrpipe.runs import files
from lrpipe.runs.record import Record, read_json, read_record
from lrpipe.tracking import requests
from lrpipe.tracking.address import resolve
from lrpipe.tracking.client import client_for
from lrpipe.wording import first_line

_FILES = [files.RECORD, files.METRICS, files.COEFFICIENTS]
_MOST_FEATURES, _MOST_LEVELS = 20, 10


@dataclass(frozen=True)
class _Run:
    record: Record
    metrics: dict[str, float | None]
    estimates: dict[str, float | None]
    std_errors: dict[str, float | None]
    standardised: dict[str, float]
    levels: set[str]  # the terms that are a category's levels, or a curve's waves


def _read(folder: Path) -> _Run:
    record = read_record(folder)
    if record["status"] != "finished":
        raise DataError(f"{folder} holds a run that failed, so it has no metrics.", "Leave it out.")
    if "evaluated" in record:
        raise DataError(f"{folder} holds an evaluation, which fitted no model.", "Compare evaluations in lrpipe ui.")
    estimates, std_errors, standardised, levels = {}, {}, {}, set()
    try:
        with (folder / files.COEFFICIENTS).open(encoding="utf-8", newline="") as file:
            for row in csv.DictReader(file):
                term = " / ".join(list(row.values())[: list(row).index("term") + 1])  # after its group, if any
                estimates[term] = float(row["estimate"]) if row["estimate"] else None
                std_errors[term] = float(row["std_error"]) if row.get("std_error") else None
                if any(row["term"].count(mark) > row.get("feature", "").count(mark) for mark in "=~"):
                    levels.add(term)
                standardised[term] = float(row.get("std_estimate", row["estimate"]) or 0)
    except (OSError, ValueError, KeyError) as error:
        raise DataError(
            f"{folder / files.COEFFICIENTS}: {first_line(error)}.", "Restore it as lrpipe wrote it."
        ) from error
    return _Run(record, read_json(folder / files.METRICS), estimates, std_errors, standardised, levels)


def _gather(references: Sequence[str], most: int) -> list[_Run]:
    runs = []
    for reference in references:
        path = Path(reference)
        if (path / files.RECORD).exists() or ("/" in reference and path.exists()):
            runs.append(_read(path))
            continue
        with client_for(resolve()) as client, tempfile.TemporaryDirectory() as copies:
            folders = client.ask(requests.FetchRuns(reference, most, _FILES, copies))
            runs += [_read(Path(folder)) for folder in folders]
    return list({run.record["id"]: run for run in runs}.values())


def compare(references: Sequence[str], most: int) -> dict[str, Any]:
    """Return the runs side by side, with one entry for each run in each list.

    A metric's `best` holds places in those lists, and is empty where the runs do not compare.
    """
    runs = _gather(references, most)
    if len(runs) < 2:
        raise DataError("there is only one run to compare.", "Name two or more runs, or an experiment that has them.")
    settings = _side_by_side([run.record["parameters"] for run in runs])
    metrics = {
        name: values for name, values in _side_by_side([run.metrics for run in runs]).items() if set(values) != {None}
    }
    warnings, terms = _warnings(runs, settings), _terms(runs)
    return {
        "runs": [
            {"id": run.record["id"], "title": run.record["title"], "started": run.record["started"]} for run in runs
        ],
        "comparable": not warnings,
        "warnings": warnings,
        "settings": {key: values for key, values in settings.items() if len(set(values)) > 1},
        "metrics": {
            name: {"values": values, "best": [] if warnings else _best(name, values)}
            for name, values in metrics.items()
        },
        "coefficients": terms,
        "more_terms": len({term for run in runs for term in run.estimates}) - len(terms),
    }


def _side_by_side(mappings: list[dict[str, Any]]) -> dict[str, list[Any]]:
    return {
        key: [each.get(key) for each in mappings] for key in dict.fromkeys(key for each in mappings for key in each)
    }


def _warnings(runs: list[_Run], settings: dict[str, list[Any]]) -> list[str]:
    differences = {
        "used different data": [run.record["data"]["fingerprint"] for run in runs],
        "held out different rows": [run.record["data"]["held_out"] for run in runs],
        "predict different targets": settings["target.column"],
        "predict different quantiles, or a quantile and the mean": settings.get("fit.quantile", []),
        "weigh the rows differently": settings.get("fit.weights", []),
        "scored different rows": [(run.metrics["rows_train"], run.metrics.get("rows_unscored")) for run in runs],
    }
    found = [what for what, values in differences.items() if len(set(values)) > 1]
    if len(found) > 1 and found[-1] == "scored different rows":  # which follows from any of the others
        found.pop()
    return [f"The runs {what}, so their metrics do not compare." for what in found]


def _best(name: str, values: list[float | None]) -> list[int]:
    known = {at: value for at, value in enumerate(values) if value is not None}
    better = METRICS[name].better if name in METRICS else None
    if better is None or len(known) < 2:
        return []
    best = min(known.values()) if better == "lower" else max(known.values())
    return [at for at, value in known.items() if abs(value - best) <= 1e-7 * abs(best)]


def _terms(runs: list[_Run]) -> list[dict[str, Any]]:
    """Return the numbers' terms in their own order, and then the levels that moved most.

    A term's move is the range of its standardised estimates, and an absent one counts as 0.
    """
    sizes, levels = _side_by_side([run.standardised for run in runs]), {term for run in runs for term in run.levels}
    moves = {
        term: max(each or 0 for each in values) - min(each or 0 for each in values) for term, values in sizes.items()
    }
    ranked = sorted(moves, key=lambda term: -moves[term])
    features = set([term for term in ranked if term not in levels][:_MOST_FEATURES])
    shown = [*(term for term in moves if term in features), *[term for term in ranked if term in levels][:_MOST_LEVELS]]
    return [
        {
            "term": term,
            "estimates": [run.estimates.get(term) for run in runs],
            "std_errors": [run.std_errors.get(term) for run in runs],
            "moved": moves[term],
        }
        for term in shown
    ]
