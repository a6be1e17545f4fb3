"""A file's scan as one NumPy archive, with no pickle.

It is for scanning a file once and merging the result into later runs. No release need read another's.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import TypeAdapter

from lrpipe.design.basis import Basis, Layout
from lrpipe.design.centring import Centring
from lrpipe.design.summary import Summary
from lrpipe.inputs.levels import Group, Level
from lrpipe.inputs.totals import TotalsScreen
from lrpipe.numeric import Array
from lrpipe.stages.scan.file_scan import FileScan
from lrpipe.stream.columns import POSITION, POSITION_BITS, ROW
from lrpipe.stream.row_counts import RowCounts
from lrpipe.stream.sample import Sample

_SUMMARY_ARRAYS = ("gram", "sums", "log_weights", "extremes")


@dataclass(frozen=True)
class _Facts:
    """All but the arrays. The file's number is not among them, since it changes as other files come and go."""

    __pydantic_config__ = {"ser_json_inf_nan": "constants"}

    read: int
    dropped: int
    train: int
    test: int
    last_time: float | None
    totals: TotalsScreen
    layouts: list[tuple[dict[str, tuple[Level, ...]], tuple[Group, ...]]]  # each summary's levels and groups


def save_scan(scanned: FileScan, path: Path) -> None:
    """Write the scan of one file."""
    counts, (totals,), sample = scanned.row_counts, scanned.totals.values(), scanned.sample.settled()
    layouts = [(dict(each.layout.levels), each.layout.groups) for each in scanned.summaries]
    facts = _Facts(counts.read, counts.dropped, counts.train, counts.test, scanned.last_time, totals, layouts)
    arrays = {
        "facts": _bytes(TypeAdapter(_Facts).dump_json(facts)),
        "sample": _bytes(sample.rows().write_ipc(None).getvalue()),
        "draws": sample.draws[0],
    }
    for at, each in enumerate(scanned.summaries):
        arrays[f"centring{at}"] = np.stack([each.centring.centres, each.centring.scales])
        arrays |= {f"{name}{at}": getattr(each, name) for name in _SUMMARY_ARRAYS}
    with path.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def load_scan(path: Path, bases: Sequence[Basis], number: int) -> FileScan:
    """Return a saved scan, given the bases that it was made in and its file's number in this run."""
    with np.load(path) as arrays:
        facts = TypeAdapter(_Facts).validate_json(arrays["facts"].tobytes())
        summaries = []
        for at, (levels, groups) in enumerate(facts.layouts):
            layout, centring = Layout(bases[at], levels, groups), Centring(*arrays[f"centring{at}"])
            summaries.append(Summary(layout, centring, **{name: arrays[f"{name}{at}"] for name in _SUMMARY_ARRAYS}))
        rows, draws = pl.read_ipc(arrays["sample"].tobytes()), arrays["draws"]
    rows = rows.with_columns(pl.Series(ROW, (number << POSITION_BITS) | (rows[ROW].to_numpy() & POSITION)))
    counts = RowCounts({number: facts.read}, facts.dropped, facts.train, facts.test)
    return FileScan(counts, tuple(summaries), Sample((rows,), (draws,)), facts.last_time, {number: facts.totals})


def _bytes(content: bytes) -> Array:
    return np.frombuffer(content, np.uint8)
