"""What MLflow's pages say of a run and of a version, from its record."""

import re
from collections.abc import Mapping

from lrpipe.config.metrics import MEASURES
from lrpipe.runs.record import ModelIds, Record
from lrpipe.wording import figure, printable

_LONGEST = 4900  # MLflow refuses a description of over 5,000 characters
# Only the signs that would mean something are escaped, since the table of versions shows a description as it is.
_MARKUP = re.compile(r"[\\`*\[\]<>&~|#@$]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|^[-+=]|(?<=^\d)[.)](?= )")
_SCORES = ("mase", "pinball", "r2", "rmse", "mae")


def as_markdown(*paragraphs: str) -> str:
    """Return paragraphs that MLflow shows as they are written. Unlike a code block, they wrap."""
    lines = [printable(line) for each in paragraphs for line in each.splitlines() if line.strip()]
    spelt = (_MARKUP.sub(lambda sign: f"&#{ord(sign[0])};", line.strip()) for line in lines)
    return re.sub(r"&#\d*$", "", "\n\n".join(spelt)[:_LONGEST])


def mark(record: Record, ids: ModelIds) -> str:
    """Return the outcome as it stands before a run's name, since MLflow shows any finished run in green."""
    if not record.get("gates_passed", True):
        return "✗ gate: "
    if ids.get("promoted"):
        return "★ "
    return "✗ refused: " if "promotion" in record and record["promotion"]["decision"] == "refuse" else ""


def decision(record: Record, ids: ModelIds) -> str:
    """Return what was decided of the alias, and why."""
    if not (promotion := record.get("promotion")):
        return ""
    if ids.get("promoted"):
        return f"Promoted to {promotion['alias']}: {promotion['reason']}."
    if promotion["decision"] == "promote":
        return f"Not promoted: {promotion['alias']} moved while this was being compared."
    return f"{'Refused' if promotion['decision'] == 'refuse' else 'Not promoted'}: {promotion['reason']}."


def of_run(record: Record, ids: ModelIds, metrics: Mapping[str, float | None]) -> str:
    gates = [
        f"Gate {'passed' if each['passed'] else 'FAILED'}: {each['metric']} is "
        f"{'undefined' if each['value'] is None else figure(each['value'])}, and must be {each['bounds']}."
        for each in record.get("gates", [])
    ]
    gates.sort()  # failures first
    registered = f"Registered as version {ids['version']} of {record['register']}." if "version" in ids else ""
    outcome = [decision(record, ids), *gates] if record["gates_passed"] else gates
    findings = [f"! {each}" for each in record.get("findings", [])]
    return as_markdown(*outcome, f"{_scores(metrics)} {registered}", *findings)


def of_version(record: Record, metrics: Mapping[str, float | None]) -> str:
    data, rows = record["data"], metrics.get("rows_train")
    as_of = f", as of {record['period']['as_of']}" if "period" in record else ""
    where = f", where {chosen}" if (chosen := record["parameters"].get("load.where")) else ""
    return as_markdown(_scores(metrics), f"Trained on {figure(rows)} rows of {data['name']}{where}{as_of}.")


def headed(description: str | None, news: str) -> str:
    """Return a description with a paragraph before it, if there is room. What is there may be the user's own."""
    paragraph, description = as_markdown(news), description or ""
    if description.startswith(paragraph) or len(paragraph) + len(description) > _LONGEST:
        return description
    return f"{paragraph}\n\n{description}".strip()


def _scores(metrics: Mapping[str, float | None]) -> str:
    for side, title in (("test", "Held out"), ("train", "In training")):
        found = {MEASURES[name].label: metrics.get(f"{side}_{name}") for name in _SCORES}
        if scores := [f"{label} {figure(value)}" for label, value in found.items() if value is not None]:
            return f"{title}: {', '.join(scores)}."
    return ""
