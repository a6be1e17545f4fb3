"""What run.json says of a job that has read its data."""

import platform
from collections.abc import Sequence

import numpy as np
import polars as pl

from lrpipe.config.settings import Config
from lrpipe.config.writing import as_parameters
from lrpipe.inputs.source import Source
from lrpipe.jobs.job import Job, now
from lrpipe.runs.record import DataUsed, Record
from lrpipe.stages.evaluate.evaluation import Finding
from lrpipe.stages.evaluate.gates import GateResult
from lrpipe.version import VERSION


def record_of(job: Job, config: Config, source: Source, fingerprint: str, reused: int = 0) -> Record:
    """Return the record of a job that has finished, given how many of its files' scans were `reused`."""
    versions = {
        "lrpipe": VERSION,
        "python": platform.python_version(),
        "polars": pl.__version__,
        "numpy": np.__version__,
    }
    files = sum(table.file is not None for table in source.tables.values())
    data: DataUsed = {
        "name": source.name,
        "fingerprint": fingerprint,
        "files_read": files - reused,
        "files_reused": reused,
    }
    if source.opened.delta_versions:
        data["delta_versions"] = dict(source.opened.delta_versions)
    return {
        **job.start,  # type: ignore[typeddict-item]  # mypy wants the optional keys too
        "status": "finished",
        "ended": now(),
        "versions": versions,
        "data": data,
        "parameters": as_parameters(config),
    }


def with_verdicts(record: Record, gates: Sequence[GateResult], findings: Sequence[Finding]) -> Record:
    return {
        **record,
        "gates": [
            {"metric": each.metric, "value": each.value, "bounds": each.bounds, "passed": each.passed} for each in gates
        ],
        "gates_passed": all(each.passed for each in gates),
        "findings": [f"{each.text} {each.advice}" for each in findings],
    }
