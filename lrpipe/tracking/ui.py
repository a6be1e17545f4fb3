"""MLflow's own UI, on loopback and on the store that the runs went to."""

import os
import socket
import sys
from typing import NoReturn

from lrpipe.errors import ConfigError
from lrpipe.tracking.address import Address, environment, variables_for
from lrpipe.tracking.client import client_for, close_clients
from lrpipe.tracking.requests import FindLatestExperiment
from lrpipe.wording import first_line, without_secrets

HOST = "127.0.0.1"


def is_server(store: Address | str) -> bool:
    return str(store).startswith(("http://", "https://"))


def runs_link(uri: str, experiment: str, port: int = 5000) -> str:
    """Return a link straight to an experiment's runs, since its own page opens on traces."""
    root = without_secrets(uri).rstrip("/") if is_server(uri) else f"http://{HOST}:{port}"
    return f"{root}/#/experiments/{experiment}/runs"


def latest_runs_link(address: Address, port: int) -> str:
    if not is_server(address):
        try:
            socket.create_server((HOST, port)).close()
        except OSError as error:
            raise ConfigError(f"cannot use port {port}: {first_line(error)}.", "Choose another with --port.") from None
    with client_for(address) as client:
        return runs_link(address.uri, client.ask(FindLatestExperiment()), port)


def become_server(address: Address, port: int) -> NoReturn:
    close_clients()
    options = [
        "--host",
        HOST,
        "--port",
        str(port),
        "--workers",
        "1",
        "--no-serve-artifacts",
        "--uvicorn-opts=--log-level warning",
    ]
    # In the environment, a database's password stays out of the process list.
    stores = {"MLFLOW_BACKEND_STORE_URI": address.uri, "MLFLOW_REGISTRY_STORE_URI": address.registry or address.uri}
    os.execve(
        sys.executable,
        [sys.executable, "-m", "mlflow", "server", *options],
        environment() | variables_for(address) | stores,
    )
