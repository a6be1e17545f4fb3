"""What must hold for every model."""

import uuid

import deltalake
import numpy as np
import polars as pl
import pytest
from adbc_driver_postgresql import dbapi as postgres
from adbc_driver_sqlite import dbapi as sqlite
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from pyarrow import dataset

import lrpipe
from tests.support import POSTGRES, estimates, sample, write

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
    assert_same_fit(parts, whole)
    assert_frame_equal(parts.predictions, whole.predictions, rel_tol=1e-7)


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


def correlated(seed, independence):
    """Fifty rows in which b is a, plus this much of a column of its own."""
    return sample(50, seed).with_columns(b=pl.col("a") + independence * pl.col("b"))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("momentum", [True, False])
@pytest.mark.parametrize("rate", [None, 0.3])
@pytest.mark.parametrize(("independence", "batch_size"), [(1, None), (0.5, None), (2, 8)])
def test_descent_reaches_the_least_squares_fit(fit, independence, batch_size, rate, momentum, seed):
    rows = correlated(seed, independence)
    descent = {"solver": "gd", "learning_rate": rate, "momentum": momentum, "batch_size": batch_size}
    assert_least_squares(fit(rows, fit=descent), rows)


@pytest.mark.parametrize("seed", range(3))
def test_momentum_reaches_the_least_squares_fit_of_nearly_collinear_terms(fit, seed):
    rows = correlated(seed, 0.1)
    assert_least_squares(fit(rows, fit={"solver": "gd"}), rows)


def assert_least_squares(result, rows):
    design = np.column_stack([np.ones(rows.height), rows["a"], rows["b"], *(rows["g"] == level for level in "qrs")])
    expected = np.linalg.lstsq(design, rows["y"].to_numpy())[0]
    names = ["(Intercept)", "a", "b", "g=q", "g=r", "g=s"]
    assert result.metrics["iterations"] > 1
    assert estimates(result) == pytest.approx(dict(zip(names, expected, strict=True)), rel=1e-6, abs=1e-7)


@pytest.mark.parametrize("momentum", [True, False])
@pytest.mark.parametrize(("batch_size", "max_iter"), [(None, 1500), (8, 100)])
@pytest.mark.parametrize(
    ("independence", "rate", "message"),
    [
        (1, 1e-4, r"did not converge.*\n.*remove fit\.learning_rate"),
        (1, 1.1, r"diverged.*\n.*Remove fit\.learning_rate"),
        (1, 30.0, r"diverged.*\n.*Remove fit\.learning_rate"),
        (1e-5, None, r"did not converge.*\n.*nearly collinear.*fit\.solver"),
    ],
    ids=["small rate", "large rate", "huge rate", "collinear"],
)
def test_descent_that_cannot_reach_the_fit_says_what_to_change(
    fit, independence, rate, message, batch_size, max_iter, momentum
):
    descent = {"learning_rate": rate, "momentum": momentum, "batch_size": batch_size, "max_iter": max_iter}
    with pytest.raises(lrpipe.FitError, match=message):
        fit(correlated(0, independence), fit={"solver": "gd", **descent})


def by_key(model):
    """A group split holds out the same rows, and cuts the same folds, wherever the rows are."""
    return config(model) | {"split": {"method": "group", "column": "key", "test": 0.25}}


def assert_same_fit(found, expected):
    assert_frame_equal(found.coefficients, expected.coefficients, rel_tol=1e-5, abs_tol=1e-7)
    defined = {name: value for name, value in expected.metrics.items() if value is not None and name != "iterations"}
    assert {name: found.metrics[name] for name in defined} == pytest.approx(defined, rel=1e-6)


@every_model
def test_the_order_of_the_rows_changes_nothing_beyond_rounding(fit, small_batches, model):
    small_batches(4000)  # the first rows are about ten of the 400
    seed = len(str(model))
    random = np.random.default_rng(seed)
    rows = data(seed).with_columns(
        a=pl.col("a") + 1e4 * pl.col("store"),
        g=pl.col("g").replace({"p": "7", "q": "8", "r": "007", "s": "A1"}),
        key=pl.int_range(400),
    )
    sections = by_key(model)
    sections["features"] = sections["features"] | {"g": {"type": "categorical"}}
    by = str(random.choice(["a", "b", "g", "y"]))
    orders = [rows, rows[random.permutation(400)], rows.sort(by, descending=bool(seed % 2))]
    first, *others = [fit(write("d.csv", each.write_csv()), **sections) for each in orders]
    for other in others:
        assert_same_fit(other, first)


def in_database(rows, driver, url):
    with driver.connect(url) as connection, connection.cursor() as cursor:
        cursor.adbc_ingest(name := f"law_{uuid.uuid4().hex}", rows.to_arrow(compat_level=pl.CompatLevel.oldest()))
        connection.commit()
    return {"database": url if "://" in url else f"sqlite:///{url}", "query": f"select * from {name}"}


def every_source(rows):
    """Yield a name, the data to pass and the `load` section, for each kind of source with these rows."""
    for writer, path in (
        ("csv", "d.csv"),
        ("ndjson", "d.jsonl"),
        ("parquet", "d.parquet"),
        ("ipc", "d.arrow"),
        ("excel", "d.xlsx"),
    ):
        getattr(rows, f"write_{writer}")(path)
        yield path, path, {}
    dataset.write_dataset(
        rows.to_arrow(), "hive", format="parquet", partitioning=["store", "g"], partitioning_flavor="hive"
    )
    deltalake.write_deltalake("delta", rows.with_columns(pl.col("y") * 2), partition_by="g")
    deltalake.write_deltalake("delta", rows, mode="overwrite")
    yield from ((path, path, {}) for path in ("hive", "delta"))
    yield "SQLite", None, in_database(rows.cast({"day": pl.String}), sqlite, "d.db")
    if POSTGRES:
        yield "PostgreSQL", None, in_database(rows, postgres, POSTGRES)
    frames = {"lazy": rows.lazy(), "pandas": rows.to_pandas(), "dict": rows.to_dict(as_series=False)}
    yield from ((name, frame, {}) for name, frame in frames.items())


@every_model
def test_every_kind_of_source_gives_the_same_fit(fit, model):
    row = pl.int_range(400)
    rows = data(seed=len(str(model))).with_columns(
        g=pl.when(row % 13 > 0).then(pl.col("g").replace("p", "a b/é")),
        day=pl.date(2020, 1 + row % 12, 1 + row % 28),
        key=row,
    )
    sections = by_key(model)
    sections["features"] = sections["features"] | {"day": {}}
    expected = fit(rows, **sections)
    for name, source, load in every_source(rows):
        print(name)
        assert_same_fit(fit(source, load=load, **sections), expected)
