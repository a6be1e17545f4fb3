import itertools
import os

import pytest
from hypothesis import HealthCheck, settings

import lrpipe
from tests.support import QUIET, free_port, serving

for name in [name for name in os.environ if name.startswith(("MLFLOW_", "AWS_", "PANDERA_"))]:
    del os.environ[name]
os.environ.update(QUIET)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of hundreds of commands would compile lrpipe again

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LRPIPE_CACHE_DIR", f"{tmp_path}-cache")


@pytest.fixture
def fit(tmp_path):
    """Run on a frame or a path, untracked. The target is y and every row is fitted, unless settings say otherwise."""
    numbers = itertools.count()

    def run(data, **sections):
        config = {"target": "y", "split": {"test": 0}, **sections}
        return lrpipe.run(config, data, out=tmp_path / f"run-{next(numbers)}", track=False)

    return run


@pytest.fixture
def small_batches(monkeypatch):
    """Call it to make even a small table arrive in many batches."""

    def shrink(block_bytes=900):
        monkeypatch.setattr("lrpipe.memory.BATCH_CELLS", 1)
        monkeypatch.setattr("lrpipe.stream.partition.FEWEST_BATCH_ROWS", 37)
        monkeypatch.setattr("lrpipe.memory.TEXT_BLOCK_BYTES", block_bytes)
        monkeypatch.setattr("lrpipe.io.text_table.HEAD_BYTES", 600)

    return shrink


@pytest.fixture(scope="session")
def mlflow_server(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("server"), free_port()
    options = ["--host", "127.0.0.1", "--port", port, "--workers", 1, "--backend-store-uri", "sqlite:///server.db"]
    with serving(["-m", "mlflow", "server", *options], port, "/health", cwd=folder):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(scope="session")
def endpoint():
    port = free_port()
    with serving(["-m", "moto.server", "-H", "127.0.0.1", "-p", port], port):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def put(endpoint, monkeypatch):
    """Call it with a key and some bytes, to store them in the bucket `sales` of an S3 on loopback."""
    import boto3

    variables = {
        "ENDPOINT_URL": endpoint,
        "ACCESS_KEY_ID": "dummy",
        "SECRET_ACCESS_KEY": "dummy-secret",
        "REGION": "us-east-1",
        "ALLOW_HTTP": "true",
    }
    for name, value in variables.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    client = boto3.client(
        "s3", "us-east-1", endpoint_url=endpoint, aws_access_key_id="dummy", aws_secret_access_key="dummy-secret"
    )
    client.create_bucket(Bucket="sales")
    return lambda key, content: client.put_object(Bucket="sales", Key=key, Body=content)
