"""Data lakes as pyarrow, DuckDB and deltalake really write them, on disk and on an S3 on loopback."""

import gzip
import io
from datetime import date, datetime
from pathlib import Path

import deltalake
import duckdb
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import dataset, ipc, parquet
from pytest import approx

import lrpipe
from lrpipe import DataError
from tests.support import cli, damaged_files, estimates, everything_written, finding, sample, write


def line(slope, rows=24, **more):
    return pl.select(x=pl.int_range(rows) * 1.0, y=3.0 + slope * pl.int_range(rows), **more)


def save(path, frame, **options):
    frame.write_parquet(write(path, ""), **options)


@pytest.fixture(params=["disk", "s3"])
def at(request, tmp_path):
    """Call it with a local path or glob, once the files are written. It gives where lrpipe is to read them."""
    if request.param == "disk":
        return str
    put = request.getfixturevalue("put")

    def upload(pattern):
        for path in Path(pattern.split("/")[0]).rglob("*"):
            if path.is_file():
                put(f"{tmp_path.name}/{path}", path.read_bytes())
        return f"s3://sales/{tmp_path.name}/{pattern}"

    return upload


def test_a_delta_table_has_only_the_rows_of_its_latest_version(fit, at):
    deltalake.write_deltalake("t", line(10))
    deltalake.write_deltalake("t", line(2)[:12], mode="overwrite")
    deltalake.write_deltalake("t", line(2)[12:], mode="append")
    for version in (2, 3):
        for path in ("t", "t/*.parquet"):
            result = fit(at(path))
            assert (result.metrics["rows_read"], estimates(result)["x"]) == (24, approx(2))
            assert list(result.record["data"]["delta_versions"].values()) == [version]
        deltalake.DeltaTable("t").optimize.compact()


def test_a_part_of_a_delta_table_and_a_folder_of_them_are_read_through_the_log(fit, at):
    deltalake.write_deltalake("lake/t", line(2, 48, region=pl.int_range(48) % 2), partition_by="region")
    deltalake.DeltaTable("lake/t").delete("x >= 24")
    assert [fit(at(path)).metrics["rows_read"] for path in ("lake", "lake/t/region=1")] == [24, 12]


def test_a_delta_tables_newer_column_is_missing_in_its_older_files(fit):
    deltalake.write_deltalake("t", line(2))
    deltalake.write_deltalake("t", line(2, z=pl.int_range(24) % 3), mode="append", schema_mode="merge")
    assert estimates(fit("t", features={"x": {}, "z": {"missing": 0}})) == approx({"(Intercept)": 3, "x": 2, "z": 0})


@pytest.mark.parametrize(
    ("setting", "name"),
    [
        ({"delta.enableDeletionVectors": "true"}, "deletion vectors"),
        ({"delta.columnMapping.mode": "name"}, "column mapping"),
    ],
)
def test_a_delta_feature_that_is_not_applied_is_refused_by_name(fit, setting, name):
    deltalake.write_deltalake("t", line(2), configuration=setting)
    with pytest.raises(DataError, match=f"t is a Delta table that uses {name}"):
        fit("t")


def test_a_delta_file_that_is_missing_or_has_other_rows_than_the_log_states_is_refused(fit):
    deltalake.write_deltalake("t", line(2))
    (file,) = Path("t").glob("*.parquet")
    save(file, line(2, 20))
    with pytest.raises(DataError, match="states 24 rows where 20 were found"):
        fit("t")
    file.unlink()
    with pytest.raises(DataError, match="is missing, but t lists it"):
        fit("t")


@pytest.mark.parametrize(
    ("mark", "name"),
    [
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("_spark_metadata/0", "Spark streaming"),
    ],
)
@pytest.mark.parametrize("path", ["t", "t/data/*.parquet"])
def test_another_format_that_keeps_dead_files_is_refused_by_name(fit, at, mark, name, path):
    save("t/data/a.parquet", line(2))
    write(f"t/{mark}", "{}")
    with pytest.raises(DataError, match=f"t is an? .*{name} table"):
        fit(at(path))


