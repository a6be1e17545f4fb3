from datetime import date

import pandas as pd
import polars as pl
import pytest

from lrpipe import ConfigError, DataError
from tests.support import cli, estimates, sample, write


def test_derive_and_where_equal_preparing_the_frame(fit):
    data = sample().with_columns(d=pl.date(2020, 1 + pl.int_range(400) % 12, 1))
    load = {
        "derive": {"l": "ln(a)", "m": "l * extract(month from d)", "b": "b / 2"},
        "where": "d >= '2020-03-01' and g in ('p', 'q')",
    }
    prepared = data.with_columns(m=pl.col("a").log() * pl.col("d").dt.month(), b=pl.col("b") / 2)
    prepared = prepared.filter(pl.col("d") >= date(2020, 3, 1), pl.col("g").is_in(["p", "q"]))
    assert estimates(fit(data.lazy(), load=load, features=["m", "b"])) == pytest.approx(
        estimates(fit(prepared, features=["m", "b"]))
    )


@pytest.mark.parametrize("sql", ["a - avg(a)", "sum(a) over (partition by g)", "a in (select 1)", "count(*)"])
def test_a_formula_that_sees_other_rows_is_refused(fit, sql):
    with pytest.raises(ConfigError, match=r"load\.derive\.z: this uses other rows"):
        fit(sample(), load={"derive": {"z": sql}})


@pytest.mark.parametrize(
    ("where", "message"), [("a >", "not a Polars SQL"), ("a + 1", "not a condition"), ("g > 1", "cannot compare")]
)
def test_a_bad_condition_is_a_config_error(fit, where, message):
    with pytest.raises(ConfigError, match=message):
        fit(sample(), load={"where": where})


def test_small_integers_do_not_overflow_in_a_formula(fit):
    data = pl.DataFrame({"n": pl.Series([100, 110, 120], dtype=pl.Int8), "y": [10_000, 12_100, 14_400]})
    assert estimates(fit(data, load={"derive": {"s": "n * n"}}, features=["s"]))["s"] == pytest.approx(1)


@pytest.mark.parametrize("where", ["x < 5", "x is not null"])
def test_a_bad_cell_is_not_quietly_filtered_out(fit, where):
    with pytest.raises(DataError, match='line 3, column "x": "2x"'):
        fit(write("d.csv", "x,y\n1,1\n2x,2\n3,4\n9,9\n"), load={"where": where})


def test_a_derived_infinity_is_refused(fit):
    with pytest.raises(DataError, match='column "l": "-inf" is not finite'):
        fit(
            pl.DataFrame({"x": [0, 1, 2], "y": [1, 2, 4]}),
            load={"derive": {"l": "ln(x)"}},
            features={"l": {"missing": "mean"}},
        )


def test_default_features_have_no_other_role_and_do_not_leak_the_target(fit):
    data = sample().rename({"y": "total"}).with_columns(id=pl.int_range(400), w=1.0, tags=pl.lit([1]))
    load = {"derive": {"y": "total / 2", "double": "total * 2", "c": "a * b"}}
    result = fit(data, load=load, validate={"columns": {"id": {"unique": True}}}, fit={"weights": "w"})
    assert list(result.config.features) == ["a", "b", "g", "c"]


def test_a_missing_column_gets_a_suggestion(fit):
    with pytest.raises(DataError, match=r'no column "aera"\. Did you mean "area"'):
        fit(sample().rename({"a": "area"}), features=["aera"])


def test_a_saved_index_is_not_a_feature(fit):
    frame = sample().sort("y").to_pandas().query("b > -1")
    frame.to_parquet("d.parquet")
    frame.to_csv("d.csv")
    assert [list(fit(path).config.features) for path in ("d.parquet", "d.csv")] == [["a", "b", "g"]] * 2


def test_null_values_are_for_the_files_cells_and_not_for_derived_ones(fit):
    result = fit(
        pl.DataFrame({"c": [0, 1, 2], "y": [0, 3, 6]}),
        load={"null_values": -1, "derive": {"h": "c - 1"}},
        features=["h"],
    )
    assert estimates(result) == pytest.approx({"(Intercept)": 3, "h": 3})


