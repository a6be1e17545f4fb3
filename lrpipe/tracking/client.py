"""This process's handle on the helper. Requests and replies are lines of JSON."""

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
from typing import Any

from lrpipe import errors
from lrpipe.errors import LrpipeError, TrackingError
from lrpipe.tracking.address import REQUEST_SECONDS, environment, sqlite_file
from lrpipe.wording import without_secrets

_SERVER_SILENCE = REQUEST_SECONDS + 5
_LOCAL_SILENCE = 300  # a local store cannot be down, but many jobs may be queueing for it
_FAREWELL_SECONDS = 10


def _settings() -> dict[str, str]:
    """The variables whose change calls for a new helper."""
    pattern = "MLFLOW_|AWS_|AZURE_|GOOGLE_|DATABRICKS_|PG|.*_(PROXY|proxy|CA_BUNDLE)$"
    return {name: value for name, value in environment().items() if re.match(pattern, name)}


class TrackingClient:
    def __init__(self) -> None:
        self.uri, self.settings = "", _settings()
        self._failure: LrpipeError | None = None
        self._owed = 0
        self._replies: queue.Queue[bytes] = queue.Queue()
        self._requests: queue.Queue[bytes] = queue.Queue()
        start = "import sys; sys.path.append(sys.argv[1]); from lrpipe.tracking.process import serve; serve()"
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", start, str(Path(__file__).parents[2])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment(),
            start_new_session=True,  # out of reach of Ctrl-C, so that it can record one
        )
        for task in (self._speak, self._listen):
            threading.Thread(target=task, daemon=True).start()

    def _speak(self) -> None:
        """In a thread, since a long request fills the pipe of a helper that is busy or stuck."""
        assert self._process.stdin
        with suppress(OSError), self._process.stdin as pipe:
            while line := self._requests.get():
                pipe.write(line)
                pipe.flush()

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                self._replies.put(line)
        self._replies.put(b"")

    def send(self, request: str, **arguments: Any) -> None:
        """Without waiting. A failure is raised by the next `ask`."""
        self._owed += 1
        self._requests.put(json.dumps([self.uri, request, arguments], default=str).encode() + b"\n")

    def ask(self, request: str, **arguments: Any) -> Any:
        self._collect()
        self.send(request, **arguments)
        return self._collect()

    def _collect(self) -> Any:
        """The reply to the last request. Once MLflow has failed, it is not waited for again."""
        value = None
        while self._owed and not self._failure:
            reply = self._reply()
            self._owed -= "working" not in reply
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
        patience = _LOCAL_SILENCE if sqlite_file(self.uri) else _SERVER_SILENCE
        try:
            line, problem = self._replies.get(timeout=patience), "stopped unexpectedly"
        except queue.Empty:
            line, problem = b"", f"did not answer in {patience} seconds"
            self._process.kill()
        reply: dict[str, Any] = (
            json.loads(line)
            if line
            else {"kind": "TrackingError", "error": f"MLflow at {without_secrets(self.uri)} {problem}."}
        )
        return reply

    @property
    def is_idle(self) -> bool:
        return not self._owed and not self._failure and self._process.poll() is None

    def close(self) -> None:
        """The helper marks a run that is still open as killed, and exits."""
        if self._failure or not self.uri:
            self._process.kill()
        self._requests.put(b"")
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_FAREWELL_SECONDS)


_spare: list[TrackingClient] = []  # kept from one run to the next, so that a notebook pays for start-up once


def warm_up() -> None:
    """Start importing MLflow, which takes longer than all the rest of a small run, before the store is known."""
    if not _spare:
        _spare.append(TrackingClient())


@contextmanager
def client_for(uri: str) -> Iterator[TrackingClient]:
    try:
        client = _spare.pop()
    except IndexError:
        client = TrackingClient()
    if not client.is_idle or client.uri not in ("", uri) or client.settings != _settings():
        client.close()
        client = TrackingClient()
    client.uri = uri
    try:
        yield client
    except BaseException:
        client.close()
        raise
    _spare.append(client)


@atexit.register
def close_clients() -> None:
    while _spare:
        _spare.pop().close()


os.register_at_fork(after_in_child=_spare.clear)
