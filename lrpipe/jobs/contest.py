"""A run's bid for an alias: fetching the holder to judge it against, and again if another job gets in first."""

import tempfile
from pathlib import Path

from lrpipe.errors import LrpipeError, TrackingError
from lrpipe.model.forecaster import Forecaster
from lrpipe.model.model import Model
from lrpipe.model.storage import read_model
from lrpipe.runs.promotion import Contender
from lrpipe.runs.publishing import Saved
from lrpipe.runs.record import Promotion
from lrpipe.tracking import requests
from lrpipe.tracking.client import TrackingClient
from lrpipe.wording import first_line


def decide(contender: Contender, client: TrackingClient) -> Promotion:
    """Return whether the new model may take the alias, and why. The alias moves only when the run is logged."""
    name, alias = contender.record["register"] or "", contender.rules.alias

    def fetch() -> Model | Forecaster:
        assert holder
        reference = f"models:/{name}/{holder['version']}"
        with tempfile.TemporaryDirectory() as copy:
            return read_model(Path(client.ask(requests.FetchModel(reference, copy))["file"]), reference)

    try:
        holder = client.ask(requests.FindHolder(name, alias))
        return contender.against(holder, fetch)
    except LrpipeError as error:
        cause = first_line(error)
        if isinstance(error, TrackingError):
            cause = "MLflow could not be reached, so run the job again when it can"
        reason = f"could not load the holder of {name}@{alias}: {cause}"
        return {"alias": alias, "holder": None, "decision": "refuse", "reason": reason}


def until_settled(saved: Saved, contender: Contender, client: TrackingClient) -> Saved:
    """Return the logged run, judged anew for as long as it wins against a version that has lost the alias since."""
    while saved.record["mlflow"].get("promoted") is False:
        saved = saved.with_record({**saved.record, "promotion": decide(contender, client)})
        ids = client.ask(requests.LogPromotion(str(saved.copy)))
        saved = saved.with_record({**saved.record, "mlflow": ids})
    return saved
