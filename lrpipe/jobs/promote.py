"""Fetching the model that holds an alias, so that a new one can be judged against it."""

from pathlib import Path

from lrpipe.errors import LrpipeError, TrackingError
from lrpipe.model.storage import read_model
from lrpipe.runs.promotion import judge
from lrpipe.runs.record import Promotion
from lrpipe.stages.checked import Checked
from lrpipe.stages.evaluate import Evaluation
from lrpipe.tracking import requests
from lrpipe.tracking.client import TrackingClient
from lrpipe.wording import first_line


def decide_promotion(new: Evaluation, checked: Checked, client: TrackingClient, predictions: Path) -> Promotion:
    """Return whether the new model may take the alias, and why. The alias moves only when the run is logged."""
    name, alias, version = new.config.track.register_as, new.config.track.promote, None
    assert name and alias
    try:
        version = client.ask(requests.FindHolder(name, alias))
        if version is None:
            return {
                "alias": alias,
                "holder": None,
                "decision": "promote",
                "reason": f"{name}@{alias} had no holder yet",
            }
        reference, scratch = f"models:/{name}/{version}", checked.loaded.source.workplace.scratch
        file = client.ask(requests.FetchModel(reference, str(scratch / "holder")))
        holder = read_model(Path(file), reference)
    except LrpipeError as error:
        cause = first_line(error)
        if isinstance(error, TrackingError):
            cause = "MLflow could not be reached, and only a new run can be promoted"
        reason = f"could not load the holder of {name}@{alias}: {cause}"
        return {"alias": alias, "holder": version, "decision": "refuse", "reason": reason}
    return judge(new, holder, alias, version, checked, predictions)
