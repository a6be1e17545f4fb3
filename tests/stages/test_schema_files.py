"""A pandera schema file means what it means to pandera, which is the oracle here."""

import warnings
from datetime import date, datetime

import numpy as np
import pandas as pd
import pandera.pandas as on_pandas
import pandera.polars as on_polars
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandera.errors import SchemaErrors

import lrpipe
from lrpipe import ConfigError, DataError
from tests.support import cli, estimates, finding, job, sample, write

DROP = {"on_failure": "drop", "max_dropped": 1}
either = pytest.mark.parametrize("pandera", [on_polars, on_pandas], ids=["polars", "pandas"])


def as_written_for(pandera, frame):
    return frame if pandera is on_polars else frame.to_pandas()


def failed_by_pandera(pandera, frame):
    schema = pandera.DataFrameSchema.from_yaml("s.yaml")
    try:
        with warnings.catch_warnings(action="ignore"):
            schema.validate(as_written_for(pandera, frame), lazy=True)
    except SchemaErrors as errors:
        return sorted({int(at) for at in errors.failure_cases["index"]})
    return []


def run(fit, schema, data, **sections):
    write("s.yaml", schema if isinstance(schema, str) else schema.to_yaml())
    return fit(
        data, **{"features": [], **sections, "validate": {"schema": "s.yaml", **DROP, **sections.get("validate", {})}}
    )


def rejected(fit, schema, data):
    try:
        return run(fit, schema, data).rejected["row"].to_list()
    except DataError as error:
        assert "leaves no rows" in str(error)
        return list(range(data.height))


chance = np.random.default_rng(0)
WORDS = ["a", "ab", "abc", "b", "zb", "B1", "é"]
ROWS = pl.DataFrame(
    {
        "n1": pl.Series(chance.integers(0, 40, 30) / 4).scatter([3, 17], None),
        "n2": chance.integers(0, 40, 30) / 4,
        "k": chance.integers(0, 25, 30),
        "s": pl.Series(chance.choice(WORDS, 30)).scatter([5], None),
        "t": [datetime(2020, 1, day) for day in chance.integers(1, 28, 30)],
        "y": chance.normal(size=30),
    }
)


def comparisons(values):
    one = st.tuples(st.sampled_from(["ne", "ne", "gt", "ge", "lt", "le", "eq"]), st.tuples(values))
    ends = st.lists(values, min_size=2, max_size=2, unique=True).map(sorted)
    return one | st.tuples(
        st.just("in_range"), st.builds(lambda pair, a, b: (*pair, a, b), ends, st.booleans(), st.booleans())
    )


def memberships(values):
    return st.tuples(st.sampled_from(["isin", "notin"]), st.tuples(st.lists(values, min_size=1, max_size=6)))


FLOATS, WHOLE, TEXT = st.integers(0, 40).map(lambda each: each / 4), st.integers(0, 25), st.sampled_from(WORDS)
PATTERNS = st.tuples(
    st.sampled_from(["str_matches", "str_contains"]),
    st.tuples(st.sampled_from(["a", "a|b", "b$", r"\w\d", "^[a-z]+", "."])),
)
CHECKS = {
    "n1": (float, comparisons(FLOATS) | memberships(FLOATS), 2.5),
    "n2": (float, comparisons(FLOATS), 2.5),
    "n.": (float, comparisons(FLOATS), None),
    "k": (int, comparisons(WHOLE) | memberships(WHOLE), 3),
    "s": (
        str,
        PATTERNS
        | memberships(TEXT)
        | st.tuples(st.sampled_from(["ne", "str_startswith", "str_endswith"]), st.tuples(TEXT))
        | st.tuples(st.just("str_length"), st.tuples(st.integers(1, 2), st.integers(2, 3))),
        "ab",
    ),
    "t": (datetime, comparisons(st.integers(1, 28).map(lambda day: datetime(2020, 1, day))), None),
}
RARELY = st.sampled_from([False] * 5 + [True])


