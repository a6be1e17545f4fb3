"""Split: give each row its fold of the training rows, or hold it out."""

from lrpipe.config.settings import Split
from lrpipe.stages.load import Loaded
from lrpipe.stages.split.cuts import cuts_in_time
from lrpipe.stages.split.splitter import Splitter

__all__ = ["Splitter", "splitter"]


def splitter(loaded: Loaded) -> Splitter:
    """Return the step that splits."""
    settings = Split(test=0) if loaded.config.forecast else loaded.config.split  # a forecast is split by its backtests
    return Splitter(settings, cuts_in_time(loaded) if settings.method == "time" else ())
