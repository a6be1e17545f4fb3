"""Least squares and Huber against statsmodels, and against exact arithmetic."""

from datetime import date, timedelta
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pytest import approx
from statsmodels.stats.outliers_influence import variance_inflation_factor

from lrpipe import ConfigError, DataError, FitError
from tests.support import estimates, held_out, sample

TOLERANCE = 1e-8
COLUMNS = ["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"]


def rows(count=400):
    row = pl.int_range(pl.len())
    return sample(count).with_columns(
        w=1.0 + row % 5, c=row % 23, h=pl.when(row % 3 == 0).then(pl.lit("u")).otherwise(pl.lit("v"))
    )


def our_name(term):
    term = term.replace("Intercept", "(Intercept)").replace("[T.", "=").replace("[", "=").replace("]", "")
    return ":".join(sorted(term.replace("I(a ** 2)", "a^2").replace("I(a ** 3)", "a^3").split(":")))


def assert_agrees(result, reference, tolerance=TOLERANCE):
    ours = {":".join(sorted(row[0].split(":"))): row[1:] for row in result.coefficients.select("term", *COLUMNS).rows()}
    theirs = np.column_stack(
        [reference.params, reference.bse, reference.tvalues, reference.pvalues, reference.conf_int()]
    )
    assert sorted(ours) == sorted(map(our_name, reference.params.index))
    ours = np.array([ours[our_name(term)] for term in reference.params.index])
    assert_allclose(np.delete(ours, 3, 1), np.delete(theirs, 3, 1), rtol=tolerance)
    assert_allclose(ours[:, 3], theirs[:, 3], rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("count", [400, 30_000])
@pytest.mark.parametrize(
    ("formula", "sections"),
    [
        ("a", {"features": ["a"]}),
        ("a + I(a**2) + I(a**3) + b + g", {"features": {"a": {"degree": 3}, "b": {}, "g": {}}}),
        ("a*b + a*g + h*b + g*h", {"features": [], "interactions": [["a", "b"], ["a", "g"], ["h", "b"], ["g", "h"]]}),
        ("0 + a + I(a**2) + b", {"features": {"a": {"degree": 2}, "b": {}}, "fit": {"intercept": False}}),
        (
            "0 + g + h + a + a:g",
            {"features": ["g", "h", "a"], "interactions": [["a", "g"]], "fit": {"intercept": False}},
        ),
    ],
)
def test_least_squares_agrees_with_statsmodels(fit, formula, sections, count):
    result = fit(rows(count), **sections, split={"test": 0.2}, evaluate={"intervals": "classical"})
    train, test = (side.to_pandas() for side in held_out(result, rows(count)))
    reference = smf.ols(f"y ~ {formula}", train).fit()
    assert_agrees(result, reference, 1e-6 if "**3" in formula else TOLERANCE)  # raw cubes cost statsmodels digits
    errors, rank = test.y - reference.predict(test), len(reference.params)
    r2 = 1 - (errors**2).sum() / ((test.y - test.y.mean()) ** 2).sum()
    band = reference.get_prediction(test).summary_frame()
    expected = {
        "train_mse": reference.ssr / len(train),
        "train_r2": 1 - reference.ssr / reference.centered_tss,
        "test_rmse": (errors**2).mean() ** 0.5,
        "test_mae": errors.abs().mean(),
        "test_r2": r2,
        "test_adj_r2": 1 - (1 - r2) * (len(test) - 1) / (len(test) - rank),
        "test_coverage": np.mean((band.obs_ci_lower <= test.y) & (test.y <= band.obs_ci_upper)),
        "baseline_mae": (test.y - train.y.mean()).abs().mean(),
        "baseline_mse": ((test.y - train.y.mean()) ** 2).mean(),
        "aic": reference.aic,
        "bic": reference.bic,
    }
    if not formula.startswith("0"):
        expected |= {
            "f_statistic": reference.fvalue,
            "f_p_value": reference.f_pvalue,
            "train_adj_r2": reference.rsquared_adj,
        }
    assert {name: result.metrics[name] for name in expected} == approx(expected, rel=TOLERANCE)
    scored = result.model.predict(pl.from_pandas(test))
    assert_allclose(scored.select("lower", "upper"), band[["obs_ci_lower", "obs_ci_upper"]], rtol=TOLERANCE)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("errors", ["classical", "hc1", "hc3", {"cluster": "c"}])
def test_weights_and_robust_errors_agree_with_statsmodels(fit, small_batches, errors, weighted):
    small_batches()
    data = rows().to_pandas()
    result = fit(
        rows(),
        features=["a", "b", "g"],
        interactions=[["b", "g"]],
        fit={"weights": "w"} if weighted else {},
        evaluate={"std_errors": errors},
    )
    kind = (
        {"cov_type": "cluster", "cov_kwds": {"groups": data.c}}
        if isinstance(errors, dict)
        else {"cov_type": {"classical": "nonrobust"}.get(errors, errors.upper())}
    )
    weights = data.w if weighted else 1.0 + 0 * data.w
    model = smf.wls("y ~ a + b*g", data, weights=weights)
    reference = model.fit(use_t=True, **kind)
    assert_agrees(result, reference)
    assert (result.metrics["train_r2"], result.metrics["aic"]) == approx((reference.rsquared, reference.aic))
    names = list(reference.params.index)
    assert sorted(result.feature_tests["feature"]) == ["a", "b", "b:g", "g"]
    for feature, df, statistic, p_value in result.feature_tests.iter_rows():
        chosen = [
            at for at, term in enumerate(names) if set(feature.split(":")) <= {part[0] for part in term.split(":")}
        ]
        test = reference.f_test(np.eye(len(names))[chosen])
        assert (df, statistic, p_value) == approx((len(chosen), test.fvalue, test.pvalue), rel=1e-7)


def test_a_features_f_test_is_that_of_dropping_it(fit):
    data = rows().to_pandas()
    table = sm.stats.anova_lm(smf.ols("y ~ a + g + h", data).fit(), typ=2)
    found = fit(rows(), features=["a", "g", "h"]).feature_tests
    assert_allclose(
        found.select("df", "f_statistic", "p_value"), table.loc[["a", "g", "h"], ["df", "F", "PR(>F)"]], rtol=1e-7
    )


def test_vif_and_standardised_coefficients(fit):
    data = rows().with_columns(b=pl.col("b") + pl.col("a") / 3)
    result = fit(data, features={"a": {"degree": 2}, "b": {}})
    design = sm.add_constant(data.select("a", (pl.col("a") ** 2).alias("a2"), "b").to_numpy())
    y = data["y"].to_numpy()
    assert_allclose(
        result.coefficients["vif"][1:], [variance_inflation_factor(design, at) for at in (1, 2, 3)], rtol=1e-7
    )
    assert_allclose(
        result.coefficients["std_estimate"][1:],
        sm.OLS(y, design).fit().params[1:] * design.std(axis=0)[1:] / y.std(),
        rtol=1e-7,
    )


@pytest.mark.parametrize(
    ("count", "solver", "tolerance"), [(400, "exact", 1e-6), (400, "gd", 1e-6), (200_000, "exact", 1e-4)]
)
def test_huber_agrees_with_statsmodels(fit, count, solver, tolerance):
    data = rows(count).with_columns(y=pl.col("y") + 80 * (pl.col("c") == 0))
    result = fit(data, features=["a", "b", "g"], fit={"model": "huber", "solver": solver})
    assert_agrees(
        result, smf.rlm("y ~ a + b + g", data.to_pandas()).fit(conv="coefs", tol=1e-11, maxiter=200), tolerance
    )


def test_weighted_huber_is_huber_on_rows_scaled_by_the_root_weight(fit):
    data = rows().with_columns(y=pl.col("y") + 80 * (pl.col("c") == 0))
    root = data["w"].sqrt().to_numpy()
    reference = sm.RLM(
        data["y"].to_numpy() * root, sm.add_constant(data.select("a", "b").to_numpy()) * root[:, None]
    ).fit(conv="coefs", tol=1e-12)
    assert_allclose(
        fit(data, features=["a", "b"], fit={"model": "huber", "weights": "w"}).coefficients["estimate"],
        reference.params,
        rtol=1e-6,
    )


def test_outliers_that_huber_resists_do_not_inflate_its_predictions_of_a_log_target(fit):
    random = np.random.default_rng(0)
    x = random.uniform(0, 10, 5000)
    y = np.exp(1 + 0.2 * x + random.normal(0, 0.3, 5000))
    y[::100] *= 1000
    result = fit({"x": x, "y": y}, target={"column": "y", "transform": "log"}, fit={"model": "huber"})
    clean_mean = np.exp(1 + 0.2 * 5 + 0.3**2 / 2)
    assert result.model.predict({"x": [5.0]})["prediction"][0] == approx(clean_mean, rel=0.04)


def test_log_target_is_smeared_and_measured_in_its_own_units(fit):
    result = fit(rows(), features=["a", "g"], target={"column": "y", "transform": "log"}, split={"test": 0.2})
    train, test = (side.to_pandas() for side in held_out(result, rows()))
    reference = smf.ols("np.log(y) ~ a + g", train).fit()
    assert_agrees(result, reference)
    smearing = np.exp(reference.resid).mean()
    for name, side in (("train", train), ("test", test)):
        assert result.metrics[f"{name}_mse"] == approx(
            ((side.y - smearing * np.exp(reference.predict(side))) ** 2).mean()
        )
    band = np.exp(reference.get_prediction(test).summary_frame()[["obs_ci_lower", "obs_ci_upper"]])
    assert_allclose(result.model.predict(pl.from_pandas(test)).select("lower", "upper"), band, rtol=TOLERANCE)


@pytest.mark.parametrize("missing", ["mean", -1.5])
def test_filling_equals_fitting_the_filled_column(fit, missing):
    gappy = rows().with_columns(a=pl.when(pl.col("c") > 3).then("a"), b=pl.when(pl.col("w") > 1).then("b"))
    filled = gappy.with_columns(
        pl.col(name).fill_null(gappy[name].mean() if missing == "mean" else missing) for name in "ab"
    )
    features = {"a": {"degree": 2, "missing": missing}, "b": {"missing": missing}}
    result = fit(gappy, features=features, interactions=[["a", "b"], ["g", "a"]])
    assert_agrees(result, smf.ols("y ~ a*b + I(a**2) + a*g", filled.to_pandas()).fit())


def test_reference_pooling_and_null_level(fit):
    data = pl.DataFrame({"g": ["b", "b", "a", "a", None, None, "x", "z"], "y": [10, 12, 1, 3, 20, 22, 30, 34]})
    result = fit(data, features={"g": {"reference": "b", "min_count": 2}})
    assert estimates(result) == approx({"(Intercept)": 11, "g=a": -9, "g=(null)": 10, "g=(other)": 21})
    assert result.model.predict(pl.DataFrame({"g": ["z", "new"]}))["prediction"].to_list() == approx([32, 16.5])
    with pytest.raises(DataError, match=r'reference is "c"[\s\S]*"a", "b"'):
        fit(data, features={"g": {"reference": "c"}})


def test_numbers_as_levels_sort_as_numbers(fit):
    data = pl.DataFrame({"n": [10.0, 2.0, 10.0, 2.0], "y": [5, 1, 7, 3]})
    result = fit(data, features={"n": {"type": "categorical"}})
    assert estimates(result) == approx({"(Intercept)": 2, "n=10": 4})
    for spelling in ([10], [10.0], ["10"]):
        assert result.model.predict(pl.DataFrame({"n": spelling}))["prediction"][0] == approx(6)


def test_a_date_is_days_since_1970(fit):
    days = [date(1970, 1, 1) + timedelta(days=20_000 + k) for k in range(5)]
    assert estimates(fit(pl.DataFrame({"d": days, "y": [3 + 2 * (20_000 + k) for k in range(5)]}))) == approx(
        {"(Intercept)": 3, "d": 2}
    )


def test_the_square_of_a_dependent_column_stays(fit):
    data = rows().with_columns(f=1.8 * pl.col("a") + 32)
    result = fit(data, features={"a": {}, "f": {"degree": 2}})
    reference = smf.ols("y ~ a + I(f**2)", data.to_pandas()).fit()
    kept = result.coefficients.drop_nulls("estimate")
    assert kept["term"].to_list() == ["(Intercept)", "a", "f^2"]
    assert_allclose(kept.select("estimate", "std_error"), np.column_stack([reference.params, reference.bse]), rtol=1e-7)


def test_a_category_nested_in_another_is_left_out(fit):
    data = rows(30_000).with_columns(side=pl.col("g").is_in(["p", "q"]))
    result = fit(data, features=["a", "g", "side"])
    assert estimates(result) == approx(estimates(fit(data, features=["a", "g"])) | {"side=true": None})


def exactly(design, y):
    """The normal equations, solved in rational numbers."""
    matrix = [
        [sum(row[i] * row[j] for row in design) for j in range(len(design[0]))]
        + [sum(row[i] * value for row, value in zip(design, y, strict=True))]
        for i in range(len(design[0]))
    ]
    for at, pivot in enumerate(matrix):
        pivot[:] = [value / pivot[at] for value in pivot]
        for row in matrix:
            if row is not pivot:
                row[:] = [value - row[at] * top for value, top in zip(row, pivot, strict=True)]
    return [float(row[-1]) for row in matrix]


@pytest.mark.parametrize("copies", [1, 500])
def test_a_high_degree_far_from_zero_matches_exact_arithmetic(fit, copies):
    random = np.random.default_rng(1)
    x, y = np.sort(1000 + 10 * random.random(60)), random.normal(size=60)
    expected = exactly([[Fraction(each) ** k for k in range(9)] for each in x], list(map(Fraction, y)))
    result = fit(pl.DataFrame({"x": x.repeat(copies), "y": y.repeat(copies)}), features={"x": {"degree": 8}})
    assert_allclose(result.coefficients["estimate"], expected, rtol=1e-9)


@pytest.mark.parametrize("copies", [1, 500])
def test_nearly_dependent_columns_match_exact_arithmetic(fit, copies):
    random = np.random.default_rng(2)
    a = random.normal(size=60)
    b, y = a + 1e-8 * random.normal(size=60), a + random.normal(size=60)
    expected = exactly(
        [[Fraction(1), Fraction(p), Fraction(q)] for p, q in zip(a, b, strict=True)], list(map(Fraction, y))
    )
    result = fit(pl.DataFrame({"a": np.tile(a, copies), "b": np.tile(b, copies), "y": np.tile(y, copies)}))
    assert_allclose(result.coefficients["estimate"], expected, rtol=1e-6)


def test_one_model_per_group_equals_separate_fits(fit, small_batches):
    small_batches()
    data = (
        rows(900).with_columns(b=pl.when(pl.col("c") > 2).then("b")).filter((pl.col("g") != "p") | (pl.col("h") == "u"))
    )
    settings = {"features": {"a": {"degree": 2}, "b": {"missing": "mean"}, "g": {}}, "evaluate": {"std_errors": "hc3"}}
    together = fit(data, **settings, fit={"by": ["h", "w"]})
    total = 0
    for (h, w), part in data.group_by("h", "w"):
        alone, key = fit(part, **settings), (pl.col("h") == h) & (pl.col("w") == str(int(w)))
        assert together.coefficients.filter(key)["term"].equals(alone.coefficients["term"])
        assert_allclose(
            together.coefficients.filter(key).select(COLUMNS), alone.coefficients.select(COLUMNS), rtol=1e-7
        )
        assert together.groups.filter(key)["train_r2"][0] == approx(alone.metrics["train_r2"])
        total += alone.metrics["train_mse"] * part.height
    assert together.metrics["train_mse"] == approx(total / data.height)
    assert together.coefficients.columns[:3] == ["h", "w", "term"]


def test_a_small_or_unseen_group_does_not_sink_the_rest(fit):
    data = pl.DataFrame(
        {"s": ["big"] * 5 + ["tiny", "tiny", "late"], "x": [1, 2, 3, 4, 5, 1, 2, 1], "y": [2, 4, 6, 8, 11, 1, 1, 1]}
    )
    result = fit(
        data.with_columns(part=pl.Series(["train"] * 4 + ["test", "train", "test", "test"])),
        fit={"by": "s"},
        split={"method": "column", "column": "part"},
    )
    assert [result.metrics[name] for name in ("test_mae", "rows_unscored", "groups_unfitted")] == approx([1, 3, 1])
    assert result.groups["note"].to_list() == [None, "too few rows for a model"]
    assert result.model.predict(data[4:])["note"].to_list()[1:] == ["s=tiny had too few rows for a model"] * 2 + [
        "s=late is an unseen group"
    ]


def test_more_terms_than_rows_is_refused_with_advice(fit):
    with pytest.raises(FitError, match=r"3 training rows cannot determine 4 terms[\s\S]*ridge"):
        fit(rows().head(3), features={"a": {"degree": 2}, "b": {}})


@pytest.mark.parametrize("size", [1e200, 1e-200])
def test_values_that_cannot_be_squared_are_refused(fit, size):
    with pytest.raises(FitError, match='"x" are too large or too small'):
        fit(pl.DataFrame({"x": [size, 2 * size, 4 * size], "y": [1, 2, 3]}))


def test_an_option_for_the_other_type_is_refused(fit):
    with pytest.raises(ConfigError, match=r"features\.g\.degree: applies to numeric"):
        fit(rows(), features={"g": {"degree": 2}})


def test_an_unseen_level_can_be_refused(fit):
    data = pl.DataFrame({"g": ["a", "a", "b", "b", "c"], "y": range(5), "part": ["train"] * 4 + ["test"]})
    with pytest.raises(DataError, match='"c" is not among'):
        fit(data, features={"g": {"unseen": "error"}}, split={"method": "column", "column": "part"})
    assert fit(data[:4], features={"g": {"unseen": "error"}}).model.predict(data[4])["prediction"][0] is None


def test_a_chain_of_near_copies_keeps_its_digits_on_many_rows(fit):
    z = np.random.default_rng(0).normal(size=(25_000, 6))
    x = np.column_stack([z[:, 0], z[:, :4] + 0.01 * z[:, 1:5]])
    rows = pl.DataFrame(x).with_columns(y=x.sum(axis=1) + z[:, 5])
    q, r = np.linalg.qr(np.column_stack([np.ones(len(x)), x]))
    residuals = rows["y"].to_numpy() - q @ (rows["y"].to_numpy() @ q)
    expected = np.sqrt((np.linalg.inv(r) ** 2).sum(axis=1) * (residuals @ residuals) / (len(x) - 6))
    assert fit(rows).coefficients["std_error"].to_list() == pytest.approx(expected, rel=1e-6)
