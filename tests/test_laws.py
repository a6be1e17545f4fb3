"""What must hold for every model."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import lrpipe
from lrpipe.design.summary import summarise
from lrpipe.stream.columns import FOLD
from tests.support import estimates, sample

RICH = {"features": {"a": {"degree": 2}, "b": {"missing": "mean"}, "g": {}}, "interactions": [["a", "b"], ["g", "b"]]}
MODELS = {
    "ols": {},
    "gd": {"fit": {"solver": "gd"}},
    "mini-batch": {"fit": {"solver": "gd", "batch_size": 32}},
    "ridge": {"fit": {"model": "ridge", "alpha": 0.1}},
    "lasso": {"fit": {"model": "lasso"}},
    "elastic net": {"fit": {"model": "elastic_net", "alpha": 0.05}},
    "huber": {"fit": {"model": "huber"}},
    "weights and log": {"fit": {"weights": "w"}, "target": {"column": "y", "transform": "log"}},
    "groups": {"fit": {"by": "store"}},
    "search": {"search": {"fit.model": ["ols", "ridge"], "features.a.degree": [1, 3]}},
}
every_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


def data(seed=0):
    row = pl.int_range(pl.len())
    return sample(seed=seed).with_columns(b=pl.when(row % 11 > 0).then("b"), w=1.0 + row % 3, store=row // 140)


def config(model):
    return {**RICH, "split": {"test": 0.25}, **model}


@every_model
def test_rescaling_and_shifting_change_no_prediction(fit, model):
    plain = fit(data(), **config(model))
    moved = fit(data().with_columns(a=pl.col("a") * 1e4 + 1e7, b=3 - pl.col("b") / 1e3), **config(model))
    assert_allclose(moved.predictions["prediction"], plain.predictions["prediction"], rtol=1e-7)


@settings(max_examples=15)
@given(st.integers(-9, 9), st.floats(-1e4, 1e4), st.sampled_from(["classical", "hc3"]))
def test_rescaling_and_shifting_change_no_slopes_p_value(fit, power, shift, errors):
    noisy = sample(60).with_columns(a=pl.col("a").reverse())
    plain = fit(noisy, evaluate={"std_errors": errors})
    moved = fit(noisy.with_columns(a=(pl.col("a") + shift) * 10.0**power), evaluate={"std_errors": errors})
    assert_allclose(moved.coefficients["p_value"][1:], plain.coefficients["p_value"][1:], rtol=1e-8)


@every_model
def test_batch_size_changes_nothing_beyond_rounding(fit, small_batches, model):
    ordered = data().sort("store", "g")  # so levels and groups keep appearing
    whole = fit(ordered, **config(model))
    small_batches()
    parts = fit(ordered, **config(model))
    assert_frame_equal(parts.coefficients, whole.coefficients, rel_tol=1e-5, abs_tol=1e-7)
    assert_frame_equal(parts.predictions, whole.predictions, rel_tol=1e-7)
    defined = {name: value for name, value in whole.metrics.items() if value is not None and name != "iterations"}
    assert {name: parts.metrics[name] for name in defined} == pytest.approx(defined, rel=1e-6)


@every_model
def test_held_out_rows_cannot_change_the_model(fit, model):
    before = fit(data(), **config(model))
    held = pl.int_range(pl.len()).is_in(before.predictions["row"].implode())
    changes = {"a": pl.col("a") * 9, "b": pl.lit(77.0), "g": pl.lit("new"), "y": pl.col("y") + 500, "w": pl.lit(9.0)}
    after = fit(
        data().with_columns(pl.when(held).then(new).otherwise(name).alias(name) for name, new in changes.items()),
        **config(model),
    )
    assert_frame_equal(after.coefficients, before.coefficients, check_exact=True)
    assert (after.choices, after.config.fit.alpha) == (before.choices, before.config.fit.alpha)


@every_model
def test_a_row_scores_the_same_however_it_arrives(fit, model):
    result, rows = fit(data(), **config(model)), data(seed=1)
    outputs = ["prediction", "lower", "upper", "note"]
    together = result.model.predict(rows).select(outputs)
    loaded = lrpipe.load_model(result.folder)
    assert_frame_equal(loaded.predict(rows).select(outputs), together, check_exact=True)
    assert_frame_equal(
        loaded.predict(rows.select(rows.columns[::-1]).reverse()).select(outputs).reverse(), together, rel_tol=1e-12
    )
    for at in (0, 5, 399):
        assert_frame_equal(loaded.predict(rows[at]).select(outputs), together[at], rel_tol=1e-12)
    scored = loaded.predict(data())["prediction"].gather(result.predictions["row"])
    assert_allclose(scored, result.predictions["prediction"], rtol=1e-12)


@settings(max_examples=25)
@given(
    st.integers(0, 1000),
    st.sampled_from([1, 0.1, 1e-5]),
    st.sampled_from([None, 1e-4, 0.3, 1.1, 30.0]),
    st.booleans(),
    st.sampled_from([None, 8]),
)
def test_descent_reaches_the_exact_fit_or_fails(fit, seed, independence, rate, momentum, batch_size):
    rows = sample(50, seed).with_columns(b=pl.col("a") + independence * pl.col("b"))
    descent = {"solver": "gd", "learning_rate": rate, "momentum": momentum, "batch_size": batch_size, "max_iter": 1500}
    try:
        found = fit(rows, fit=descent)
    except lrpipe.FitError as error:
        assert "fit." in str(error).splitlines()[1]
    else:
        assert estimates(found) == pytest.approx(estimates(fit(rows)), rel=1e-6, abs=1e-7)


@settings(max_examples=20)
@given(st.lists(st.integers(1, 119), min_size=1, max_size=4, unique=True))
def test_merging_summaries_equals_summarising_the_concatenation(fit, cuts):
    rows = data().head(120).with_columns(store=pl.int_range(120) // 50).sort("g")
    basis = fit(rows, **RICH, fit={"by": "store", "weights": "w"}).model.layout.basis
    edges, rows = [0, *sorted(cuts), 120], rows.with_columns(pl.lit(0, pl.Int8).alias(FOLD))
    parts = [summarise(rows[low:high], basis, 1) for low, high in pairwise(edges)]
    merged, whole = sum(parts[1:], parts[0]).settled(), summarise(rows, basis, 1).settled()
    assert merged.layout == whole.layout
    assert np.array_equal(merged.centring.centres, whole.centring.centres)
    assert_allclose(merged.gram, whole.gram, atol=1e-9)
    assert np.array_equal(merged.extremes, whole.extremes)
