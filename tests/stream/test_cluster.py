"""A real scheduler and worker processes, on loopback."""

import os
import signal
from contextlib import ExitStack
from pathlib import Path

import polars as pl
import pytest
from distributed import Client
from polars.testing import assert_frame_equal

import lrpipe
from tests.support import cli, free_port, job, sample, serving, wait_for, write


class Cluster(ExitStack):
    def __enter__(self):
        port = free_port()
        self.address = f"tcp://127.0.0.1:{port}"
        options = ["--host", "127.0.0.1", "--port", port, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        self.enter_context(serving(["-m", "distributed.cli.dask_scheduler", *options], port))
        self.client = self.enter_context(Client(self.address, set_as_default=False))
        return self

    def add_workers(self, count, **options):
        before = len(self.client.nthreads())
        arguments = [
            self.address,
            "--host",
            "127.0.0.1",
            "--nthreads",
            1,
            "--no-nanny",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        ]
        workers = [
            self.enter_context(serving(["-m", "distributed.cli.dask_worker", *arguments], **options))
            for _ in range(count)
        ]
        wait_for(lambda: len(self.client.nthreads()) == before + count)
        return workers


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as started:
        started.add_workers(2)
        yield started


def parts(count=12):
    data = sample(6000).with_columns(id=pl.int_range(6000) % 5990, store=pl.int_range(6000) // 700)
    for number, part in enumerate(data.iter_slices(6000 // count)):
        path = write(f"parts/{number:02}.{'csv' if number % 2 else 'parquet'}", part.write_csv())
        if not number % 2:
            part.write_parquet(path, row_group_size=200)
    return "parts"


def assert_same(found, expected):
    assert_frame_equal(found.predictions, expected.predictions, rel_tol=1e-10)
    assert_frame_equal(found.coefficients, expected.coefficients, rel_tol=1e-8)
    assert_frame_equal(found.rejected, expected.rejected)
    assert found.record["data"] == expected.record["data"]
    assert found.metrics == pytest.approx(expected.metrics)


@pytest.mark.parametrize(
    "sections",
    [
        {"features": {"a": {"smooth": True, "clip": 0.01}, "g": {"shrink": True}}, "fit": {"refit": True}},
        {"search": "auto"},
        {
            "features": {"a": {}, "g": {"absorb": True}, "store": {"absorb": True}},
            "evaluate": {"std_errors": {"cluster": ["store", "id"]}},
        },
        {"features": ["a", "b"], "fit": {"model": "quantile"}, "evaluate": {"std_errors": {"hac": "id"}}},
        {
            "validate": {"columns": {"id": {"unique": True}, "a": {"less_than": 75}}, "on_failure": "drop"},
            "evaluate": {"std_errors": {"cluster": "store"}},
        },
        {
            "fit": {"model": "lasso", "by": "store"},
            "target": {"column": "y", "transform": "log"},
            "split": {"folds": 2},
        },
        {"fit": {"model": "huber"}, "split": {"method": "time", "column": "id"}},
    ],
)
def test_a_cluster_gives_one_processs_result(cluster, sections):
    config = job(load={"path": parts(4)}, **{"features": ["a", "b", "g"], **sections})
    assert_same(lrpipe.run(config, track=False, cluster=cluster.address), lrpipe.run(config, track=False))


def test_run_and_predict_from_the_command_line(cluster):
    cli("run", job(load={"path": parts()}), "--out", "out", "--no-track", "--cluster", cluster.address)
    cli("predict", "out", "parts/*.parquet", "--out", "there.parquet", "--cluster", cluster.address)
    cli("predict", "out", "parts/*.parquet", "--out", "here.parquet")
    assert_frame_equal(pl.read_parquet("there.parquet"), pl.read_parquet("here.parquet"))


def test_a_workers_refusal_reaches_the_user(cluster):
    write(f"{parts()}/99.csv", "a,b,g,y,id,store\n1,2\n")
    with pytest.raises(lrpipe.DataError, match=r"99\.csv, line 2"):
        lrpipe.run(job(load={"path": "parts"}), track=False, cluster=cluster.address)


def test_a_worker_killed_mid_run_loses_and_repeats_nothing():
    config, seen = job(load={"path": parts()}), []
    with Cluster() as own:
        victim, _ = own.add_workers(2)

        def kill_once_under_way(doing, done, expected):
            if not seen:
                os.kill(victim.pid, signal.SIGKILL)
            seen.append(doing)

        found = lrpipe.run(config, track=False, cluster=own.address, progress=kill_once_under_way)
        assert (victim.poll(), seen.count("Reading") > 4) == (-signal.SIGKILL, True)
    assert_same(found, lrpipe.run(config, track=False))


def test_no_workers_another_version_and_no_scheduler_are_clear_errors():
    config = job(sample())
    write("old/lrpipe/__init__.py", "")
    write("old/lrpipe/version.py", "VERSION = '0.0.1'")
    with Cluster() as own:
        with pytest.raises(lrpipe.LrpipeError, match="has no workers"):
            lrpipe.run(config, track=False, cluster=own.address)
        own.add_workers(1, cwd=Path("old"))
        with pytest.raises(lrpipe.LrpipeError, match=r"but 0\.0\.1 on the worker"):
            lrpipe.run(config, track=False, cluster=own.address)
    assert (
        "no Dask scheduler answered"
        in cli("run", config, "--no-track", "--cluster", f"127.0.0.1:{free_port()}", code=1).stderr
    )


def test_losing_the_last_worker_is_an_error_after_a_time(monkeypatch):
    monkeypatch.setattr("lrpipe.stream.cluster.NO_WORKER_SECONDS", 2)
    config = job(load={"path": parts()})
    with Cluster() as own:
        (victim,) = own.add_workers(1)
        with pytest.raises(lrpipe.LrpipeError, match="has had no workers for 2 seconds"):
            lrpipe.run(config, track=False, cluster=own.address, progress=lambda *_: victim.kill())
