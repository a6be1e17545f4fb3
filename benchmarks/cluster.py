"""What a piece costs on a cluster: the bytes that it sends each way, and a worker's time."""

import pickle
import tempfile
import time
from pathlib import Path

from workloads import WORKLOADS

from lrpipe import pipeline
from lrpipe.config.reading import read_config
from lrpipe.data.cluster import bundles, work
from lrpipe.data.source import Workplace


def cost_of_a_piece() -> None:
    """Tasks are pickled as Dask would, and run here."""

    def execute(task, pieces, merge):
        sent = received = count = 0
        start = time.process_time()
        for bundle in bundles(pieces, workers=1):
            results = work(task, bundle, merge)
            sent, received = sent + len(pickle.dumps((task, bundle))), received + len(pickle.dumps(results))
            count += 1
            yield from results
        rows, seconds = sum(piece.span.rows for piece in pieces), time.process_time() - start
        print(
            f"| {rows // count:,} rows | {sent / count / 1e3:.0f} kB | "
            f"{received / count / 1e6:.1f} MB | {seconds / count:.2f} s |"
        )

    with tempfile.TemporaryDirectory() as scratch:
        config = read_config(WORKLOADS["parquet"].config("parquet"))
        pipeline.finish(pipeline.read(config, None, Workplace(Path(scratch), execute)), Path(scratch))
