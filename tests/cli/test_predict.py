import csv
import json
import os
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pyarrow import parquet

import lrpipe
from tests.support import ROOT, cli, sample, write

OUTPUT = ["prediction", "lower", "upper", "note"]


@pytest.fixture
def trained(fit):
    load = {"derive": {"half": "a / 2"}, "where": "b > -3"}
    return fit(sample(), load=load, features=["half", "b", "g"], validate={"columns": {"a": {"greater_than": 0}}})


@pytest.mark.parametrize("source", ["csv", "parquet", "ndjson"])
@pytest.mark.parametrize("out", ["out.csv", "deep/out.parquet"])
def test_every_row_comes_out_in_order_with_its_own_columns(trained, small_batches, source, out):
    small_batches()
    rows = sample(seed=1).drop("y").with_columns(id=pl.int_range(400))
    getattr(rows, f"write_{source}")(f"new.{source}")
    lrpipe.predict(trained.model, f"new.{source}", out)
    written = pl.read_csv(out, infer_schema_length=None) if out.endswith("csv") else pl.read_parquet(out)
    assert written.columns == [*rows.columns, *OUTPUT]
    assert_frame_equal(written, trained.model.predict(rows), rel_tol=1e-12)
    assert written["prediction"].null_count() == 0


def test_rows_that_cannot_be_scored_say_why(trained):
    write("new.csv", "A,b,g\n50,0,p\n12O5,0,p\n50,,p\n-1,0,p\n50,inf,p\n50,0,new\n900,0,p\n")
    before = os.listdir()
    refused = cli("predict", trained.folder, "new.csv", "--out", "out.csv", code=3)
    assert "4 of 7 rows" in refused.stderr and 'line 3: a "12O5" is not a number' in refused.stderr
    assert sorted(os.listdir()) == sorted([*before, "out.failed.csv"])
    cli("predict", trained.folder / "model.json", "new.csv", "--out", "out.csv", "--max-unscored", 0.6)
    out = pl.read_csv("out.csv")
    assert out["prediction"].is_null().to_list() == [False, True, True, True, True, False, False]
    assert out["lower"].is_null().to_list() == [False, True, True, True, True, True, False]
    assert [note and note.split(";")[0] for note in out["note"]] == [
        None,
        'a "12O5" is not a number',
        "b is missing",
        'a "-1" fails greater_than: 0',
        'b "inf" is not finite',
        "g=new is an unseen level",
        "half is outside the training range",
    ]


def test_it_never_writes_over_its_input(trained):
    sample().write_csv("new.csv")
    os.symlink("new.csv", "link.csv")
    for data, out in (("new.csv", "link.csv"), ("n*.csv", "new.csv")):
        with pytest.raises(lrpipe.ConfigError, match="is also an input"):
            lrpipe.predict(trained.model, data, out)
    assert pl.read_csv("new.csv").columns == sample().columns


@pytest.mark.parametrize("out", ["out.csv", "out.parquet"])
def test_a_late_fault_leaves_the_earlier_output(trained, small_batches, out):
    small_batches()
    write(out, "earlier")
    with pytest.raises(lrpipe.DataError, match="line 402"):
        lrpipe.predict(trained.model, str(write("new.csv", sample().write_csv() + "1,2\n")), out)
    assert Path(out).read_text() == "earlier"


def test_formulas_are_inert_in_every_csv_and_exact_in_parquet(fit):
    words = ["=1+1", "@SUM(A1)", "-2+3", "+cmd|x", " =2"]
    data = sample().with_columns(pl.Series("=h", words * 80), pl.Series("n", ["-5"] * 400), pl.col("a").alias("-a"))
    result = fit(data, features=["-a"], fit={"by": "=h"})
    data.write_csv("new.csv")
    for out in ("out.csv", "out.parquet"):
        lrpipe.predict(result.model, "new.csv", out)
    assert "'=1+1" in (result.folder / "coefficients.csv").read_text()
    for path in [Path("out.csv"), *result.folder.glob("*.csv")]:
        for cell in {cell.strip() for row in csv.reader(path.read_text().splitlines()) for cell in row}:
            assert not cell.startswith(("=", "@", "+", "-")) or float(cell) < 0
    assert pl.read_csv("out.csv")["n"][0] == -5
    assert pl.read_parquet("out.parquet")["=h"][:5].to_list() == words


def test_text_becomes_typed_in_parquet_only_where_nothing_is_lost(trained, small_batches):
    small_batches()
    late = pl.int_range(400) == 399
    extras = {
        name: pl.when(late).then(pl.lit(last)).otherwise(pl.lit("7"))
        for name, last in {"whole": "8", "decimal": "7.5", "code": "007", "word": "x"}.items()
    }
    sample().with_columns(**extras, note=pl.lit("mine")).write_csv("new.csv")
    lrpipe.predict(trained.model, "new.csv", "out.parquet")
    assert pl.read_parquet("out.parquet").select(*extras, "input_note").row(-1) == (8, 7.5, "007", "x", "mine")


