"""MLflow's own UI, on loopback and on the store that the runs went to."""

import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException

from lrpipe.errors import ConfigError, TrackingError
from lrpipe.tracking.address import Address, environment, variables_for
from lrpipe.tracking.client import client_for, close_clients
from lrpipe.tracking.requests import FindLatestExperiment
from lrpipe.wording import first_line, without_secrets

HOST = "127.0.0.1"


def is_server(store: Address | str) -> bool:
    return str(store).startswith(("http://", "https://"))


def runs_link(uri: str, experiment: str, port: int = 5000, run: str | None = None) -> str:
    """Return a link straight to an experiment's runs, or to one, since MLflow would open on its view for GenAI."""
    root = without_secrets(uri).rstrip("/") if is_server(uri) else f"http://{HOST}:{port}"
    return f"{root}/#/experiments/{experiment}/runs{f'/{run}' if run else ''}?workflowType=machine_learning"


def latest_runs_link(address: Address, port: int) -> str:
    if not is_server(address):
        try:
            socket.create_server((HOST, port)).close()
        except OSError as error:
            raise ConfigError(f"cannot use port {port}: {first_line(error)}.", "Choose another with --port.") from None
    with client_for(address) as client:
        return runs_link(address.uri, client.ask(FindLatestExperiment()), port)


def server_environment(address: Address) -> dict[str, str]:
    """Return the server's environment. The stores are named there, to keep a password out of the process list."""
    stores = {"MLFLOW_BACKEND_STORE_URI": address.uri, "MLFLOW_REGISTRY_STORE_URI": address.registry or address.uri}
    return environment() | variables_for(address) | stores


def serve(address: Address, port: int, on_ready: Callable[[], None]) -> None:
    """Run the server until it or this process is ended."""
    close_clients()
    options = ["--host", HOST, "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    command = [sys.executable, "-m", "mlflow", "server", *options, "--uvicorn-opts=--log-level warning"]
    with subprocess.Popen(command, env=server_environment(address), stdout=sys.stderr.fileno()) as server:
        try:
            while server.poll() is None and not _answers(port):
                time.sleep(0.1)
            if server.poll() is None:
                on_ready()
            if server.wait():
                raise TrackingError("MLflow's server has stopped.", "Its own messages are above.")
        finally:
            server.terminate()


def _answers(port: int) -> bool:
    with suppress(OSError, HTTPException), closing(HTTPConnection(HOST, port, timeout=5)) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False
