"""What a partition costs on a real cluster: the bytes that cross the network, and the workers' time."""

import tempfile
from pathlib import Path

import psutil
from distributed import LocalCluster
from workloads import WORKLOADS

from lrpipe import pipeline
from lrpipe.config.reading import read_config
from lrpipe.inputs.source import Workplace
from lrpipe.stream.cluster import bundles, connected

WORKERS = 2


def spent(workers: list[psutil.Process]) -> tuple[int, float]:
    """Every hop counts, and so does Dask's own chatter, since all of it crosses the loopback interface."""
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent, sum(sum(each.cpu_times()[:2]) for each in workers)


def cost_of_a_partition() -> None:
    config = read_config(WORKLOADS["parquet"].config("parquet"))
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=WORKERS, **options) as cluster,
        connected(cluster.scheduler_address) as execute,
        tempfile.TemporaryDirectory() as scratch,
    ):
        workers, rows = [psutil.Process(each.pid) for each in cluster.workers.values()], []

        def measured(task, partitions, merge):
            before, count = spent(workers), len(list(bundles(partitions, WORKERS)))
            yield from execute(task, partitions, merge)
            size, seconds = ((now - then) / count for now, then in zip(spent(workers), before, strict=True))
            height = sum(partition.rows for partition in partitions) // count
            rows.append(f"{height:,} rows | {size / 1e6:.1f} MB | {seconds:.2f} s")

        for _ in range(2):  # the first run makes the workers import lrpipe
            pipeline.finish(pipeline.read(config, None, Workplace(Path(scratch), measured)), Path(scratch, "held_out"))
    for name, row in zip(("Summarise", "Evaluate"), rows[-2:], strict=True):
        print(f"| {name} | {row} |")
