"""What each command's `--json` holds. Scripts rely on these keys, so they may be added to but not changed."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lrpipe.jobs.forecast import Forecasted
    from lrpipe.jobs.predict import Scored
    from lrpipe.runs.result import AnyResult, AssessmentResult
    from lrpipe.stages.checked import Checked


def run(found: "AnyResult") -> dict[str, Any]:
    return {
        "folder": str(found.folder),
        **{key: found.record.get(key) for key in ("id", "name", "data", "gates", "promotion", "mlflow")},
        "metrics": found.metrics,
        "findings": found.findings,
        "coefficients": found.coefficients.to_dicts(),
    }


def checked(found: "Checked") -> dict[str, Any]:
    config, kinds = found.loaded.config, found.loaded.spec.kinds
    levels = found.scanned.level_totals()
    return {
        "name": config.name,
        "metrics": found.scanned.row_counts.metrics(),
        "failures": found.validation.failures,
        "findings": found.findings(),
        "features": [{"name": name, "kind": kinds[name], "levels": levels.get(name)} for name in config.all_features()],
    }


def scored(found: "Scored", out: Path) -> dict[str, Any]:
    return {"out": str(out), **vars(found)}


def forecasted(found: "Forecasted", out: Path) -> dict[str, Any]:
    return {
        "out": str(out),
        "model": found.model,
        "series": found.series,
        "rows": found.forecast.height,
        "findings": found.findings,
    }


def assessed(found: "AssessmentResult") -> dict[str, Any]:
    return {
        "folder": str(found.folder),
        "model": found.record["evaluated"],
        **{key: found.record.get(key) for key in ("id", "name", "data", "gates", "mlflow")},
        "metrics": found.metrics,
        "findings": found.findings,
        "drift": found.drift.to_dicts(),
    }