def test_square_metres_sent_to_a_model_of_square_feet_are_noticed():
    folder = lrpipe.run(ROOT / "configs/housing.yaml", track=False).folder
    sales = pl.read_csv(ROOT / "data/housing.csv").sample(300, seed=0)
    sales.write_csv("feet.csv")
    sales.with_columns(pl.col("living_area") * 0.0929, central_air=pl.lit("N")).write_csv("metres.csv")
    assert "drifted" not in cli("predict", folder, "feet.csv", "--out", "out.csv").stdout
    drifted = [
        line.split()[1]
        for line in cli("predict", folder, "metres.csv", "--out", "out.csv").stdout.splitlines()
        if "drifted" in line
    ]
    assert drifted == ["living_area", "central_air"]


def test_a_weighted_interval_needs_the_rows_weight(fit):
    import statsmodels.formula.api as smf

    data = sample().with_columns(w=1.0 + pl.int_range(400) % 3)
    model = fit(data, features=["a"], fit={"weights": "w"}).model
    band = (
        smf.wls("y ~ a", data.to_pandas(), weights=data["w"].to_numpy())
        .fit()
        .get_prediction()
        .conf_int(obs=True, alpha=0.2)
    )
    assert model.predict(data, level=0.8)["upper"].to_list() == pytest.approx(band[:, 1].tolist())
    assert model.predict(data.drop("w")).select(pl.col("prediction", "upper").null_count()).row(0) == (0, 400)


def test_a_model_reads_new_files_as_it_read_its_own(fit):
    model = fit(
        write("d.csv", "t\nx;y\nm;kg\n1,5;3\n2,5;5\n4,5;9\n"), load={"decimal": ",", "units_row": True, "skip_lines": 1}
    ).model
    for content, overrides in (
        ("x\n3,5\n", {"load.separator": ";"}),
        ("x;z\nm;\n3,5;1\n", {}),
        ("x,z\n3.5,1\n", {"load.decimal": "."}),
    ):
        lrpipe.predict(model, str(write("new.csv", content)), "out.csv", overrides=overrides)
        assert pl.read_csv("out.csv")["prediction"].to_list() == pytest.approx([7])


