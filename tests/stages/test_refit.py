import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx

import lrpipe
from tests.support import estimates, held_out, sample

DATA = sample().with_columns(t=pl.int_range(400), w=1 + pl.int_range(400) % 3)
DATA = DATA.with_columns(g=pl.when(pl.col("t") > 390).then(pl.lit("new")).otherwise("g"))
FEATURES = {"a": {"degree": 2}, "b": {}, "g": {}}


@pytest.mark.parametrize(
    "sections",
    [
        {},
        {"fit": {"weights": "w"}, "evaluate": {"std_errors": "hc3"}, "target": {"column": "y", "transform": "log"}},
        {"fit": {"model": "huber"}},
        {"fit": {"model": "ridge", "alpha": 0.3}},
        {"fit": {"by": "g"}, "features": ["a", "b"]},
    ],
)
def test_the_metrics_are_of_the_unrefitted_model_and_the_shipped_one_has_every_row(fit, sections):
    sections = {"features": FEATURES, "fit": {}, **sections}
    split = {"method": "time", "column": "t", "folds": 2}
    plain, on_all = fit(DATA, split=split, **sections), fit(DATA, **sections)
    refitted = fit(DATA, split=split, **sections | {"fit": sections["fit"] | {"refit": True}})
    assert refitted.metrics == plain.metrics
    assert_frame_equal(refitted.predictions, plain.predictions)
    assert_frame_equal(refitted.coefficients, on_all.coefficients, rel_tol=1e-6)
    saved = lrpipe.load_model(refitted.folder)
    # Calibrated intervals come from errors that are out of sample in the split's own way.
    tolerances = {"prediction": 1e-7} | dict.fromkeys(("lower", "upper"), 0.03 if "model" in sections["fit"] else 1e-7)
    for name, tolerance in tolerances.items():
        assert_frame_equal(saved.predict(DATA)[[name]], on_all.model.predict(DATA)[[name]], rel_tol=tolerance)
    assert_frame_equal(saved.as_evaluated().predict(DATA)[["prediction"]], plain.model.predict(DATA)[["prediction"]])


def test_the_refit_keeps_the_choice_that_the_training_rows_made(fit):
    settings = {"features": ["a", "b"], "split": {"test": 0.3}}
    alpha = fit(DATA, fit={"model": "lasso"}, **settings).metrics["alpha"]
    refitted = fit(DATA, fit={"model": "lasso", "refit": True}, **settings)
    assert estimates(refitted) == approx(
        estimates(fit(DATA, features=["a", "b"], fit={"model": "lasso", "alpha": alpha}))
    )


def test_slices_bias_and_wape_are_those_of_the_held_out_rows(fit, small_batches):
    small_batches()
    data = DATA.with_columns(shop=pl.when(pl.col("t") % 5 > 0).then(pl.col("t") % 3))
    result = fit(data, features=["a", "g"], split={}, fit={"weights": "w"}, evaluate={"slices": ["g", "shop"]})
    scored = result.model.predict(held_out(result, data)[1]).with_columns(e=pl.col("prediction") - pl.col("y"))
    w, e, y = (scored[name].to_numpy() for name in "wey")
    assert (result.metrics["test_bias"], result.metrics["test_wape"]) == approx((w @ e / w.sum(), w @ abs(e) / (w @ y)))
    table = pl.read_csv(result.folder / "slices.csv", schema_overrides={"value": pl.String})
    assert table.filter(column="shop")["value"].to_list() == ["0", "1", "2", None]
    for row in table.iter_rows(named=True):
        rows = scored.filter(pl.col(row["column"]).cast(pl.String).eq_missing(row["value"]))
        mse, bias = (np.average(each, weights=rows["w"]) for each in (rows["e"] ** 2, rows["e"]))
        inside = rows["y"].is_between(rows["lower"], rows["upper"]).mean()
        assert [row[name] for name in ("rows", "test_mse", "test_bias", "test_coverage")] == approx(
            [rows.height, mse, bias, inside]
        )


def test_a_slice_with_too_many_values_is_refused(fit):
    with pytest.raises(lrpipe.DataError, match='"b" has more than 10,000 values'):
        fit(sample(60_000), split={}, evaluate={"slices": "b"})
