"""Absorbed categories against the fit with indicator columns, pyfixest and fixest."""

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import lrpipe
from tests.support import cli, estimates, finding, held_out, job, panel, predicted, public, sample

PANELS = ("balanced", "unbalanced", "badly connected", "disconnected")
ABSORB, LEVELS = {"absorb": True}, {"type": "categorical"}


def features(options, *categories, **more):
    return {"a": {}, "b": {}, **dict.fromkeys(categories or ("worker", "firm"), options), **more}


def slopes(result, column="estimate"):
    return [estimates(result, column)[name] for name in "ab"]


@pytest.mark.parametrize("kind", PANELS)
@pytest.mark.parametrize("weights", [None, "w"])
def test_the_fit_is_that_with_indicator_columns(fit, small_batches, kind, weights):
    small_batches()
    rows = panel(kind)
    result = fit(rows, features=features(ABSORB), fit={"weights": weights})
    dummies = rows.select(pl.col("worker", "firm")).to_dummies().to_numpy()
    x, roots = np.column_stack([rows["a"], rows["b"], dummies]), np.sqrt(rows["w"].to_numpy() if weights else 1.0)
    weighted, y = x * np.reshape(roots, (-1, 1)), rows["y"].to_numpy() * roots
    inverse, rank = np.linalg.pinv(weighted, 1e-10), np.linalg.matrix_rank(x)
    sse = ((y - weighted @ inverse @ y) ** 2).sum()
    assert result.metrics["rank"] == rank
    assert_allclose(slopes(result), inverse[:2] @ y, rtol=1e-9)
    assert_allclose(slopes(result, "std_error"), np.sqrt((inverse[:2] ** 2).sum(1) * sse / (len(y) - rank)), rtol=1e-9)
    assert_allclose(predicted(result, rows), x @ inverse @ y, atol=1e-7)
    only_levels = np.linalg.lstsq(weighted[:, 2:], y, 1e-10)[0]
    assert result.metrics["within_r2"] == pytest.approx(1 - sse / ((y - weighted[:, 2:] @ only_levels) ** 2).sum())
    assert list(estimates(result)) == ["(Intercept)", "a", "b"]
    assert bool(finding(result, "unlinked_levels")) == (kind in ("disconnected", "badly connected"))


