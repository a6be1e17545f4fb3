import numpy as np
import pytest
from numpy.testing import assert_allclose

from lrpipe.numeric.decompose import cholesky, invert, orthogonalise
from lrpipe.numeric.quantiles import Quantiles
from lrpipe.numeric.splitmix import assign_folds, draw_positions, splitmix64


def splitmix(value, seed):
    """In Python's own integers."""
    state = (value * 0x9E3779B97F4A7C15 + seed * 0xD1342543DE82EF95 + 0x2545F4914F6CDD1D) % 2**64
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
    return state ^ state >> 31


def test_the_mixer_is_fixed_because_stored_models_rely_on_it():
    values = [0, 1, -5, 2**62]
    assert splitmix64(np.array(values), 7).tolist() == [splitmix(each, 7) for each in values]


@pytest.mark.parametrize("share", [0.2, 0.37, 0.9])
def test_positions_are_drawn_alike_from_any_start(share):
    whole, _ = draw_positions(0, 300, share, 1)
    for start in range(0, 290, 7):
        part, before = draw_positions(start, 10, share, 1)
        assert (part.tolist(), before) == (whole[start : start + 10].tolist(), whole[:start].sum())


def test_hands_are_equal():
    assert np.bincount(assign_folds(np.arange(100), 5, 0)).tolist() == [20] * 5


@pytest.mark.parametrize(("size", "tolerance"), [(1000, 0), (400_000, 1e-4)])
def test_quantiles_do_not_depend_on_batches(size, tolerance):
    values = np.random.default_rng(0).normal(1, size=size)
    parts = [Quantiles.of(each) for each in np.array_split(values, 7)]
    assert sum(parts[1:], parts[0]).median() == Quantiles.of(values).median()
    assert abs(Quantiles.of(values).median() - np.median(values)) <= tolerance


def test_factorisations_pass_over_dependent_columns_in_order():
    matrix = np.random.default_rng(0).normal(size=(2, 300, 150))
    matrix[1, :, 100] = matrix[1, :, 3] - matrix[1, :, 90]
    q, r = orthogonalise(matrix, np.full((2, 150), 1e-9))
    assert_allclose(q.mT @ r, matrix, atol=1e-12)
    assert_allclose(cholesky(matrix.mT @ matrix), r, atol=1e-10)
    assert np.argwhere(np.diagonal(r, axis1=1, axis2=2) == 0).tolist() == [[1, 100]]
    assert_allclose(invert(r)[0], np.linalg.inv(r[0]), atol=1e-12)
