import numpy as np
import polars as pl
import pytest

from tests.support import sample


def clean(rows, seed=0):
    random = np.random.default_rng(seed)
    columns = {
        "a": random.normal(size=rows),
        "b": random.uniform(-2, 2, rows),
        "c": random.exponential(size=rows),
        "e": random.normal(size=rows),
    }
    return pl.DataFrame(columns).with_columns(y=20 + 2 * pl.col("a") - pl.col("b") + pl.col("c") + pl.col("e"))


def names(result):
    return {each.name for each in result.findings}


y, a, b, e = map(pl.col, "yabe")
FAULTS = {
    "dependent": ({"d": a + b}, "Remove one"),
    "collinear": ({"d": a + e.reverse() / 20}, "Read those coefficients together"),
    "curve": ({"y": y + 2 * b**2}, "--set features.b.smooth=true"),
    "uneven_variance": ({"y": y + e * (1.5 * b).exp()}, "--set evaluate.std_errors=hc3"),
    "outliers": ({"y": y + 20 * pl.len().sqrt() * pl.int_range(pl.len()).is_between(10, 12)}, "correct it in the data"),
    "leak": ({"d": 3 * y + e.reverse() / 50}, "Remove it from features"),
    "no_signal": ({"y": e}, "other features"),
}


@pytest.mark.parametrize("rows", [200, 100_000])
@pytest.mark.parametrize("name", FAULTS)
def test_a_finding_fires_on_its_fault_and_names_the_remedy(fit, name, rows):
    changes, remedy = FAULTS[name]
    result = fit(clean(rows).with_columns(**changes).drop("e"), split={})
    assert remedy in {each.name: each.advice for each in result.findings}[name]


@pytest.mark.parametrize(("rows", "columns"), [(100, 70), (1000, 500)])
def test_overfitting(fit, rows, columns):
    noise = pl.DataFrame(np.random.default_rng(1).normal(size=(rows, columns)))
    assert names(fit(clean(rows).drop("e").hstack(noise), split={})) == {"overfitting"}


@pytest.mark.parametrize(("rows", "seeds"), [(12, 10), (30, 20), (200, 20), (100_000, 3)])
def test_clean_data_is_quiet(fit, rows, seeds):
    assert {seed: found for seed in range(seeds) if (found := names(fit(clean(rows, seed).drop("e"), split={})))} == {}


def test_the_remedy_silences_the_finding(fit):
    curved = clean(2000).with_columns(y=y + b**2).drop("e")
    assert names(fit(curved, features={"a": {}, "b": {"degree": 2}, "c": {}})) == set()


def test_groups_that_differ_only_in_case_are_named(fit):
    data = sample().with_columns(pl.col("g").replace({"q": "P"}))
    (text,) = [each.text for each in fit(data, fit={"by": "g"}).findings if each.name == "similar_groups"]
    assert '"P", "p"' in text
    folded = fit(data, fit={"by": "g"}, load={"derive": {"g": "lower(g)"}})
    assert folded.metrics["groups"] == 3
    assert "similar_groups" not in [each.name for each in folded.findings]
