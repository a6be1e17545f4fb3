"""The MLflow process, which answers requests until its input closes."""

import gc
import json
import os
import signal
import sys
import traceback
from contextlib import suppress
from functools import partial
from typing import Any

from lrpipe.errors import LrpipeError, TrackingError
from lrpipe.startup import hide, skip_mlflow_gateway
from lrpipe.tracking.address import Address, variables_for
from lrpipe.wording import first_line, without_secrets


def serve() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # a service manager signals every process
        signal.signal(number, signal.SIG_IGN)
    replies = os.dup(1)
    os.dup2(2, 1)

    def reply(**message: Any) -> None:
        with suppress(OSError), open(replies, "w", closefd=False) as stream:
            stream.write(json.dumps(message) + "\n")

    hide("pandas", "numpy", "scipy", "polars", "pyarrow", "pygments")
    skip_mlflow_gateway()
    gc.disable()
    from lrpipe.tracking import requests
    from lrpipe.tracking.handlers import Handlers
    from lrpipe.tracking.retries import Retries

    working = partial(reply, working=True)
    handlers, retries = Handlers(working), Retries(working)

    def end_open_run(request: requests.EndRun) -> None:
        with suppress(Exception):  # the store may be out of reach
            handlers.answer(request)
        handlers.open_run = None

    for line in sys.stdin:
        address, kind, fields = json.loads(line)
        handlers.address = Address(**address)
        os.environ.update(variables_for(handlers.address))
        try:
            reply(value=retries.answer(partial(handlers.answer, getattr(requests, kind)(**fields))))
        except Exception as error:
            failure = _failure(error, handlers.address)
            if isinstance(failure, TrackingError):  # after which the client asks nothing more
                end_open_run(requests.EndRun("FAILED", str(failure), {}))
            reply(kind=type(failure).__name__, error=str(failure))
        gc.freeze()
        gc.enable()
    end_open_run(requests.EndRun("KILLED", "The run was interrupted.", {}))
    os._exit(0)


def _failure(error: Exception, address: Address) -> LrpipeError:
    """Return the error to report. MLflow lets through those of its databases, stores and transports."""
    if isinstance(error, LrpipeError):
        return error
    traceback.print_exception(error)
    registry = f", with its registry at {without_secrets(address.registry)}," if address.registry else ""
    return TrackingError(f"MLflow at {address}{registry} failed: {_reason(error)}.")


def _reason(error: BaseException) -> str:
    """Return the error in a line. A transport's is told best by its first cause, such as "Connection refused"."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ConnectionError | TimeoutError):
            return first_line(cause)
        cause = cause.__cause__ or cause.__context__
    return first_line(error)