@pytest.mark.parametrize("kind", PANELS)
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("hc1", "hetero"),
        ({"cluster": "worker"}, {"CRV1": "worker"}),
        ({"cluster": "year"}, {"CRV1": "year"}),
        ({"cluster": "team"}, {"CRV1": "team"}),
        ({"cluster": ["worker", "year"]}, {"CRV1": "worker+year"}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*singleton")
def test_robust_errors_are_pyfixests(fit, kind, ours, theirs):
    from pyfixest import feols, ssc

    rows = panel(kind).with_columns(team=pl.col("worker") // 4)
    result = fit(rows, features=features(ABSORB), fit={"weights": "w"}, evaluate={"std_errors": ours})
    other = feols("y ~ a + b | worker + firm", rows.to_pandas(), theirs, weights="w", ssc=ssc(G_df="conventional"))
    # Unless the workers are nested in the clusters, pyfixest counts one reference where each set needs its own.
    sets = 1 if "worker" in str(ours) or "team" in str(ours) else 2 + rows.n_unique("worker") + rows.n_unique("firm")
    sets = sets if sets == 1 else sets - result.metrics["rank"]
    df, tolerance = other._N - other._df_k, 2e-4 if kind == "badly connected" else 1e-5  # it stops iterating sooner
    assert_allclose(slopes(result), other.coef(), rtol=tolerance)
    assert_allclose(slopes(result, "std_error"), other.se() * np.sqrt(df / (df + sets - 1)), rtol=tolerance)


def test_three_categories_of_which_one_is_nested(fit):
    rows = panel().with_columns(sector=pl.col("firm").str.slice(1).cast(int) % 4)
    ours = fit(rows, features=features(ABSORB, "worker", "firm", "year", "sector"))
    theirs = smf.ols("y ~ a + b + C(worker) + C(firm) + C(year)", rows.to_pandas()).fit()
    assert ours.metrics["rank"] == theirs.df_model + 1
    assert ours.metrics["aic"] == pytest.approx(theirs.aic)
    assert ours.metrics["train_adj_r2"] == pytest.approx(theirs.rsquared_adj)
    assert_allclose(slopes(ours, "p_value"), theirs.pvalues[["a", "b"]], rtol=1e-6)
    assert not finding(ours, "unlinked_levels")


@pytest.mark.parametrize(
    "settings",
    [
        {"target": {"column": "y", "transform": "log"}, "fit": {"weights": "w"}},
        {"fit": {"refit": True}},
        {"evaluate": {"std_errors": "hc3"}},
        {"interactions": [["a", "firm"]]},
        {"more": {"b": {"smooth": True}}},
        {"more": {"a": {"degree": 3}, "b": {"sign": "positive"}}},
    ],
)
def test_everything_else_is_as_with_a_plain_category(fit, settings):
    rows, more = panel("balanced"), settings.get("more", {})
    settings = {key: value for key, value in settings.items() if key != "more"} | {"split": {"folds": 3}}
    ours, plain = (
        fit(rows, features=features(each, "worker", firm={}, **more), **settings) for each in (ABSORB, LEVELS)
    )
    tolerance = 1e-3 if "smooth" in str(more) else 1e-8
    for name in ("train_mse", "test_mse", "cv_mse", "rank", "test_adj_r2"):
        assert ours.metrics[name] == pytest.approx(plain.metrics[name], rel=tolerance), name
    for column in ("estimate", "std_error"):
        assert estimates(ours, column)["a"] == pytest.approx(estimates(plain, column)["a"], rel=tolerance)
    new = pl.concat([rows.head(30), rows.head(2).with_columns(worker=pl.lit(7, pl.Int64))])
    explained = [lrpipe.load_model(each.folder).predict(new, explain=True) for each in (ours, plain)]
    for name in ("prediction", "base", "effect_worker", "effect_a"):
        assert_allclose(explained[0][name], explained[1][name], atol=100 * tolerance)
    assert explained[0]["note"][-1] == "worker=7 is an unseen level"
    assert dict(ours.importance.rows()) == pytest.approx(dict(plain.importance.rows()), rel=10 * tolerance)
    levels = [each.effects.filter(feature="worker") for each in (ours, plain)]
    assert levels[0]["level"].equals(levels[1]["level"])
    assert_allclose(levels[0]["effect"], levels[1]["effect"], atol=100 * tolerance)


def test_a_lasso_leaves_the_effects_unpenalised(fit):
    from sklearn.linear_model import Lasso

    rows = panel()
    ours = fit(rows, features=features(ABSORB, "worker"), fit={"model": "lasso", "alpha": 0.3})
    within = rows.select(pl.col("a", "b", "y") - pl.col("a", "b", "y").mean().over("worker")).to_numpy()
    sds = within[:, :2].std(axis=0)
    assert_allclose(slopes(ours), Lasso(0.3, tol=1e-12).fit(within[:, :2] / sds, within[:, 2]).coef_ / sds, rtol=1e-7)


def test_effects_that_dwarf_the_noise_cost_no_digits(fit):
    rows = panel("balanced", workers=3000)
    huge = rows.with_columns(
        y=pl.col("y") + 1e6 * (pl.col("worker") % 97), a=pl.col("a") + 1e4 * (pl.col("worker") % 13)
    )
    ours, usual = (fit(each, features=features(ABSORB)) for each in (huge, rows))
    assert_allclose(slopes(ours) + slopes(ours, "std_error"), slopes(usual) + slopes(usual, "std_error"), rtol=1e-6)


@pytest.mark.parametrize("options", [ABSORB, LEVELS, LEVELS | {"reference": "17"}])
def test_a_feature_that_is_constant_within_a_category_is_left_out(fit, options):
    rows = public("wooldridge", "wagepan")
    result = fit(rows, target="lwage", features={"educ": {}, "union": {}, "nr": options})
    assert [name for name, value in estimates(result).items() if value is None] == ["educ"]
    assert '"educ" is constant within "nr"' in finding(result, "constant_within")
    assert not finding(result, "dependent")
    within = rows.select(pl.col("union", "lwage") - pl.col("union", "lwage").mean().over("nr"))
    assert estimates(result)["union"] == pytest.approx(np.polyfit(*within, 1)[0], rel=1e-9)


@pytest.mark.parametrize("options", [ABSORB, LEVELS])
def test_so_is_a_coarser_category_and_a_sum_of_two_categories_effects(fit, options):
    rows = panel("balanced").with_columns(
        age=pl.col("year") - pl.col("worker") % 30, town=(pl.col("worker") % 3).cast(str)
    )
    result = fit(rows, features={"town": {"type": "categorical"}, "age": {}, **features(options, "worker", "year")})
    assert [name for name, value in estimates(result).items() if value is None] == ["town=1", "town=2", "age"]
    assert '"town" is constant within "worker"' in finding(result, "constant_within")
    assert '"age"' in finding(result, "dependent")


def test_an_iteration_that_does_not_converge_is_refused(fit, monkeypatch):
    monkeypatch.setattr("lrpipe.numeric.level_equations.MOST_ITERATIONS", 2)
    with pytest.raises(lrpipe.FitError, match="did not converge") as raised:
        fit(panel("badly connected"), features=features(ABSORB))
    assert raised.value.exit_code == 4


def many(levels=6000, rows=40_000, seed=0):
    random = np.random.default_rng(seed)
    code, other, a = random.integers(0, levels, rows), random.integers(0, levels // 4, rows), random.normal(size=rows)
    effects = random.normal(0, 0.8, levels)[code] + random.normal(0, 0.3, levels)[other]
    y = 20 + np.sin(2 * a) + a + effects + random.normal(size=rows)
    return pl.DataFrame(
        {"a": a, "code": [f"c{each}" for each in code], "other": [f"o{each}" for each in other], "y": y}
    )


@pytest.mark.parametrize(("names", "tolerance"), [(["code"], 2e-3), (["code", "other"], 2e-2)])
def test_many_shrunk_levels_give_the_same_model_as_few(fit, monkeypatch, names, tolerance):
    rows, settings = many(400, 3000), {"features": {"a": {}} | {name: {"shrink": True} for name in names}, "split": {}}
    dense = fit(rows, **settings)
    for module in ("design.basis", "stages.fit.planning"):
        monkeypatch.setattr(f"lrpipe.{module}.CROWDED_FROM", 50)
    sparse = fit(rows, **settings)
    assert list(sparse.model.absorbed) == names
    new = pl.concat([rows, rows.head(1).with_columns(code=pl.lit("new"))])
    assert_allclose(predicted(sparse, new), predicted(dense, new), atol=tolerance)
    for name in ("rank", "train_mse"):
        assert sparse.metrics[name] == pytest.approx(dense.metrics[name], rel=tolerance)
    assert estimates(sparse, "std_error")["a"] == pytest.approx(estimates(dense, "std_error")["a"], rel=tolerance)


@pytest.mark.parametrize("option", ["absorb", "shrink"])
def test_intervals_hold_for_levels_of_few_rows(fit, option):
    result = fit(many(), features={"a": {}, "code": {option: True}}, split={})
    assert_allclose(result.coverage["coverage"], 0.95, atol=0.02)


def test_auto_shrinks_a_large_category_and_finds_the_curve(fit):
    rows = many()
    result = fit(rows, search="auto", split={})
    options = result.config.features
    assert options["code"].shrink and options["other"].shrink and options["a"].smooth
    assert result.metrics["test_rmse"] < 1.12
    again = lrpipe.run(result.folder / "chosen.yaml", rows, out="again", track=False)
    assert again.metrics["test_mse"] == pytest.approx(result.metrics["test_mse"], rel=1e-6)


def test_rare_levels_are_pooled_before_the_limit_is_counted(fit):
    rows = many().with_columns(code=pl.when(pl.col("a") > -0.3).then(pl.col("code").str.head(2)).otherwise("code"))
    result = fit(rows, features={"a": {}, "code": {"min_count": 30}}, interactions=[["a", "code"]], split={})
    train, test = held_out(result, rows)
    counts = train["code"].value_counts()
    assert counts.height > 4000
    pool = pl.col("code").replace(dict.fromkeys(counts.filter(pl.col("count") < 30)["code"], "pool"))
    theirs = smf.ols("y ~ a * C(code)", train.with_columns(pool).to_pandas()).fit()
    seen = test.filter(pl.col("code").is_in(counts["code"].implode()))
    assert_allclose(predicted(result, seen), theirs.predict(seen.with_columns(pool).to_pandas()), rtol=1e-9)
    assert result.metrics["rows_unseen"] == test.height - seen.height > 0
    assert "code=(other)" in estimates(result)
    assert "(other)" in result.effects["level"]


def test_a_plain_category_that_is_too_large_is_refused_and_init_drafts_a_way_out():
    rows = many().with_columns(serial=pl.format("s{}", pl.int_range(pl.len())))
    refusal = cli("run", job(rows, features=["a", "code"]), "--no-track", code=3).stderr
    assert all(way in refusal for way in ("absorb: true", "shrink: true", "min_count"))
    drafted = cli("init", "job.csv", "--target", "y").stdout
    assert f"code: {{shrink: true}}  # {rows.n_unique('code'):,} levels" in drafted
    assert "left out serial: an identifier" in drafted
    assert "# search: auto" in drafted
    (path := job()).write_text(drafted)
    assert lrpipe.run(path, track=False).metrics["test_rmse"] < 1.35


def test_levels_are_the_same_however_they_are_stored(fit):
    rows = panel().with_columns(firm=pl.when(pl.col("firm") != "f3").then("firm"))
    result = fit(rows, features=features(ABSORB | {"case": "fold"}))
    plain = fit(rows, features=features(LEVELS))
    rows.write_csv("rows.csv")
    assert_allclose(predicted(fit("rows.csv", features=features(ABSORB)), rows), predicted(plain, rows), atol=1e-7)
    for change in (pl.col("worker").cast(float), pl.col("worker").cast(str) + ".0", pl.col("firm").str.to_uppercase()):
        assert_allclose(predicted(result, rows.with_columns(change)), predicted(plain, rows), atol=1e-7)
    mixed = pl.concat([rows, rows.head(20).with_columns(pl.col("firm").str.to_uppercase())])
    with pytest.raises(lrpipe.DataError, match="differ only in letter case"):
        fit(mixed, features=features(ABSORB))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"fit": {"model": "huber"}}, "does not go with fit.model: huber"),
        ({"fit": {"solver": "gd"}}, "needs fit.solver: exact"),
        ({"fit": {"by": "year"}}, "cannot be given with fit.by"),
        ({"fit": {"intercept": False}}, "needs fit.intercept"),
        ({"evaluate": {"std_errors": "hc3"}}, "only one category"),
        ({"evaluate": {"intervals": "classical"}}, "calibrated"),
        ({"interactions": [["a", "firm"]]}, "member of an interaction"),
    ],
)
def test_what_does_not_combine_is_refused_before_any_data_is_read(fit, settings, words):
    with pytest.raises(lrpipe.ConfigError, match=words):
        fit("absent.csv", features=features(ABSORB), **settings)


def test_a_panel_that_is_mostly_singletons_is_fitted_on_the_rest(fit):
    rows = sample(2000).with_columns(person=np.r_[np.arange(1800), np.arange(200)])
    whole, pairs = (
        fit(each, features=features(ABSORB, "person")) for each in (rows, rows.filter(pl.col("person") < 200))
    )
    assert_allclose(slopes(whole) + slopes(whole, "std_error"), slopes(pairs) + slopes(pairs, "std_error"))


def test_an_absorbed_column_of_dates_can_also_order_the_rows(fit):
    weeks = pl.date(2026, 1, 5) + pl.duration(weeks=pl.int_range(pl.len()) % 20)
    sample().with_columns(week=weeks).write_csv("weeks.csv")
    features, settings = {"a": {}, "week": {"absorb": True}}, {"std_errors": {"hac": "week"}}
    result = fit("weeks.csv", features=features, evaluate=settings, split={"method": "time", "column": "week"})
    assert result.model.absorbed["week"].labels.to_list()[:2] == ["2026-01-05", "2026-01-12"]
    assert result.metrics["rows_test"] == 80
