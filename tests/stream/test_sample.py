import gc
import weakref
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from lrpipe.stream.columns import ROW
from lrpipe.stream.sample import Sampler, draws_for
from lrpipe.stream.spill import SpillFile


@pytest.mark.parametrize("size", [700, 9000, 60_000])
def test_the_sample_is_the_lowest_draws_whatever_the_batches(size):
    frame, sampler = pl.DataFrame({ROW: np.arange(60_000)}), Sampler()
    first, *rest = [
        sampler(part, draws_for(part[ROW].to_numpy()), part[ROW].to_numpy() % 3 > 0) for part in frame.iter_slices(size)
    ]
    eligible = frame.filter(pl.col(ROW) % 3 > 0)
    expected = np.sort(eligible[ROW].to_numpy()[np.argsort(draws_for(eligible[ROW].to_numpy()))[:4000]])
    assert np.array_equal(sum(rest, first).rows()[ROW], expected)


def test_a_spill_file_gives_its_frames_back_and_goes_without_the_garbage_collector():
    frames = [pl.DataFrame({"x": [at] * 100, "word": ["é" * at] * 100}) for at in range(20)]
    spill = SpillFile(Path(), in_memory=3000)
    for frame in frames:
        spill.add(frame)
    assert pl.concat(spill.frames()).equals(pl.concat(frames))
    gc.disable()
    try:
        left = weakref.ref(spill)
        del spill
        assert left() is None
    finally:
        gc.enable()
