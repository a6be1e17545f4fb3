"""The maps from the basis to the terms, against design matrices that are written out by hand."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from lrpipe.config.reading import read_config
from lrpipe.design.basis import Basis
from lrpipe.design.encoding import encode
from lrpipe.design.summary import summarise
from lrpipe.design.terms import learn_terms
from lrpipe.stream.columns import FOLD

TRAIN = pl.DataFrame(
    {
        "x": [100.0, 104, None, 102, 110, 104, 101, 107],
        "z": [1.0, 5, 2, 8, 3, 3, 9, 1],
        "g": list("aabbbcda"),
        "y": 0.0,
        FOLD: 0,
    }
)
NEW = pl.DataFrame({"x": [None, 90.0], "z": [4.0, 7], "g": ["new", "d"], "y": 0.0, FOLD: 0})
X = np.array([100, 104, 104, 102, 110, 104, 101, 107, 104, 90.0])  # with the training mean in each gap
Z = np.array([1, 5, 2, 8, 3, 3, 9, 1, 4, 7.0])
LEVEL = {  # the unseen level has each level's share of the training rows
    "a": np.array([1, 1, 0, 0, 0, 0, 0, 1, 3 / 8, 0]),
    "b": np.array([0, 0, 1, 1, 1, 0, 0, 0, 3 / 8, 0]),
    "(other)": np.array([0, 0, 0, 0, 0, 1, 1, 0, 2 / 8, 1]),
}
FEATURES = {"x": {"degree": 2, "missing": "mean"}, "z": {}, "g": {"min_count": 2, "reference": "b"}}


def learned(intercept=True):
    """The terms, and the basis of the training rows and then the new ones, as rows × columns."""
    config = read_config(
        {"target": "y", "features": FEATURES, "interactions": [["x", "z"], ["g", "x"]], "fit": {"intercept": intercept}}
    )
    summary = summarise(TRAIN, Basis.of(config, {"x": "float", "z": "float", "g": "str"}), 1).settled()
    layout, centring = summary.layout, summary.centring
    terms = learn_terms(summary, summary.sums[:, 0], config)
    return terms, encode(pl.concat([TRAIN, NEW]), layout, centring).inputs.transformed(np.eye(layout.width)[None]).T


def by_hand(x, z):
    levels = {f"g={level}": LEVEL[level] for level in ("a", "(other)")}
    columns = {"(Intercept)": np.ones(10), "x": x, "x^2": x**2, "z": z, **levels, "x:z": x * z}
    return columns | {f"{name}:x": values * x for name, values in levels.items()}


@pytest.mark.parametrize("intercept", [True, False])
def test_the_basis_times_the_map_is_the_design_matrix(intercept):
    terms, basis = learned(intercept)
    design = basis @ terms.in_basis[0] * terms.units[0]
    found = {name: values for name, values, used in zip(terms.names, design.T, terms.present[0], strict=True) if used}
    expected = by_hand(X - 104, Z - 4) if intercept else by_hand(X, Z) | {"g=b": LEVEL["b"]}
    if not intercept:
        del expected["(Intercept)"]
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        assert_allclose(found[name], values, atol=1e-9, err_msg=name)


def test_reported_coefficients_give_the_same_fit_from_the_raw_columns():
    terms, basis = learned()
    coefficients = terms.in_basis[0] @ np.random.default_rng(0).normal(size=len(terms.names))
    reported = dict(zip(terms.names, terms.reporting[0] @ coefficients / terms.units[0], strict=True))
    assert_allclose(sum(reported[name] * values for name, values in by_hand(X, Z).items()), basis @ coefficients)