@st.composite
def schemas(draw, pandera):
    columns = {"absent": pandera.Column(float, required=False)} if draw(RARELY) else {}
    for name in draw(st.lists(st.sampled_from(list(CHECKS)), min_size=1, max_size=3, unique=True)):
        dtype, checks, default = CHECKS[name]
        columns[name] = pandera.Column(
            "datetime64[us]" if dtype is datetime and pandera is on_pandas else dtype,
            [
                getattr(pandera.Check, check)(*arguments, raise_warning=draw(RARELY), ignore_na=not draw(RARELY))
                for check, arguments in draw(st.lists(checks, max_size=3))
            ],
            nullable=draw(st.booleans()),
            unique=draw(RARELY),
            report_duplicates=draw(st.sampled_from(["all", "exclude_first", "exclude_last"])),
            default=default if draw(RARELY) else None,
            regex=name == "n.",
        )
    unique = ["k", "s"] if draw(RARELY) else None
    return pandera.DataFrameSchema(columns, unique=unique, coerce=True)


@either
@settings(max_examples=80)
@given(data=st.data())
def test_a_generated_schema_fails_the_rows_that_pandera_fails(fit, pandera, data):
    found = rejected(fit, data.draw(schemas(pandera)), ROWS)
    assert found == failed_by_pandera(pandera, ROWS)


@either
def test_two_checks_of_one_kind_both_apply_in_a_run_and_in_scoring(fit, pandera):
    schema = pandera.DataFrameSchema({"x": pandera.Column(int, [pandera.Check.ne(1), pandera.Check.ne(2)])})
    rows = pl.DataFrame({"x": range(6), "y": range(6)})
    result = run(fit, schema, rows, features=["x"])
    reasons = ['x "1" fails not_equal_to: 1', 'x "2" fails not_equal_to: 2']
    assert result.rejected["reason"].to_list() == reasons
    assert lrpipe.load_model(result.folder).predict(rows)["note"].drop_nulls().to_list() == reasons


def test_the_files_unique_and_the_configs_both_apply(fit):
    rows = pl.DataFrame({"a": [1, 1, 2, 3, 4], "b": [1, 2, 3, 3, 4], "y": range(5)})
    result = run(fit, on_polars.DataFrameSchema({}, unique=["a"]), rows, validate={"unique": "b"})
    assert result.rejected["row"].to_list() == [0, 1, 3]


@either
def test_a_warning_keeps_its_rows_and_is_a_finding(fit, pandera):
    result = run(
        fit, pandera.DataFrameSchema({"k": pandera.Column(int, pandera.Check.lt(20, raise_warning=True))}), ROWS
    )
    assert result.metrics["rows_train"] == 30
    assert f"{(ROWS['k'] >= 20).sum()} rows" in finding(result, "schema_warning")


@either
def test_a_default_fills_a_gap_in_a_run_and_in_scoring(fit, pandera):
    schema = pandera.DataFrameSchema({"x": pandera.Column(float, default=2.0)})
    result = run(fit, schema, {"x": [1, None, 4], "y": [2, 4, 8]}, features=["x"])
    assert estimates(result)["x"] == pytest.approx(2)
    assert lrpipe.load_model(result.folder).predict({"x": [None]})["prediction"][0] == pytest.approx(4)


@either
def test_strict_ordered_and_required(fit, pandera):
    columns = {name: pandera.Column(float) for name in ("b", "a", "y")}
    for options, message in (({"strict": True}, 'strict, and does not have "g"'), ({"ordered": True}, "is ordered")):
        with pytest.raises(DataError, match=message):
            run(fit, pandera.DataFrameSchema(columns, **options), sample())
    filtering = pandera.DataFrameSchema(columns, strict="filter")
    assert list(run(fit, filtering, sample(), features=None).config.features) == ["a", "b"]
    with pytest.raises(ConfigError, match='takes away "g"'):
        run(fit, filtering, sample(), features=["g"])
    for name, message in (("z", 'no column "z"'), ("^z.*$", "no column matches")):
        with pytest.raises(DataError, match=message):
            run(fit, pandera.DataFrameSchema({name: pandera.Column(float, regex="^" in name)}), sample())