REGIONS = {"a b/c=%é": 0, "north": 5, None: 9}
PARTITIONED = pl.DataFrame(
    [
        (region, date(2020, 1, day), x, 3 + 2.0 * x + effect + day)
        for region, effect in REGIONS.items()
        for day in (1, 3)
        for x in (1, 2, 4)
    ],
    schema=["region", "day", "x", "y"],
    orient="row",
)
KEYS = ["region", "day"]
WRITERS = {
    "pyarrow": lambda rows: dataset.write_dataset(
        rows, "t", format="parquet", partitioning=KEYS, partitioning_flavor="hive"
    ),
    "duckdb": lambda rows: duckdb.from_arrow(rows).write_parquet("t", partition_by=KEYS),
    "duckdb, as text": lambda rows: duckdb.from_arrow(rows).write_csv("t", partition_by=KEYS),
    "polars": lambda rows: pl.DataFrame(rows).write_parquet("t", partition_by=KEYS),
    "deltalake": lambda rows: deltalake.write_deltalake("t", rows, partition_by=KEYS),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_key_value_folders_are_columns(fit, at, writer):
    WRITERS[writer](PARTITIONED.to_arrow())
    result = fit(at("t"), features=["x", "region", "day"])
    expected = {"(Intercept)": 4 - 18262, "x": 2, "region=north": 5, "region=(null)": 9, "day": 1}
    assert estimates(result) == approx(expected)
    assert result.model.layout.levels["region"] == tuple(REGIONS)
    assert fit(at("t"), split={"method": "time", "column": "day", "test": 0.5}).metrics["test_rmse"] == approx(2)
    lrpipe.predict(result.model, at("t"), "out.parquet")
    scored = pl.read_parquet("out.parquet")
    assert scored["prediction"].to_list() == approx(scored["y"].to_list())


def test_a_folders_column_has_one_type_in_every_file(fit):
    for code, effect in (("7", 0), ("007", 5), ("A1", 9)):
        save(f"t/code={code}/a.parquet", line(2).with_columns(pl.col("y") + effect))
    found = estimates(fit("t", features={"x": {}, "code": {"type": "categorical", "reference": "7"}}))
    assert found == approx({"(Intercept)": 3, "x": 2, "code=007": 5, "code=A1": 9})


def test_a_folder_above_the_path_is_a_column_only_if_it_varies_or_is_named(fit):
    paths = [f"env=prod/region={region}/a.parquet" for region in ("north", "south")]
    for path in paths:
        save(path, line(2))
    assert list(fit(None, load={"path": paths}).config.features) == ["x", "region"]
    assert list(fit(paths[0]).config.features) == ["x"]
    assert fit(paths[0], load={"where": "region = 'north'"}).metrics["rows_train"] == 24


def test_no_file_that_may_hold_rows_is_skipped_in_silence(fit, at):
    for name in ("a.parquet", "000000_0", "b.parquet.gzip", "a.parquet.bak", "_archive/c.parquet"):
        save(f"t/{name}", line(2))
    for name, content in {"c.txt": line(2).write_csv(), "d.json": line(2).write_ndjson(), "e.orc": "ORC\n"}.items():
        write(f"t/{name}", content)
    write("t/README.md", "x and y")
    result = fit(at("t"))
    assert result.metrics["rows_read"] == 5 * 24
    text = finding(result, "files_not_read")
    assert all(name in text for name in ("a.parquet.bak", "e.orc", "_archive")) and "README" not in text


@pytest.mark.parametrize("path", ["out", "out/", "out/*", "out/**", "out/**/*.parquet", "out/day*", "out/*/*"])
def test_a_glob_gives_what_its_folder_does(fit, at, path):
    for name in ("day1/a.parquet", "day2/b.parquet"):
        save(f"out/{name}", line(2))
    for name in ("_temporary/0/c.parquet", "_temporary/d.parquet", "day1/.e.parquet"):
        save(f"out/{name}", line(10))
    write("out/_SUCCESS", "")
    write("out/day2/_SUCCESS", "")
    result = fit(at(path))
    assert (result.metrics["rows_read"], estimates(result)["x"], result.findings) == (48, approx(2), [])


@pytest.mark.parametrize("older", [line(2), line(2, z=None)], ids=["absent", "of type Null"])
@pytest.mark.parametrize("names", ["ab", "ba"])
def test_a_feature_that_older_files_lack_is_missing_there(fit, older, names):
    save(f"t/{names[0]}.parquet", older)
    save(f"t/{names[1]}.parquet", line(2, z=pl.int_range(24) % 3).with_columns(pl.col("y") + 7 * pl.col("z")))
    result = fit("t", features={"x": {}, "z": {"missing": 0}})
    assert estimates(result) == approx({"(Intercept)": 3, "x": 2, "z": 7})
    lrpipe.predict(result.model, "t", "out.parquet")
    assert pl.read_parquet("out.parquet").select(pl.col("z", "prediction").null_count()).row(0) == (24, 0)
    with pytest.raises(DataError, match=r"features\.z\.missing"):
        fit("t")
    cli("run", write("c.yaml", cli("init", "t", "--target", "y").stdout), "--no-track")


def test_a_damaged_last_file_is_refused(fit, at):
    for content in damaged_files():
        write("t/b.parquet", content)
        for data in (at("t/*.parquet"), pl.scan_parquet("t/*.parquet")):
            with pytest.raises(DataError, match="unreadable"):
                fit(data, features={"g": {"type": "categorical"}})


def test_an_object_that_is_replaced_during_the_run_is_refused(fit, put, monkeypatch):
    from lrpipe import pipeline

    def content(slope):
        line(slope).write_parquet(buffer := io.BytesIO(), compression="uncompressed")
        return buffer.getvalue()

    assert len(content(2)) == len(content(3))
    original = pipeline.fit
    for key, before, after in (
        ("a.parquet", content(2), content(3)),
        ("a.csv", line(2).write_csv(), line(3).write_csv()),
    ):
        put(key, before)
        monkeypatch.setattr(pipeline, "fit", lambda *given, k=key, new=after: put(k, new) and original(*given))
        with pytest.raises(DataError, match=f"s3://sales/{key} changed"):
            fit(f"s3://sales/{key}")


def test_a_listing_goes_past_its_first_page(fit, put):
    for number in range(1001):
        put(f"paged/a/.{number}.crc", b"")
    put("paged/b/rows.csv", line(2).write_csv())
    assert fit("s3://sales/paged").metrics["rows_read"] == 24


def test_int96_times_are_read_as_they_were_written(fit, at):
    days = [datetime(1500, 1, 1), datetime(2020, 1, 1), datetime(9999, 12, 31)]
    table = pa.table({"t": days, "y": [2.0 * (day - datetime(1970, 1, 1)).days for day in days]})
    parquet.write_table(table, write("t/d.parquet", ""), use_deprecated_int96_timestamps=True, store_schema=False)
    assert estimates(fit(at("t/d.parquet"))) == approx({"(Intercept)": 0, "t": 2}, abs=1e-6)


def arrow_writer(opener):
    def write_table(table, path):
        with opener(path, table.schema) as file:
            file.write_table(table, max_chunksize=5)

    return write_table


@pytest.mark.parametrize("zone", ["+05:30", "UTC"])
@pytest.mark.parametrize(
    ("name", "writer"),
    [
        ("df.parquet.gzip", lambda table, path: parquet.write_table(table, path, compression="gzip", row_group_size=5)),
        ("d.arrow", arrow_writer(ipc.new_file)),
        ("d.arrow", arrow_writer(ipc.new_stream)),
        ("stream", arrow_writer(ipc.new_stream)),
    ],
)
def test_zones_as_offsets_and_formats_under_other_names(fit, name, writer, zone):
    times = pa.array([day * 86_400 for day in range(24)], pa.timestamp("s", zone))
    table = line(2).to_arrow().append_column("t", times)
    writer(table, name)
    for data in (name, table.to_pandas()):
        for feature in ("x", "t"):
            assert estimates(fit(data, features=[feature])) == approx({"(Intercept)": 3, feature: 2})


@pytest.mark.parametrize("features", [["x"], ["t"]])
def test_times_that_differ_by_nanoseconds_are_not_repeats(fit, features):
    times = pl.Series([day * 86_400 * 10**9 + tick for day in range(12) for tick in (1, 2)]).cast(pl.Datetime("ns"))
    rules = {"columns": {"t": {"unique": True}}, "on_failure": "drop"}
    for rows, repeats in ((line(2, t=times), 0), (line(2, t=times)[[*range(24), 5]], 1)):
        for data in (rows, write("d.csv", rows.write_csv())):
            assert fit(data, features=features, validate=rules).metrics["rows_dropped"] == repeats


def test_object_store(fit, put):
    for name, part in (("1", sample()[:150]), ("2", sample()[150:].select("y", "g", "b", "a"))):
        part.write_parquet(buffer := io.BytesIO())
        put(f"parts/{name}.parquet", buffer.getvalue())
    put("all.csv.gz", gzip.compress(("Title\r\n" + sample().write_csv(separator=";", quote_style="always")).encode()))
    expected = fit(sample())
    for url in ("s3://sales/parts/*.parquet", "s3://sales/all.csv.gz"):
        assert estimates(fit(None, load={"path": url})) == pytest.approx(estimates(expected))
    lrpipe.predict(expected.model, "s3://sales/parts/*.parquet", "out.parquet")
    assert pl.read_parquet("out.parquet")["prediction"].to_list() == pytest.approx(
        expected.model.predict(sample())["prediction"].to_list()
    )
    for url in ("s3://sales/nothing.parquet", "s3://sales/nothing.csv", "s3://sales/no/*.csv"):
        with pytest.raises(lrpipe.DataError, match="s3://sales/no"):
            fit(None, load={"path": url})
    assert b"dummy-secret" not in everything_written()
