import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import polars as pl
import pytest

import lrpipe
from tests.support import ROOT, sample

USUAL = {"predicted", "residuals", "qq", "coefficients"}


def page_of(result):
    return (result.folder / "report.html").read_text(encoding="utf-8")


def plots_of(result):
    return {
        path.stem: "".join(ElementTree.parse(path).getroot().itertext()) for path in result.folder.glob("plots/*.svg")
    }


@pytest.mark.parametrize(
    ("name", "plots"),
    [
        ("textbook", {"fit", "influence"}),
        ("housing_gd", {"influence", "cost"}),
        ("housing_trend", {"influence", "time", "over_time"}),
        ("search", {"search"}),
    ],
)
def test_each_shipped_config_gets_the_plots_that_apply(name, plots):
    result = lrpipe.run(ROOT / f"configs/{name}.yaml", track=False)
    found = plots_of(result)
    effects = set() if name == "textbook" else {"importance", *(f"effect_{rank}" for rank in range(1, 9))}
    assert set(found) == USUAL | plots | effects
    assert all(result.config.target.column in text for text in found.values())
    assert not re.search(r"<script|<link|<img|src=|href=|url\(|@import|\bnan\b", page_of(result))


def test_the_top_has_the_equation_the_baseline_and_the_gates(fit):
    page = page_of(
        fit(
            pl.DataFrame({"x": range(20), "y": [3 - 2 * k for k in range(20)]}),
            split={},
            evaluate={"gates": {"test_r2": {"min": 0.5}}},
        )
    )
    for part in (
        "y = 3</span> <span>− 2 × x",
        "mean only",
        "Gate passed",
        "The worst held-out rows",
        "What happened to every row",
    ):
        assert part in page


def test_its_size_does_not_grow_with_the_rows(fit):
    pages = [
        page_of(fit(sample(rows).with_columns(s=pl.int_range(rows) % 50), fit={"by": "s"}, split={}))
        for rows in (5000, 200_000)
    ]
    assert len(pages[1]) < 1.1 * len(pages[0]) < 2_000_000
    assert "sample: 1,500 of 200,000" in pages[1] and "The spread over groups" in pages[1]


def test_names_and_levels_stay_text(fit):
    name, level = "$a_{1}$</text><script>", '"><img src=x>\x1b'
    result = fit(sample().rename({"a": name}).with_columns(pl.col("g").replace("q", level)), name="<i>job", split={})
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed(page_of(result))
    assert not {"script", "img", "i"} & set(tags)
    assert name in texts
    assert name in plots_of(result)["coefficients"]