def test_an_empty_frame_scores_to_an_empty_frame(trained):
    assert trained.model.predict(sample().clear()).shape == (0, 8)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "is corrupt"),
        (lambda text: "[]", "is corrupt"),
        (lambda text: json.dumps(json.loads(text) | {"coefficients": [[1.0]]}), "is corrupt"),
        (lambda text: json.dumps(json.loads(text) | {"levels": {}}), "is corrupt"),
        (lambda text: json.dumps({"format": 99}), "format 99, which is newer"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(trained, damage, message):
    with pytest.raises(lrpipe.DataError, match=message):
        lrpipe.load_model(write("model.json", damage((trained.folder / "model.json").read_text())))


def test_scoring_imports_neither_mlflow_nor_pandera(trained):
    sample().write_csv("new.csv")
    imports = cli("predict", trained.folder, "new.csv", "--out", "o.csv", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "polars" in imports and " mlflow" not in imports and " pandera" not in imports


@pytest.mark.parametrize(("levels", "values"), [(["True", "False"], [True, False]), (["01234", "1.10"], [1234, 1.1])])
def test_a_level_is_known_in_another_type(fit, levels, values):
    model = fit(pl.DataFrame({"c": levels * 2, "y": [1, 5] * 2}), features={"c": {"type": "categorical"}}).model
    assert model.predict(pl.DataFrame({"c": values}, strict=False))["prediction"].to_list() == pytest.approx([1, 5])


def test_unnamed_columns_and_codes_come_through_unchanged(trained):
    codes = ["A17", "+4412345678", "12E3", "-007", "1.10", "2023-01-01T00:30+02:00"]
    write("new.csv", f",c1,c2,c3,c4,c5,a,b,g\n{','.join(codes)},50,0,p\n")
    lrpipe.predict(trained.model, "new.csv", "out.parquet")
    assert pl.read_parquet("out.parquet").row(0)[:6] == tuple(codes)


@pytest.mark.parametrize("source", ["csv", "parquet", "ndjson"])
def test_keep_writes_only_the_named_columns(trained, source):
    rows = sample().with_columns(id=pl.int_range(400))
    getattr(rows, f"write_{source}")(f"new.{source}")
    lrpipe.predict(trained.model, f"new.{source}", "out.parquet", keep=["ID", "b", "id"])
    assert_frame_equal(pl.read_parquet("out.parquet"), trained.model.predict(rows).select("id", "b", *OUTPUT))
    with pytest.raises(lrpipe.DataError, match=r'(?s)no column "idd"\. Did you mean "id".*--keep'):
        lrpipe.predict(trained.model, f"new.{source}", "out.csv", keep=["idd"])


def test_keep_does_not_read_the_other_columns(trained):
    sample().with_columns(other=pl.int_range(400)).write_parquet("new.parquet")
    chunk = parquet.read_metadata("new.parquet").row_group(0).column(4)
    with open("new.parquet", "r+b") as file:
        file.seek(chunk.dictionary_page_offset or chunk.data_page_offset)
        file.write(b"\xff" * chunk.total_compressed_size)
    assert lrpipe.predict(trained.model, "new.parquet", "out.csv", keep=["y"]).rows == 400
    with pytest.raises(lrpipe.DataError):
        lrpipe.predict(trained.model, "new.parquet", "out.csv")


@pytest.mark.parametrize("out", ["out.csv", "out.parquet"])
@pytest.mark.parametrize(
    ("data", "columns"),
    [
        ("header.csv", "abgy"),
        ("empty.parquet", "abgy"),
        ("blank.csv", "abg"),
        ("folder", "abg"),
        ("folder/*.csv", "abg"),
    ],
)
def test_no_rows_is_an_error_unless_it_is_allowed(trained, data, columns, out):
    write("header.csv", "a,b,g,y\n")
    write("blank.csv", "")
    sample().clear().write_parquet("empty.parquet")
    os.mkdir("folder")
    write(out, "earlier")
    with pytest.raises(lrpipe.NoRows, match="add --allow-empty"):
        lrpipe.predict(trained.model, data, out)
    assert Path(out).read_text() == "earlier"
    assert lrpipe.predict(trained.model, data, out, allow_empty=True).rows == 0
    written = pl.read_csv(out) if out.endswith("csv") else pl.read_parquet(out)
    assert (written.height, sorted(written.columns[:-4]), written.columns[-4:]) == (0, [*columns], OUTPUT)
    assert out.endswith("csv") or written.schema["a"] == pl.Float64


@pytest.mark.parametrize(("data", "message"), [("nowhere.csv", "does not exist"), ("short.csv", 'no column "g"')])
def test_allow_empty_hides_no_other_fault(trained, data, message):
    write("short.csv", "a,b\n")
    with pytest.raises(lrpipe.DataError, match=message):
        lrpipe.predict(trained.model, data, "out.csv", allow_empty=True)


def test_a_blank_file_does_not_make_its_folder_empty(trained):
    write("parts/1.csv", "\n")
    sample().write_csv("parts/2.csv")
    assert lrpipe.predict(trained.model, "parts", "out.csv", allow_empty=True).rows == 400


def test_rows_that_are_filtered_out_are_not_written(trained, small_batches):
    small_batches()
    rows = sample().with_columns(a=pl.int_range(400) + 1.0, b=pl.when(pl.int_range(400) != 390).then("b"))
    rows.write_csv("new.csv")
    chosen = {"load": {"path": "new.csv", "where": "a > 300 AND a % 2 = 1"}}
    assert "line 392" in lrpipe.predict(trained.model, chosen, "out.parquet").first_unscored
    assert_frame_equal(pl.read_parquet("out.parquet"), trained.model.predict(rows[300::2]))
    assert (
        lrpipe.predict(trained.model, chosen, "out.parquet", overrides={"load.where": "a > 900"}, allow_empty=True).rows
        == 0
    )
    assert pl.read_parquet("out.parquet").shape == (0, 8)


def test_the_summary_and_the_file_say_which_model_scored(trained):
    sample().write_csv("new.csv")
    run_id = trained.record["id"]
    assert f"Model: run-0  (run {run_id})" in cli("predict", "run-0", "new.csv", "--out", "out.parquet").stdout
    facts = {key: value for key, value in pl.read_parquet_metadata("out.parquet").items() if key.startswith("lrpipe")}
    assert facts == {"lrpipe.model": "run-0", "lrpipe.run_id": run_id, "lrpipe.version": lrpipe.__version__}


def test_a_feature_that_has_gone_missing_is_named_as_drift(fit):
    result = fit(sample(), features={"a": {"missing": "mean"}, "b": {}})
    sample().with_columns(a=pl.lit(None, pl.Float64)).write_parquet("new.parquet")
    drifted = lrpipe.predict(result.folder, "new.parquet", out="scored.csv").drifted
    assert drifted == {"a": "100% of its values are missing, and 0% were in training"}
