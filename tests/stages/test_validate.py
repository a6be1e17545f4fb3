import json
from datetime import date

import numpy as np
import pandera.polars as pandera
import polars as pl
import pytest

from lrpipe import ConfigError, DataError
from tests.support import sample, write

DROP = {"on_failure": "drop", "max_dropped": 1}
NUMBERS, WORDS = [1.0, 2.0, 3.0, None], ["a", "ab", "zb", None]


@pytest.mark.parametrize(
    ("values", "kind", "rule", "failing"),
    [
        (NUMBERS, "float", {"nullable": False}, [3]),
        (NUMBERS, "float", {"equal_to": 2}, [0, 2]),
        (NUMBERS, "float", {"ne": 2}, [1]),
        (NUMBERS, "float", {"greater_than": 2}, [0, 1]),
        (NUMBERS, "float", {"ge": 2}, [0]),
        (NUMBERS, "float", {"less_than": 2}, [1, 2]),
        (NUMBERS, "float", {"le": 2}, [2]),
        (NUMBERS, "float", {"in_range": [2, 3]}, [0]),
        (NUMBERS, "float", {"in_range": {"min_value": 1, "max_value": 3, "include_max": False}}, [2]),
        (NUMBERS, "float", {"isin": [1, 3]}, [1]),
        ([1, 2, 3], "int", {"notin": [1], "gt": 0.5}, [0]),
        (WORDS, "str", {"str_matches": "a|b"}, [1, 2]),
        (WORDS, "str", {"str_contains": "b"}, [0]),
        (WORDS, "str", {"str_startswith": "a"}, [2]),
        (WORDS, "str", {"str_endswith": "b"}, [0]),
        (WORDS, "str", {"str_length": {"min_value": 2}}, [0]),
        (WORDS, "str", {"str_length": {"exact_value": 1}}, [1, 2]),
        ([True, False], "bool", {"isin": [True]}, [1]),
        ([date(2020, 1, 1), date(2022, 1, 1)], "date", {"gt": "2021-01-01"}, [0]),
    ],
)
def test_a_rule_fails_the_same_rows_in_a_run_and_in_scoring(fit, values, kind, rule, failing):
    data = pl.DataFrame({"c": values, "y": range(len(values))})
    rules = {"columns": {"c": {"dtype": kind, "nullable": True} | rule}} | DROP
    result = fit(data, load={"derive": {"x": "c is null"}}, features=["x"], validate=rules)
    assert result.rejected["row"].to_list() == failing
    assert result.model.predict(data)["prediction"].is_null().arg_true().to_list() == failing


def test_failures_come_all_together_and_are_kept(fit, small_batches, tmp_path):
    small_batches()
    lines = sample().write_csv().splitlines()
    lines[200], lines[301], lines[350] = "12O5,1,p,1", "-3,1,zz,", "-4,1,p,1"
    rules = {"a": {"greater_than": 0}, "g": {"isin": list("pqrs")}}
    with pytest.raises(DataError) as caught:
        fit(write("d.csv", "\n".join(lines)), validate={"columns": rules})
    message = str(caught.value)
    assert 'd.csv, line 201, column "a": "12O5" is not a number.' in message
    assert 'line 302, column "a": "-3" fails greater_than: 0 (2 such rows, next on line 351)' in message
    assert 'line 302, column "g": "zz" fails isin' in message
    assert 'line 302, column "y": the value is missing' in message
    saved = json.loads((tmp_path / "run-0/validation.json").read_text())
    assert {(each["column"], each["check"]): each["rows"] for each in saved["failures"]} == {
        ("a", "dtype"): 1,
        ("a", "greater_than"): 2,
        ("g", "isin"): 1,
        ("y", "not_nullable"): 1,
    }
    assert pl.read_parquet(tmp_path / "run-0/rejected.parquet").select("row", "line").rows() == [
        (199, 201),
        (300, 302),
        (349, 351),
    ]
    assert not (tmp_path / "run-0/model.json").exists()


def test_dropping_equals_fitting_the_rest_and_every_row_is_accounted_for(fit):
    data, rules = sample(), {"columns": {"a": {"less_than": 65}}}
    result = fit(data, load={"where": "b > -3"}, validate=rules | DROP)
    rest = data.filter(pl.col("b") > -3, pl.col("a") < 65)
    assert result.coefficients["estimate"].to_list() == pytest.approx(fit(rest).coefficients["estimate"].to_list())
    counts = [result.metrics[f"rows_{name}"] for name in ("read", "filtered", "dropped", "train")]
    assert counts == [400, (data["b"] <= -3).sum(), result.rejected.height, rest.height]
    with pytest.raises(DataError, match=r"over validate\.max_dropped: 0\.01"):
        fit(data, validate=rules | DROP | {"max_dropped": 0.01})


