"""The MLflow process, which answers requests until its input closes."""

import gc
import json
import os
import signal
import sys
import traceback
from contextlib import suppress
from typing import Any

from lrpipe.errors import LrpipeError, TrackingError
from lrpipe.startup import hide, skip_mlflow_gateway
from lrpipe.wording import first_line, without_secrets


def serve() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # a service manager signals every process
        signal.signal(number, signal.SIG_IGN)
    replies = os.dup(1)
    os.dup2(2, 1)

    def reply(**message: Any) -> None:
        with suppress(OSError), open(replies, "w", closefd=False) as stream:
            stream.write(json.dumps(message) + "\n")

    hide("pandas", "numpy", "scipy", "polars", "pyarrow")
    skip_mlflow_gateway()
    gc.disable()
    from lrpipe.tracking import requests
    from lrpipe.tracking.handlers import Handlers

    handlers = Handlers("", lambda: reply(working=True))
    for line in sys.stdin:
        uri, kind, fields = json.loads(line)
        handlers.uri = os.environ["MLFLOW_TRACKING_URI"] = uri
        try:
            reply(value=handlers.answer(getattr(requests, kind)(**fields)))
        except LrpipeError as error:
            reply(kind=type(error).__name__, error=str(error))
        except Exception as error:  # MLflow lets through the errors of its databases, stores and transports
            traceback.print_exc()
            reply(
                kind="TrackingError",
                error=str(TrackingError(f"MLflow at {without_secrets(uri)} failed: {_reason(error)}.")),
            )
        gc.freeze()
        gc.enable()
    with suppress(Exception):
        handlers.answer(requests.EndRun("KILLED", "The run was interrupted.", {}))
    os._exit(0)


def _reason(error: BaseException) -> str:
    """Return the error in a line. A transport's is told best by its first cause, such as "Connection refused"."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ConnectionError | TimeoutError):
            return first_line(cause)
        cause = cause.__cause__ or cause.__context__
    return first_line(error)
