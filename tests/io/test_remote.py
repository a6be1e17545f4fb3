"""Databases and object stores. LRPIPE_TEST_POSTGRES is the URL of a server that may be written to."""

import gzip
import io
import os
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import polars as pl
import pytest

import lrpipe
from lrpipe.jobs.predict import predict_file
from tests.support import cli, estimates, free_port, job, sample, serving

POSTGRES = os.environ.get("LRPIPE_TEST_POSTGRES")
needs_postgres = pytest.mark.skipif(not POSTGRES, reason="LRPIPE_TEST_POSTGRES is not set")


def everything_written():
    return b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.name != "job.yaml")


def test_sqlite(fit):
    with closing(sqlite3.connect("d.db")) as connection, connection:
        connection.execute("create table t (a, b, g, y)")
        connection.executemany("insert into t values (?, ?, ?, ?)", sample().rows())
    load = {"database": "sqlite:///d.db", "query": "select * from t -- all of it\n;"}
    assert estimates(fit(None, load=load, split={})) == pytest.approx(estimates(fit(sample(), split={})), rel=1e-12)
    for query, message in (
        ("delete from t", "query failed"),
        ("select * from nope", "no such table"),
        ("select * from t where 0", "no rows"),
    ):
        with pytest.raises(lrpipe.DataError, match=message):
            fit(None, load=load | {"query": query})
    assert fit(None, load=load).metrics["rows_read"] == 400


@pytest.fixture
def table(tmp_path):
    import psycopg

    name = tmp_path.name[-40:]
    with psycopg.connect(POSTGRES, autocommit=True) as connection:
        connection.execute(f"drop table if exists {name}; create table {name} (a float8, b numeric, g text, y float8)")
        connection.cursor().executemany(f"insert into {name} values (%s, %s::text::numeric, %s, %s)", sample().rows())
        yield name, connection


@needs_postgres
def test_postgres_is_read_once_as_a_snapshot(fit, table, monkeypatch):
    from lrpipe import pipeline

    (name, connection), original = table, pipeline.fit
    expected = estimates(fit(sample(), fit={"model": "huber"}))
    monkeypatch.setattr(
        pipeline, "fit", lambda *arguments: connection.execute(f"delete from {name}") and original(*arguments)
    )
    found = fit(
        None, load={"database": POSTGRES, "query": f"select * from {name} where g like '%';"}, fit={"model": "huber"}
    )
    assert estimates(found) == pytest.approx(expected, rel=1e-9)


@needs_postgres
def test_postgres_types_and_read_only(fit, table):
    query = (
        f"select y, a > 50 as big, timestamptz '2020-01-01 01:00+01' + b::int * interval '1 day' as at from {table[0]}"
    )
    found = fit(None, load={"database": POSTGRES, "query": query})
    assert found.model.spec.inputs == {"y": "float", "big": "bool", "at": "datetime"}
    table[1].execute("create sequence if not exists counter")
    with pytest.raises(lrpipe.DataError, match="read-only"):
        fit(None, load={"database": POSTGRES, "query": "select nextval('counter') as y"})


@needs_postgres
@pytest.mark.parametrize("spelling", ["{}", "${{SECRET}}"])
def test_a_password_reaches_no_output(table, spelling):
    secret = urlsplit(POSTGRES).password
    config = job(
        load={"database": POSTGRES.replace(secret, spelling.format(secret)), "query": f"select * from {table[0]}"}
    )
    outputs = [
        cli("run", config, env={"SECRET": secret}),
        cli("run", config, "--set", "load.query=select nope", env={"SECRET": secret}, code=3),
    ]
    assert secret not in "".join(each.stdout + each.stderr for each in outputs)
    assert secret.encode() not in everything_written()


@pytest.mark.parametrize("password", ["hunter2", "hun%2Fter2", "hunter2%zz"])
def test_a_password_reaches_no_error(password):
    done = cli(
        "run",
        job(load={"database": f"postgresql://me:{password}@127.0.0.1:{free_port()}/db", "query": "select 1"}),
        code=3,
    )
    assert "ter2" not in done.stderr
    assert b"ter2" not in everything_written()


@pytest.fixture(scope="module")
def endpoint():
    port = free_port()
    with serving(["-m", "moto.server", "-H", "127.0.0.1", "-p", port], port):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def put(endpoint, monkeypatch):
    import boto3

    variables = {
        "ENDPOINT_URL": endpoint,
        "ACCESS_KEY_ID": "dummy",
        "SECRET_ACCESS_KEY": "dummy-secret",
        "REGION": "us-east-1",
        "ALLOW_HTTP": "true",
    }
    for name, value in variables.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    client = boto3.client(
        "s3", "us-east-1", endpoint_url=endpoint, aws_access_key_id="dummy", aws_secret_access_key="dummy-secret"
    )
    client.create_bucket(Bucket="sales")
    return lambda key, content: client.put_object(Bucket="sales", Key=key, Body=content)


def test_object_store(fit, put):
    for name, part in (("1", sample()[:150]), ("2", sample()[150:].select("y", "g", "b", "a"))):
        part.write_parquet(buffer := io.BytesIO())
        put(f"parts/{name}.parquet", buffer.getvalue())
    put("all.csv.gz", gzip.compress(("Title\r\n" + sample().write_csv(separator=";", quote_style="always")).encode()))
    expected = fit(sample())
    for url in ("s3://sales/parts/*.parquet", "s3://sales/all.csv.gz"):
        assert estimates(fit(None, load={"path": url})) == pytest.approx(estimates(expected))
    predict_file(expected.model, "s3://sales/parts/*.parquet", Path("out.parquet"))
    assert pl.read_parquet("out.parquet")["prediction"].to_list() == pytest.approx(
        expected.model.predict(sample())["prediction"].to_list()
    )
    for url in ("s3://sales/nothing.parquet", "s3://sales/nothing.csv", "s3://sales/no/*.csv"):
        with pytest.raises(lrpipe.DataError, match="s3://sales/no"):
            fit(None, load={"path": url})
    assert b"dummy-secret" not in everything_written()


def test_sqlite_columns_of_mixed_types_lose_nothing(fit):
    rows = [(2**62 + at, at / 3 if at % 2 else at, None if at < 1500 else 'a "b",\nc', at / 7) for at in range(3000)]
    with closing(sqlite3.connect("d.db")) as database, database:
        database.execute("CREATE TABLE t (id, x, g, y)")
        database.executemany("INSERT INTO t VALUES (?, ?, ?, ?)", [*rows, (2**62, "oops", None, 1.0)])
    load, rules = (
        {"database": "sqlite:///d.db", "query": "SELECT * FROM t"},
        {"id": {"unique": True}, "x": {"lt": 2990}},
    )
    result = fit(None, load=load, validate={"columns": rules, "on_failure": "drop"})
    *large, last = result.rejected.select("id", "x", "g", "y", "reason").rows()
    assert [(str(row[0]), *row[1:4]) for row in large] == [(str(row[0]), *row[1:]) for row in rows[2990::2]]
    assert '"oops" is not a number' in last[-1]