def test_float32_values_compare_as_they_were_written(fit):
    data = pl.DataFrame({"c": [0.1, 0.2, 0.3, -999.9], "y": [1, 2, 3, 4]}).cast({"c": pl.Float32})
    load, rules = {"null_values": -999.9, "where": "c <= 0.3"}, {"columns": {"c": {"in_range": [0.1, 0.3]}}}
    assert fit(data, load=load, validate=rules).metrics["rows_train"] == 3


def test_long_decimal_codes_stay_apart(fit):
    data = pl.DataFrame({"c": [10**17, 10**17 + 1] * 2, "y": [1, 5] * 2}).cast({"c": pl.Decimal(38, 0)})
    assert estimates(fit(data, features={"c": {"type": "categorical"}}))[f"c={10**17 + 1}"] == pytest.approx(4)


CODES = "zip,month,y\n" + "".join(
    f"{('01234', '02139', '10001')[at % 3]},{at % 12 + 1:02},{at % 3 * 5 + at % 12}\n" for at in range(60)
)


def test_padded_codes_are_not_taken_for_numbers_unasked(fit):
    path = write("d.csv", CODES)
    with pytest.raises(DataError, match=r'"01234".*\nSet features.zip.type: numeric, or categorical'):
        fit(path)
    found = estimates(fit(path, features={"zip": {"type": "categorical"}, "month": {}}))
    assert found == pytest.approx({"(Intercept)": -1, "zip=02139": 5, "zip=10001": 10, "month": 1})


@pytest.mark.parametrize(
    "sections",
    [
        {"features": {"zip": {"type": "numeric"}}},
        {"features": {"zip": {"missing": 0}}},
        {"validate": {"columns": {"zip": {"dtype": "float"}}}},
        {"load": {"where": "zip > 0"}},
    ],
)
def test_padded_codes_are_numbers_where_the_config_treats_them_so(fit, sections):
    result = fit(write("d.csv", CODES), **sections)
    assert "zip" in estimates(result)
    cli("predict", result.folder, "d.csv", "--out", "scored.parquet")
    assert pl.read_parquet("scored.parquet")["zip"][0] == "01234"


def test_init_drafts_codes_as_text_and_names_every_column_left_out():
    assert "zip: {dtype: str}" in cli("init", write("d.csv", CODES), "--target", "y").stdout
    frame = sample().to_pandas().assign(month=pd.period_range("2020-01", periods=400, freq="M"), tags=[["a"]] * 400)
    frame.sample(frac=1, random_state=0).to_parquet("d.parquet")
    draft = cli("init", "d.parquet", "--target", "y").stdout
    assert all(f"# left out {name}: " in draft for name in ("month", "tags", "__index_level_0__"))
    cli("run", write("d.yaml", draft), "--no-track", "--out", "out")
    assert "cannot hold column" in cli("predict", "out", "d.parquet", "--out", "scored.csv", code=2).stderr


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("d.csv.zip", b"PK\x03\x04\xff", "is an archive"),
        ("d.json", '[{"x": 1, "y": 2}]', "a JSON array"),
        ("d.dta", b"<stata_dta><header>\xff", "is a Stata file"),
        ("d.sav", b"$FL2@(#) IBM SPSS\xff", "is an SPSS file"),
        ("d.sas7bdat", b"\0" * 32, "is a SAS file"),
        ("export", b"Obj\x01\xff", "is an Avro file"),
        ("d.csv", "1.5,2\n2.5,4\n3.5,7\n", "has no header"),
    ],
)
def test_a_layout_that_is_not_read_is_named(fit, name, content, message):
    with pytest.raises(DataError, match=message):
        fit(write(name, content), features=["x"])


def test_a_workbook_with_an_empty_first_column_reads_quietly():
    sample().to_pandas().to_excel("d.xlsx", startcol=1, index=False, engine="xlsxwriter")
    assert cli("init", "d.xlsx", "--target", "y").stderr == ""
