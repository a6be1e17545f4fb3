"""Summaries around different centres add up to the cross-products of all the rows."""

from fractions import Fraction
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from lrpipe.config.reading import read_config
from lrpipe.design.encoding import encode
from lrpipe.design.summary import summarise
from lrpipe.stages.fit import plan
from lrpipe.stream.columns import FOLD

FEATURES = {"a": {"degree": 3, "missing": "mean"}, "b": {"degree": 2, "missing": 4}, "c": {"missing": "mean"}, "g": {}}
PAIRS = [["a", "b"], ["c", "a"], ["g", "a"], ["c", "g"]]


def basis_for(**sections):
    kinds = dict.fromkeys("abcy", "float") | {"g": "str"}
    return plan(read_config({"target": "y", **sections}), kinds).bases[0]


def rows(seed):
    """Every column drifts, so that each run of rows has other centres."""
    random, drift = np.random.default_rng(seed), np.arange(120)
    numbers = {
        name: random.normal(size=120) + drift * speed for name, speed in zip("abcy", (1, -3, 0.1, 9), strict=True)
    }
    frame = pl.DataFrame(
        numbers | {"g": np.sort(random.choice(list("pqr"), 120)), "store": drift % 3, "w": 1 + drift % 4}
    )
    gaps = [pl.when(pl.Series((random.random(120) > 0.2) & (drift > 10))).then(name).alias(name) for name in "abc"]
    return frame.with_columns(*gaps, pl.Series(FOLD, drift % 2, pl.Int8))


@settings(max_examples=25)
@given(st.integers(0, 99), st.lists(st.integers(1, 119), min_size=1, max_size=4, unique=True))
def test_merged_summaries_are_the_products_of_the_encoded_rows(seed, cuts):
    frame, basis = rows(seed), basis_for(features=FEATURES, interactions=PAIRS, fit={"by": "store", "weights": "w"})
    first, *rest = [summarise(frame[low:high], basis, 2) for low, high in pairwise([0, *sorted(cuts), 120])]
    merged = sum(rest, first).settled()
    for group in range(3):
        for fold in range(2):
            some = frame.filter(pl.col("store") == group, pl.col(FOLD) == fold)
            encoded = encode(some, merged.layout, merged.centring).rows
            matrix = encoded.transformed(np.tile(np.eye(encoded.width), (3, 1, 1)))
            assert_allclose(merged.gram[group, fold], matrix * some["w"].to_numpy() @ matrix.T, rtol=1e-9, atol=1e-7)
            assert_allclose(merged.sums[group, fold], matrix.sum(axis=1), rtol=1e-9, atol=1e-9)


def test_parts_far_from_zero_and_from_each_other_keep_their_digits():
    values = [1e12 + 0.25 * at for at in range(50)] + [1e12 + 5e3 + 0.5 * at for at in range(50)]
    frame = pl.DataFrame({"a": values, "y": values, FOLD: 0})
    basis = basis_for(features=["a"])
    moments = (summarise(frame[:50], basis, 1) + summarise(frame[50:], basis, 1)).moments()
    mean = sum(map(Fraction, values)) / 100
    assert moments.sd[0, 0] ** 2 == pytest.approx(
        float(sum((Fraction(each) - mean) ** 2 for each in values) / 100), rel=1e-14
    )


@pytest.mark.parametrize(
    ("sections", "folds"),
    [({"features": ["b"]}, 2), ({"features": ["a"]}, 3), ({"features": ["a"], "fit": {"weights": "w"}}, 2)],
)
def test_summaries_of_unlike_designs_refuse_to_be_added(sections, folds):
    frame = rows(0).drop_nulls()
    with pytest.raises(ValueError, match="unlike designs"):
        summarise(frame, basis_for(features=["a"]), 2) + summarise(frame, basis_for(**sections), folds)