@pytest.mark.parametrize("at_once", [2_000_000, 40])
def test_unique_holds_across_batches_and_files(fit, small_batches, monkeypatch, at_once):
    small_batches()
    monkeypatch.setattr("lrpipe.memory.KEYS_AT_ONCE", at_once)
    ids = [f"k{number}" for number in np.random.default_rng(0).permutation(400)]
    ids[390], ids[391], ids[150] = ids[3], ids[3], ids[149]
    data = sample().with_columns(id=pl.Series(ids))
    write("parts/a.csv", data[:200].write_csv())
    data[200:].write_parquet("parts/b.parquet")
    result = fit("parts", validate={"columns": {"id": {"unique": True}}} | DROP)
    assert result.rejected.select("row", "file", "line").rows() == [
        (150, "parts/a.csv", 152),
        (390, "parts/b.parquet", 191),
        (391, "parts/b.parquet", 192),
    ]
    assert result.metrics["rows_train"] == 397


def test_rows_that_wait_on_disk_give_the_same_result(fit, small_batches, monkeypatch):
    small_batches()
    data = sample().with_columns(d=pl.date(2020, 1, 1 + pl.int_range(400) % 28), flag=pl.col("b") > 0)
    sections = {"split": {}, "fit": {"model": "huber"}, "validate": {"columns": {"a": {"less_than": 65}}} | DROP}
    expected = fit(data, **sections)
    monkeypatch.setattr("lrpipe.stream.spill.SpillFile.__init__.__defaults__", (0,))
    found = fit(data, **sections)
    assert found.predictions.equals(expected.predictions) and found.rejected.equals(expected.rejected)


def test_a_repeat_at_the_edge_of_rising_batches_is_found(fit, small_batches):
    small_batches()
    data = sample(74).with_columns(id=pl.Series([*range(37), *range(36, 73)]))
    with pytest.raises(DataError, match='row 38, column "id": "36" repeats'):
        fit(data, validate={"columns": {"id": {"unique": True}}})


def test_a_schema_file_that_pandera_wrote(fit):
    columns = {
        "a": pandera.Column(float, pandera.Check.in_range(30, 90)),
        "g": pandera.Column(str, pandera.Check.str_length(1, 3)),
    }
    write("schema.yaml", pandera.DataFrameSchema(columns, unique=["a", "g"]).to_yaml())
    data = pl.concat([sample(), sample()[0]])
    failures = fit(data, validate={"schema": "schema.yaml"} | DROP).validation.failures
    assert {(each.column, each.check): each.rows for each in failures} == {
        ("a", "in_range"): (data["a"] < 30).sum(),
        ("a, g", "unique"): 2,
    }


def test_a_schema_file_in_the_older_layout_and_its_misspellings(fit):
    text = (
        "schema_type: dataframe\nversion: 0.18\ncolumns:\n  a:\n    title: null\n    dtype: float64\n"
        "    nullable: false\n    checks:\n      less_than: 65\n    regex: false\n"
        "checks: null\nindex: null\nstrict: false\n"
    )
    assert (
        fit(sample(), validate={"schema": str(write("s.yaml", text))} | DROP).metrics["rows_dropped"]
        == (sample()["a"] >= 65).sum()
    )
    with pytest.raises(ConfigError, match=r'line 7, columns\.a\.nulable: is not a setting\. Did you mean "nullable"'):
        fit(
            sample(),
            validate={"schema": str(write("s.yaml", text.replace("nullable", "nulable").replace("false", "true", 1)))},
        )


def test_the_environment_cannot_switch_validation_off():
    from tests.support import cli, job

    config = job(sample(), validate={"columns": {"a": {"less_than": 65}}})
    variables = {
        "PANDERA_VALIDATION_ENABLED": "False",
        "PANDERA_VALIDATION_DEPTH": "SCHEMA_ONLY",
        "PANDERA_USE_NARWHALS_BACKEND": "true",
    }
    assert f"({(sample()['a'] >= 65).sum()} such rows" in cli("check", config, env=variables, code=3).stderr


@pytest.mark.parametrize("sections", [{"fit": {"weights": "w"}}, {"target": {"column": "w", "transform": "log"}}])
def test_weights_and_a_log_target_must_be_positive(fit, sections):
    with pytest.raises(DataError, match="must be above 0"):
        fit(sample().with_columns(w=pl.int_range(400)), **sections)


def test_a_batch_full_of_failures_is_taken_in_slices_and_loses_none(fit, monkeypatch):
    monkeypatch.setattr("lrpipe.memory.FAULTS_AT_ONCE", 50)
    monkeypatch.setattr("lrpipe.memory.FAULTY_BATCH_ROWS", 30)
    rows = sample().with_columns(id=pl.int_range(400) % 390)
    rules = {"a": {"less_than": 55}, "b": {"greater_than": -1}, "id": {"unique": True}}
    result = fit(rows, validate={"columns": rules, "on_failure": "drop", "max_dropped": 0.9})
    is_failing = (rows["a"] >= 55) | (rows["b"] <= -1) | pl.Series(np.arange(400) >= 390)
    assert result.rejected["row"].to_list() == is_failing.arg_true().to_list()
    assert result.rejected["line"].to_list() == (is_failing.arg_true() + 1).to_list()
    assert result.metrics["rows_train"] == 400 - is_failing.sum()