@either
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_an_inferred_schema_passes_its_own_rows_and_fails_others(pandera, suffix):
    rows = ROWS.drop_nulls().with_columns(
        pl.col("s").cast(pl.Enum(WORDS[::-1])), pl.col("n1").cast(pl.Float32) / 3, pl.col("k").cast(pl.UInt8), b=True
    )
    rows = rows.with_columns(d=date(2020, 1, 1)) if pandera is on_polars else rows
    write("s.yaml", pandera.infer_schema(as_written_for(pandera, rows)).to_yaml())
    changes = {"s": pl.lit("new"), "k": pl.lit(300), "t": pl.lit(datetime(2021, 1, 1))}
    others = [rows[0].with_columns(value.alias(name)) for name, value in changes.items()]
    getattr(pl.concat([rows, *others], how="vertical_relaxed"), f"write_{suffix}")(f"d.{suffix}")
    config = job(load={"path": f"d.{suffix}"}, features=["n1"], validate={"schema": "s.yaml", **DROP})
    cli("run", config, "--no-track", "--out", "out")
    assert pl.read_parquet("out/rejected.parquet")["row"].to_list() == [27, 28, 29]
    write("s.yaml", "")
    assert lrpipe.run("out/config.yaml", track=False).metrics["rows_dropped"] == 3


def test_an_index_is_the_rows_position_or_the_column_of_its_name(fit):
    by_position = on_pandas.DataFrameSchema({}, index=on_pandas.Index(int, on_pandas.Check.le(27)))
    assert rejected(fit, by_position, ROWS) == failed_by_pandera(on_pandas, ROWS) == [28, 29]
    by_name = on_pandas.DataFrameSchema({}, index=on_pandas.Index(int, on_pandas.Check.gt(2), name="k"))
    assert run(fit, by_name, ROWS.to_pandas().set_index("k")).metrics["rows_dropped"] == (ROWS["k"] <= 2).sum()
    with pytest.raises(ConfigError, match="its index, of type"):
        run(fit, on_pandas.DataFrameSchema({}, index=on_pandas.Index(pd.Timestamp)), ROWS)


@either
def test_a_check_of_the_whole_frame_applies_to_every_column(fit, pandera):
    rows = ROWS.select("n2", "k", pl.col("y").abs() + 1)
    assert (
        rejected(fit, pandera.DataFrameSchema(checks=pandera.Check.ge(1)), rows)
        == failed_by_pandera(pandera, rows)
        != []
    )


def test_a_pattern_for_pandas_may_look_ahead(fit):
    schema = on_pandas.DataFrameSchema(
        {"s": on_pandas.Column(str, on_pandas.Check.str_matches("a(?!b)"), nullable=True)}
    )
    assert rejected(fit, schema, ROWS) == failed_by_pandera(on_pandas, ROWS)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (
            "{unique_values_eq: [1, 2]}",
            r"columns\.k\.unique_values_eq: is not one of pandera's checks of single values",
        ),
        ("{checks: {my_own_check: 1}}", "my_own_check: is not one of"),
        ("{checks: {less_than: 9}, greater_than: 1}", "greater_than: stands beside `checks`"),
        ("{greater_than: {value: 1, groupby: s}}", "has a groupby"),
        ("{drop_invalid_rows: true}", r"needs validate\.on_failure: drop"),
        ("{dtype: whole}", "pandera cannot read it"),
        ("{dtype: int64, str_startswith: a}", 'could not run the check str_startswith on column "k"'),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(fit, column, message):
    with pytest.raises(ConfigError, match=message):
        fit(ROWS, features=[], validate={"schema": str(write("s.yaml", f"columns:\n  k: {column}\n"))})
