"""What each command shows."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lrpipe.cli.terminal import say, table
from lrpipe.config.metrics import METRICS
from lrpipe.tracking.ui import is_server, runs_link
from lrpipe.wording import counted, figure, listed, not_read, shown

if TYPE_CHECKING:
    from lrpipe.jobs.forecast import Forecasted
    from lrpipe.jobs.predict import Scored
    from lrpipe.jobs.promote import Moved
    from lrpipe.runs.record import Promotion, Record
    from lrpipe.runs.result import AnyResult, AssessmentResult, ForecastResult, Result
    from lrpipe.stages.checked import Checked
    from lrpipe.stages.evaluate.evaluation import Finding
    from lrpipe.stages.evaluate.gates import GateResult
    from lrpipe.stages.validate.verdict import Failure

_MOST_TERMS = 24
_MOST_SLICES = 8
_COMPARED = (
    "test_mase",
    "test_pinball",
    "test_below",
    "test_r2",
    "test_rmse",
    "test_mae",
    "test_mse",
    "test_adj_r2",
    "cv_mse",
    "cv_pinball",
    "within_r2",
    "train_r2",
    "train_rmse",
    "rows_train",
    "rows_test",
)


def _rows(counts: Mapping[str, Any], failures: Sequence["Failure"]) -> None:
    names = ("rows_read", "rows_filtered", "rows_dropped", "rows_train", "rows_test")
    say("Rows: " + ", ".join(f"{counts[name]:,} {METRICS[name].label}" for name in names))
    for each in failures[:5]:
        say(f"  dropped {counted(each.rows, 'row')} whose {each.column} {each.complaint}", "yellow")


def _findings(findings: Sequence["Finding"]) -> None:
    for finding in findings:
        say(f"! {finding.text} {finding.advice}", "yellow")


def result(found: "AnyResult") -> None:
    from lrpipe.runs.result import ForecastResult

    if isinstance(found, ForecastResult):
        _forecast(found)
    else:
        _regression(found)
    _outcome(found.findings, found.gates, found.folder)


def _forecast(found: "ForecastResult") -> None:
    from lrpipe.report import forecast_tables as tables

    say(f"{found.config.name}: {tables.headline(found)}", "bold")
    _rows(found.metrics, found.validation.failures)
    say(tables.verdict(found))
    for each in filter(None, (tables.metrics(found), tables.worst_series(found, 3), tables.next_periods(found, 6))):
        table(*each)


def forecasted(found: "Forecasted", out: Path) -> None:
    say(f"Forecast {found.series:,} series into {out}: {counted(found.forecast.height, 'row')}")
    say(f"Model: {found.model}")
    _findings(found.findings)


def _regression(found: "Result") -> None:
    from lrpipe.report import model_tables, tables

    say(f"{found.config.name}: {tables.headline(found)}", "bold")
    _rows(found.metrics, found.validation.failures)
    if reused := found.record["data"].get("files_reused"):
        say(f"Files: {found.record['data']['files_read']:,} read, {reused:,} unchanged since an earlier run")
    for line in tables.selection_lines(found):
        say(line)
    if chosen := tables.auto(found):
        table(*chosen)
    if found.auto:
        say(tables.auto_note(found))
    if verdict := tables.verdict(found):
        say(verdict)
    table(*tables.metrics(found))
    table(*model_tables.terms(found, _MOST_TERMS))
    worst = tables.worst_groups(found, 3), tables.slices(found.slices, _MOST_SLICES)
    for more in filter(None, (model_tables.absorbed(found), *worst)):
        table(*more)


def assessed(found: "AssessmentResult") -> None:
    from lrpipe.jobs.load_model import Provenance
    from lrpipe.report import tables

    counts = found.metrics
    say(f"Model: {Provenance(**found.record['evaluated'])}", "bold")
    say(f"Rows: {counts['rows_read']:,} read, {counts['rows_filtered']:,} filtered out, {counts['rows_test']:,} judged")
    table(*tables.assessed(found))
    if slices := tables.slices(found.slices, _MOST_SLICES):
        table(*slices)
    _outcome(found.findings, found.gates, found.folder)
    _logged(found.record)


def _outcome(findings: Sequence["Finding"], gates: Sequence["GateResult"], folder: Path) -> None:
    say()
    _findings(findings)
    for gate in gates:
        say(
            f"Gate {gate.metric} {gate.bounds}: {'passed' if gate.passed else 'FAILED'}",
            "green" if gate.passed else "red",
        )
    say(f"Saved:  {shown(folder)}  (open report.html)")


def _logged(record: "Record") -> None:
    if not (ids := record.get("mlflow")):
        return
    if is_server(ids["uri"]):
        where = runs_link(ids["uri"], ids["experiment_id"], run=ids["run_id"])
    elif record.get("tracking_typed"):
        where = f"see it with: lrpipe ui --set {shlex.quote('track.uri=' + ids['uri'])}"
    else:
        where = "see it with: lrpipe ui"
    say(f"MLflow: run {ids['run_id']}  ({where})")


def tracking(found: "AnyResult") -> None:
    _logged(found.record)
    if not (ids := found.record.get("mlflow")):
        return
    if ids.get("is_retry"):
        say(f"Already registered: {found.record['register']} version {ids['version']} has the same data and settings")
    elif "version" in ids:
        say(f"Registered: {found.record['register']} version {ids['version']}")
    if promotion := found.record.get("promotion"):
        _promotion(promotion, ids.get("promoted", False))


def _promotion(promotion: "Promotion", has_moved: bool) -> None:
    if has_moved:
        say(f"Promoted to {promotion['alias']}: {promotion['reason']}.", "green")
    elif promotion["decision"] == "keep":
        say(f"Not promoted: {promotion['reason']}.")
    if "holder_as_of" in promotion:
        age = f"{counted(promotion['holder_age_days'], 'day')} old, as of {promotion['holder_as_of']}"
        say(f"The {promotion['alias']} {'was' if has_moved else 'is'} version {promotion['holder']}: {age}.")


def moved(found: "Moved") -> None:
    before = f", from version {found.previous}" if found.previous not in (None, found.version) else ""
    say(f"{found.name}@{found.alias} is now version {found.version}{before}.")
    if found.pinned:
        say("It is pinned: no run moves it until it is promoted again without --pin.")


def checked(found: "Checked") -> None:
    config = found.loaded.config
    say(f"{config.name}: the config and its data are fit to run.", "bold")
    _rows(found.scanned.row_counts.metrics(), found.validation.failures)
    _findings(found.findings())
    levels = found.scanned.level_totals()
    kinds = found.loaded.spec.kinds
    rows = [[name, counted(levels[name], "level") if name in levels else kinds[name]] for name in config.all_features()]
    if len(rows) > _MOST_TERMS:
        rows[_MOST_TERMS:] = [[f"and {len(rows) - _MOST_TERMS:,} more", ""]]
    if config.forecast:
        plan = found.history.plan
        say(f"Series: {len(found.history):,}, in steps of {plan.grid.name}, with a season of {plan.season}")
    if rows:
        table(["feature", "read as"], rows)


def scored(found: "Scored", out: Path) -> None:
    place = str(out) if found.partitions is None else f"{counted(len(found.partitions), 'partition')} of {out}"
    say(f"Scored {found.rows - found.unscored:,} of {counted(found.rows, 'row')} into {place}")
    say(f"Model: {found.model}")
    if found.passed_over:
        say(f"! {not_read(found.passed_over)}", "yellow")
    if found.unscored:
        say(f"! {counted(found.unscored, 'row')} could not be scored. The first is {found.first_unscored}.", "yellow")
    if found.noted:
        say(f"{found.noted:,} scored with a caution, such as an unseen level or an unusual value. See the column note.")
    if found.why_no_intervals:
        say(f"No intervals: {found.why_no_intervals}.")
    for name, how in found.drifted.items():
        say(f"! {name} has drifted: {how}.", "yellow")
    if found.changed_columns:
        say(
            f"! The folder's other partitions differ in {listed(found.changed_columns)}, by presence or by type. "
            "Score them again with these rows, or some readers will refuse the folder.",
            "yellow",
        )


def comparison(found: Mapping[str, Any]) -> None:
    numbers = [f"#{at}" for at in range(1, len(found["runs"]) + 1)]
    for number, run in zip(numbers, found["runs"], strict=True):
        say(f"{number}  {run['title']}  ({run['started'][:16].replace('T', ' ')} UTC)", "bold")
    for warning in found["warnings"]:
        say(f"! {warning}", "yellow")
    settings = [[key, *(value or "–" for value in values)] for key, values in _short_lists(found["settings"]).items()]
    table(["setting", *numbers], settings or [["(none differs)"]])
    metrics = [(name, found["metrics"][name]) for name in _COMPARED if name in found["metrics"]]
    table(
        ["metric (* best)" if found["comparable"] else "metric", *numbers],
        [
            [name, *(figure(value) + ("*" if at in each["best"] else " ") for at, value in enumerate(each["values"]))]
            for name, each in metrics
        ],
    )
    rows = [[each["term"], *map(_estimate, each["estimates"], each["std_errors"])] for each in found["coefficients"]]
    table(["estimate (std. error)", *numbers], rows)
    if found["more_terms"]:
        say(f"… and {counted(found['more_terms'], 'term')} that moved less.")


def _estimate(value: float | None, error: float | None) -> str:
    return figure(value) if error is None else f"{figure(value)} ({figure(error, 3)})"


def _short_lists(settings: dict[str, list[str | None]]) -> dict[str, list[str | None]]:
    """Return the settings with each list of features cut down to those that not every run has."""
    if "features" not in settings:
        return settings
    lists = [(value or "").strip("[]").split(", ") for value in settings["features"]]
    shared = set.intersection(*map(set, lists))
    extras: list[str | None] = [", ".join(f"+{name}" for name in each if name not in shared) for each in lists]
    return settings | {"features": extras} if any(extras) else settings
