"""The client of the MLflow process. Requests and replies are lines of JSON."""

import atexit
import json
import os
import queue
import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from lrpipe import errors
from lrpipe.errors import LrpipeError, TrackingError
from lrpipe.tracking.address import REQUEST_SECONDS, Address, environment, sqlite_file
from lrpipe.wording import without_secrets

if TYPE_CHECKING:  # the process is started before anything as slow as pydantic is imported
    from lrpipe.tracking.requests import Request

R = TypeVar("R")

_SERVER_SILENCE = REQUEST_SECONDS + 5
_LOCAL_SILENCE = 300  # a local store cannot be down, but many jobs may be queueing for it
_FAREWELL_SECONDS = 10


def _settings() -> dict[str, str]:
    """Return the variables whose change calls for a new process."""
    pattern = "LRPIPE_DEBUG|MLFLOW_|AWS_|AZURE_|GOOGLE_|DATABRICKS_|PG|.*_(PROXY|proxy|CA_BUNDLE)$"
    return {name: value for name, value in environment().items() if re.match(pattern, name)}


class TrackingClient:
    def __init__(self) -> None:
        self.address: Address | None = None  # not known while the process warms up
        self.settings = _settings()
        self._failure: LrpipeError | None = None
        self._unanswered = 0
        self._replies: queue.Queue[bytes] = queue.Queue()
        self._requests: queue.Queue[bytes] = queue.Queue()
        start = "import sys; sys.path.append(sys.argv[1]); from lrpipe.tracking.process import serve; serve()"
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", start, str(Path(__file__).parents[2])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if os.environ.get("LRPIPE_DEBUG") else subprocess.DEVNULL,
            env=environment(),
            start_new_session=True,  # out of reach of Ctrl-C, so that it can record one
        )
        for task in (self._write_requests, self._read_replies, self._pass_on_stderr):
            threading.Thread(target=task, daemon=True).start()

    def _write_requests(self) -> None:
        """Write the requests. This has a thread, since a long one fills the pipe of a process that is busy or stuck."""
        assert self._process.stdin
        with suppress(OSError), self._process.stdin as pipe:
            while line := self._requests.get():
                pipe.write(line)
                pipe.flush()

    def _read_replies(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                self._replies.put(line)
        self._replies.put(b"")

    def _pass_on_stderr(self) -> None:
        if self._process.stderr:
            with self._process.stderr as lines:
                for line in lines:
                    print("mlflow:", without_secrets(line.decode(errors="replace").rstrip()), file=sys.stderr)

    def send(self, request: "Request[Any]") -> None:
        """Make a request without waiting. If it fails, the next `ask` raises the error."""
        self._unanswered += 1
        message = [vars(self.address), type(request).__name__, vars(request)]
        self._requests.put(json.dumps(message).encode() + b"\n")

    def ask(self, request: "Request[R]") -> R:
        self._collect()
        self.send(request)
        return cast(R, self._collect())

    def _collect(self) -> Any:
        """Return the reply to the last request. Once MLflow has failed, it is not waited for again."""
        value = None
        while self._unanswered and not self._failure:
            reply = self._reply()
            if "working" in reply:  # only a sign of life
                continue
            self._unanswered -= 1
            value = reply.get("value")
            if "error" in reply:
                error: LrpipeError = getattr(errors, reply["kind"])(reply["error"])
                if not isinstance(error, TrackingError):
                    raise error
                self._failure = error
        if self._failure:
            raise self._failure
        return value

    def _reply(self) -> dict[str, Any]:
        assert self.address
        patience = _LOCAL_SILENCE if all(map(sqlite_file, self.address.uris)) else _SERVER_SILENCE
        try:
            line, problem = self._replies.get(timeout=patience), "stopped unexpectedly"
        except queue.Empty:
            line, problem = b"", f"did not answer in {patience} seconds"
            self._process.kill()
        reply: dict[str, Any] = (
            json.loads(line) if line else {"kind": "TrackingError", "error": f"MLflow at {self.address} {problem}."}
        )
        return reply

    @property
    def is_idle(self) -> bool:
        return not self._unanswered and not self._failure and self._process.poll() is None

    def close(self) -> None:
        """End the process, which first marks a run that is still open as killed."""
        if self._failure or not self.address:
            self._process.kill()
        self._requests.put(b"")
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_FAREWELL_SECONDS)


_idle: list[TrackingClient] = []  # kept from one run to the next, so that a notebook pays for start-up once


def warm_up() -> None:
    """Start importing MLflow, which takes longer than all the rest of a small run, before the store is known."""
    if not _idle:
        _idle.append(TrackingClient())


@contextmanager
def client_for(address: Address) -> Iterator[TrackingClient]:
    try:
        client = _idle.pop()
    except IndexError:
        client = TrackingClient()
    if not client.is_idle or client.address not in (None, address) or client.settings != _settings():
        client.close()
        client = TrackingClient()
    client.address = address
    try:
        yield client
    except BaseException:
        client.close()
        raise
    _idle.append(client)


@atexit.register
def close_clients() -> None:
    while _idle:
        _idle.pop().close()


os.register_at_fork(after_in_child=_idle.clear)
