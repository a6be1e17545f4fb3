"""What the report and the terminal say of a model."""

import re
from datetime import datetime, timedelta
from html import unescape

import numpy as np
import polars as pl
import pytest

import lrpipe
from tests.support import ROOT, cli, job, sample


def words(result):
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", page(result).partition("<body>")[2].replace("<wbr>", ""))).split())


def page(result):
    return (result.folder / "report.html").read_text()


def labels(result, plot):
    return re.findall(r">([^<>]+)</text>", (result.folder / f"plots/{plot}.svg").read_text())


def test_the_housing_report_answers_four_questions_in_order_and_gives_the_real_slope():
    result = lrpipe.run(ROOT / "configs/housing.yaml", track=False)
    headings = re.findall(r"<h2>(.*?)</h2>", page(result))
    assert headings == ["Is it good?", "What drives price", "Where it fails", "What to try next", "The model in full"]
    estimates, mean = dict(result.coefficients["term", "estimate"].iter_rows()), result.model.ranges["living_area"].mean
    slope = estimates["living_area"] + 2 * mean * estimates["living_area^2"]
    shown = re.search(rf"mean of {mean:,.0f}, one more unit adds ([\d.]+)\.", words(result))[1]
    assert float(shown) == pytest.approx(slope, rel=0.01)
    assert "reference: central_air=N, building_type=OneFam" in words(result)
    assert "filtered out, for not meeting living_area <= 4000 5" in words(result)


def test_the_smearing_factor_is_named(fit):
    data = sample()
    result = fit(data, features=["a"], target={"column": "y", "transform": "log"})
    x, y = data["a"].to_numpy(), np.log(data["y"].to_numpy())
    expected = np.exp(y - np.polyval(np.polyfit(x, y, 1), x)).mean()
    assert f"smearing factor of {expected:.6g}" in words(result)


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_the_printed_equation_reproduces_the_model(fit, degree):
    year = np.arange(1990, 2025).repeat(3)
    data = pl.DataFrame({"year": year, "y": 10 + (year - 2000) ** 2 / 60 + np.sin(np.arange(105))})
    result = fit(data, features={"year": {"degree": degree}})
    printed = re.search(r"y = (.*?) (Largest|Which)", words(result))[1]
    value = eval(printed.translate({44: "", 0x2212: "-", 0xD7: "*", 94: "**"}), {"year": 2024})
    assert value == pytest.approx(result.model.predict({"year": [2024]})["prediction"][0], abs=0.01)


def test_the_worst_group_is_named_first(fit):
    data = sample(2000).with_columns(y=pl.when(g="r").then(pl.col("y").shuffle(0)).otherwise("y"))
    assert re.search(r"The worst groups g held out rows R² RMSE r ", words(fit(data, fit={"by": "g"}, split={})))


def test_a_search_lists_its_candidates_with_the_winner_first(fit):
    data = sample().with_columns(y=pl.col("y") + pl.col("b") ** 2)
    found = words(fit(data, features=["a", "b"], search={"features.b.degree": [1, 2]}))
    assert re.search(r"The candidates .* features.b.degree=2 [\d.]+ chosen features.b.degree=1", found)


def test_hours_are_drawn_as_times_with_the_cut(fit):
    times = [datetime(2024, 3, 1) + timedelta(minutes=3 * at) for at in range(400)]
    result = fit(sample().with_columns(when=pl.Series(times)), split={"method": "time", "column": "when"})
    assert {"Mar 01 06:00", "Mar 01 12:00"} <= {*labels(result, "over_time")}
    assert "stroke-dasharray" in (result.folder / "plots/over_time.svg").read_text()


def test_large_numbers_have_one_style(fit):
    result = fit(sample().with_columns(y=(pl.col("y") - 100) * 3e8))
    assert {each[-1] for each in labels(result, "predicted") if re.fullmatch(r"[\d.]+\D", each)} == {"B"}
    near = labels(fit(sample().with_columns(y=19_780 + pl.col("y") / 10)), "predicted")
    assert "19,792" in near


def test_the_terminal_puts_features_before_levels_and_counts_what_a_lasso_kept():
    data = sample().select("g", "a", "b", "y", noise=pl.col("a").reverse())
    screen = cli("run", job(data, fit={"model": "lasso", "alpha": 0.6}), "--no-track").stdout
    terms = re.findall(r"^(a|b|noise|g=\w) ", screen, re.MULTILINE)
    assert terms[:2] == ["a", "b"]
    assert "noise" not in terms
    assert f"keeping {len(terms)} of 6 terms" in screen
