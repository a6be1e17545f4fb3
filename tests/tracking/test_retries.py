"""A server that stumbles, is slow or is old, as a proxy in front of a real one."""

import threading
import time
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import lrpipe
from lrpipe.jobs.sync import sync
from tests.support import job, logged_runs, sample, store


class Proxy(BaseHTTPRequestHandler):
    """Passes a request on, unless the server's `fault` returns a status to give, or "drop" to lose the reply."""

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.fault(self.command, self.path.partition("?")[0])
        status, content = fault, b"<html>no</html>"
        if fault not in (404, 429):  # a 503 can come after the work was done
            with closing(HTTPConnection(self.server.behind)) as connection:
                connection.request(
                    self.command, self.path, body, {"Content-Type": self.headers.get("Content-Type", "")}
                )
                reply = connection.getresponse()
                if not fault:
                    status, content = reply.status, reply.read()
        if fault != "drop":
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def listening(mlflow_server):
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        server.behind = mlflow_server.removeprefix("http://")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def proxy(listening, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{listening.server_port}")
    listening.fault = lambda method, path: None
    return listening


@pytest.mark.parametrize("fault", [429, 503, "drop"])
def test_every_kind_of_request_may_fail_once_and_nothing_is_made_twice(proxy, mlflow_server, fault):
    name, seen = f"once-{fault}", set()

    def fail_first(method, path):
        if (method, path) in seen:
            return None
        seen.add((method, path))
        return fault

    proxy.fault = fail_first
    config = job(sample(), name=name, track={"register": name, "promote": "best"})
    assert lrpipe.run(config).record["mlflow"]["promoted"]
    assert lrpipe.load_model(f"models:/{name}@best").inputs == ["a", "b", "g"]
    (run,) = logged_runs(name, mlflow_server)
    client = store(mlflow_server)
    assert run.info.status == "FINISHED"
    assert len(client.search_model_versions(f"name = '{name}'")) == 1
    assert len(client.search_logged_models([run.info.experiment_id])) == 1
    assert len(client.get_metric_history(run.info.run_id, "test_r2")) == 1


def test_a_slow_server_that_makes_progress_is_waited_for(proxy, monkeypatch):
    config = job(sample(), name="slow", track={"register": "slow"})
    lrpipe.run(config)  # so that the MLflow process has started
    monkeypatch.setattr("lrpipe.tracking.client._SERVER_SILENCE", 3)
    proxy.fault = lambda method, path: time.sleep(0.5 if method == "PUT" and "/models/" in path else 0)
    assert lrpipe.run(config, overrides={"split.seed": 1}).record["mlflow"]["version"] == "2"


def test_a_server_without_logged_models_is_named_as_too_old_and_the_run_is_ended(proxy, mlflow_server):
    proxy.fault = lambda method, path: 404 if "logged-models" in path or "/3.0/" in path else None
    with pytest.raises(lrpipe.TrackingError, match=r"MLflow 3\.0 or later") as caught:
        lrpipe.run(job(sample(), name="old"))
    assert [run.info.status for run in logged_runs("old", mlflow_server)] == ["FAILED"]
    proxy.fault = lambda method, path: None
    sync(caught.value.result.folder)
    (run,) = logged_runs("old", mlflow_server)
    assert run.info.status == "FINISHED" and "lrpipe.error" not in run.data.tags
