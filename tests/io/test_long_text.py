"""Batches are sized in bytes, so that long text does not take memory with the rows."""

import polars as pl

from lrpipe import memory
from lrpipe.inputs.source import Workplace
from lrpipe.jobs.init import draft
from lrpipe.stream.partition import Partition
from tests.support import sample


def test_long_text_is_read_a_little_at_a_time(monkeypatch, tmp_path):
    data = sample(100_000).with_columns(note=pl.int_range(pl.len()).cast(pl.String).str.pad_end(2000, "x"))
    data.write_parquet("notes.parquet", row_group_size=10_000)
    sizes, checked_rows = [], Partition.checked_rows

    def measured(partition):
        for position, rows in checked_rows(partition):
            sizes.append(rows.frame.estimated_size())
            yield position, rows

    monkeypatch.setattr(Partition, "checked_rows", measured)
    assert "note" in draft("notes.parquet", "y", {}, Workplace(tmp_path))
    assert sum(sizes) > 2e8
    assert max(sizes) < memory.BUDGET_BYTES / 10
