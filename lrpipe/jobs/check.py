"""Checking a config's data, without fitting or writing anything."""

import tempfile
from pathlib import Path

from lrpipe import pipeline
from lrpipe.config.settings import Config
from lrpipe.inputs.source import Workplace
from lrpipe.stages.checked import Checked
from lrpipe.stream.stream import Progress


def check(config: Config, progress: Progress | None = None) -> Checked:
    """Return what was read, or raise the reason why a run would refuse it."""
    with tempfile.TemporaryDirectory() as scratch:
        checked = pipeline.read(config, None, Workplace(Path(scratch), progress=progress), will_fit=False)
        checked.accept()
    return checked
