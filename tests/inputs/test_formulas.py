"""Formulas compute what someone who knows SQL expects."""

import re
from datetime import date, datetime

import duckdb
import polars as pl
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from pytest import approx

import lrpipe
from lrpipe import ConfigError
from lrpipe.inputs import formulas
from tests.support import ROOT, estimates, write

ROW = pl.DataFrame(
    {"x": 86400.0, "zero": 0.0, "k": 3_000_000, "big": 2**63 - 1, "s": "a-1.5", "d": datetime(2020, 3, 4)}
)


def value(sql, frame=ROW):
    return formulas.evaluate(frame, formulas.compiled(sql, "f", frame.schema)[0], "f", "d")[0]


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("x * (1.0/86400)", 1),
        ("k * (1.0 / 3) + 0.1 / 7", 1e6 + 1 / 70),
        ("case when x > 0 then 1.0 else 2.5 end / 3", 1 / 3),
        ("cast(k as decimal(12, 2)) / 7000000", 3 / 7),
        ("power(k, 3)", 2.7e19),
        ("pow(k, -1)", 1 / 3e6),
        ("k * k * k * k * k * k * k", 3e6**7),
        ("-k * k * k", -2.7e19),
        ("big + big", 2**64 - 2),
        ("100000 * 100000", 10**10),
        ("cast(k as int) * cast(k as int)", 9e12),
        ("2 - 3 * 4 - -5", -5),
        ("coalesce(zero / zero, 4)", 4),
        ("greatest(sqrt(-x), 2)", 2),
        ("case when ln(-x) > 1 then 1 when not (zero % zero > 1) then 2 else 3 end", 3),
        ("extract(month from d) * 100 + length(s) -- 1.0 / 3", 305),
        ("substr(s, 1 + 2)::double * 2", 3),
    ],
)
def test_arithmetic(sql, expected):
    assert value(sql) == approx(expected, rel=1e-14)


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("zero / zero > 0.5", None),
        ("(zero / zero) * 2 + 1 >= x", None),
        ("zero / zero between 0 and 1e999", None),
        ("zero / zero = zero / zero", None),
        ("x / zero - x / zero is null", True),
        ("power(zero / zero, 0) is null", True),
        ("try_cast('nan' as double) > 1", None),
        ("d >= '2020-03-04T09:00:00+09:00' and '2020-03-04T09:01+09:00' > d", True),
        ("d between '2020Q1' and '2020-04' and d not in ('March 2020', '2 Jan 2024') and d in ('4 Mar 2020')", True),
        ("strftime(d, '%Y-%m') = '2020-03'", True),
        ("cast(x as varchar) = '86400' and x::text = '86400' and concat(x, '-', x / 1e5) = '86400-0.864'", True),
        ("s || x = 'a-1.586400'", True),
        ("big - 1 = 9223372036854775806 and big % 10 = 7", True),
        ("x not in (1.5, 2) and s like '%-1.5' and s || '/' = 'a-1.5/'", True),
        ("d - interval '1 day' >= '2020-03-03' and d::date + 1 = date '2020-03-05'", True),
    ],
)
def test_conditions(sql, expected):
    assert value(sql) is expected


ATOMS = st.sampled_from(["x", "k", "k", "7", "0.1", "2.50", "1e3", "100000"])
SUMS = st.recursive(
    ATOMS,
    lambda inner: (
        st.builds("{} {} {}".format, inner, st.sampled_from("+-*/"), inner)
        | st.builds("({})".format, inner)
        | st.builds("abs(- {})".format, inner)
    ),
    max_leaves=8,
)


@settings(max_examples=150)
@given(SUMS)
def test_any_arithmetic_is_pythons(sql):
    try:
        expected = eval(sql, {"x": 86400.0, "k": 3_000_000})
    except ZeroDivisionError:
        reject()
    assert value(sql) == approx(expected, rel=1e-9, abs=1e-9)


def test_rows_of_zero_over_zero_pass_no_comparison(fit):
    rows = {"clicks": [0, 0, 3, 4, 1], "views": [0, 0, 4, 4, 4], "y": [9, 9, 3, 4, 9]}
    assert fit(rows, load={"where": "clicks / views > 0.5"}, features=[]).metrics["rows_train"] == 2


def test_a_saved_model_computes_as_its_run_did(fit):
    rows = {"k": [1_000_000, 2_000_000, 3_000_000], "y": [1, 8, 27]}
    result = fit(
        rows, load={"derive": {"c": "power(k, 3)"}}, validate={"columns": {"k": {"dtype": "int"}}}, features=["c"]
    )
    assert lrpipe.load_model(result.folder).predict({"k": 4_000_000})["prediction"][0] == approx(64)


