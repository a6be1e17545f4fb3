from datetime import date, timedelta
from pathlib import Path

import polars as pl
import pytest

import lrpipe
from tests.support import ROOT, cli, sample, write


def drafted(data, target, *options):
    text = cli("init", data, "--target", target, *options).stdout
    return text, lrpipe.run(write("elsewhere/c.yaml", text), track=False)


def test_housing_runs_as_drafted():
    text, result = drafted(ROOT / "data/housing.csv", "price")
    assert "# left out id: an identifier" in text
    assert result.config.features["lot_frontage"].missing == "mean"
    assert result.metrics["test_r2"] > 0.6


def test_an_untidy_file_runs_as_drafted():
    row = pl.int_range(400)
    sample().select(
        pl.when(row % 9 > 0).then("y").alias('the "y"'),
        pl.when(row % 7 > 0).then("a").alias("a: #1"),
        pl.when(row % 2 == 0).then(pl.col("g").str.to_uppercase()).otherwise("g").alias("NO"),
        pl.when(row == 300).then(pl.lit("5+")).otherwise(row % 5).alias("rooms"),
        pl.Series("day", [date(2020, 1, 1) + timedelta(days=k) for k in range(400)]),
        name=pl.format("n{}", row),
        n=row + 1,
        empty=None,
        same=1,
        flag=row % 3 == 0,
    ).write_csv("d.csv")
    text, result = drafted("d.csv", 'the "y"')
    assert list(result.config.features) == ["a: #1", "NO", "day", "flag"]
    assert 'line 302 has "5+"' in text
    assert result.metrics["rows_filtered"] == 45


def test_a_setting_that_the_file_needs_is_named_and_then_kept():
    write("d.csv", "x;y\n1,5;3\n2,5;5\n4,5;9\n")
    assert 'load.decimal: ","' in cli("init", "d.csv", "--target", "y", code=3).stderr
    assert drafted("d.csv", "y", "--set", "load.decimal=,")[1].coefficients["estimate"].to_list() == pytest.approx(
        [0, 2]
    )


def test_a_text_target_is_called_a_classification_problem():
    sample().write_csv(Path("d.csv"))
    assert "classification" in cli("init", "d.csv", "--target", "g", code=3).stderr