@pytest.mark.parametrize("first", [1234567890123456780, 18446744073709551612])
@pytest.mark.parametrize("suffix", ["csv", "parquet", "ndjson"])
def test_long_ids_stay_exact_even_if_they_come_late(fit, small_batches, first, suffix):
    small_batches()
    shops = pl.Series([1] * 200 + [first, first + 1, first + 1, first + 2], dtype=pl.UInt64)
    getattr(pl.select(shop=shops, y=pl.int_range(204)), f"write_{suffix}")(f"d.{suffix}")
    for load in (
        {"where": f"shop = {first + 1}"},
        {"derive": {"next": "shop + 1"}, "where": f"next in ({first + 2}, 5)"},
    ):
        assert estimates(fit(f"d.{suffix}", load=load, features=[])) == approx({"(Intercept)": 201.5})
    rules = {"columns": {"shop": {"notin": [first + 1]}}, "on_failure": "drop"}
    assert fit(f"d.{suffix}", validate=rules, features=[]).rejected["shop"].to_list() == [first + 1] * 2


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("unnest([x, 2])", "unnest does not give one value for each row"),
        ("1 + UNNEST(string_to_array(s, '-'))", "does not give one value"),
        ("random()", "uses other rows"),
        ("log(x)", r"Write ln\(x\)"),
        ("x ^ 2", r"power\(x, 2\)"),
        ("ln(TV.advert)", 'double quotes: "TV.advert"'),
        ("x.1 + 2", 'double quotes: "x.1"'),
        ("log(10, x)", r"ln\(x\) / ln\(10\)"),
        ("x + 2x", "its last word, x, would be passed over"),
        ("x > 200_000", "would be passed over"),
        ("d >= 2022-01-01", "compares a date with the number"),
        ("d between 2020 and 2022", "compares a date with the number 2020"),
        ("lg(x)", "docs/formulas.md"),
    ],
)
def test_a_formula_that_cannot_be_computed_says_what_to_write(fit, sql, message):
    with pytest.raises(ConfigError, match=message):
        fit(write("d.csv", "x,s,TV.advert,d,y\n1,a,2,2020-01-01,3\n"), load={"derive": {"z": sql}}, features=["z"])


def test_every_function_in_the_docs_gives_what_duckdb_does():
    text = (ROOT / "docs/formulas.md").read_text(encoding="utf-8").partition("## Functions")[2]
    examples = re.findall(r"`([^`]+\))`", text)
    frame = pl.DataFrame({"x": 0.37, "y": 2.0, "s": " Ab-c ", "d": datetime(2020, 3, 4, 5)})
    assert len(examples) > 30
    for sql in examples:
        found, expected = value(sql, frame), duckdb.from_arrow(frame.to_arrow()).select(sql).fetchall()[0][0]
        assert found == (expected if isinstance(expected, str | bool | date) else approx(expected)), sql


@pytest.mark.parametrize(
    "sql, expected",
    [
        ("d - e > 11", False),
        ("d - date '2020-01-01' between 10 and 11", True),
        ("d - e > interval '10 days'", True),
        ("interval '11 days' > d - e", True),
        ("(d - e) / 7 > 2", False),
        ("d - e + 1", 11.5),
        ("cast(d - e as int)", 10),
        ("least(d - e, 3)", 3),
        ("sqrt(d - e - 1.5)", 3),
        ("(d - e)::double", 10.5),
        ("floor(d - e)", 10),
        ("(d - e) % 7", 3.5),
        ("21 / (d - e)", 2),
        ("d - e in (10.5, 3)", True),
        ("case when d > e then d - e else 0 end", 10.5),
        ("coalesce(d - e, 0)", 10.5),
        ("(d - e) / interval '7 days'", 1.5),
        ("greatest(d - e, interval '7 days') < 11", True),
        ("e + abs(e - d)", datetime(2020, 1, 11, 12)),
        ("e + (d - e) / 2", datetime(2020, 1, 6, 6)),
        ("d - (d - e)", datetime(2020, 1, 1)),
    ],
)
def test_the_time_between_two_dates_is_in_days_wherever_it_stands(sql, expected):
    assert value(sql, pl.DataFrame({"d": datetime(2020, 1, 11, 12), "e": datetime(2020, 1, 1)})) == expected
