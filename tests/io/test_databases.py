"""Databases. LRPIPE_TEST_POSTGRES is the URL of a server that may be written to."""

import sqlite3
from contextlib import closing
from urllib.parse import urlsplit

import pytest

import lrpipe
from tests.support import POSTGRES, cli, estimates, everything_written, free_port, job, needs_postgres, sample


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


@pytest.mark.parametrize("password", ["huntqx7", "hun%2Ftqx7", "huntqx7%zz"])
def test_a_password_reaches_no_error(password):
    done = cli(
        "run",
        job(load={"database": f"postgresql://me:{password}@127.0.0.1:{free_port()}/db", "query": "select 1"}),
        code=3,
    )
    assert "tqx7" not in done.stderr
    assert b"tqx7" not in everything_written()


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


def sqlite(rows, query="select * from t", columns="x, y"):
    with closing(sqlite3.connect("d.db")) as database, database:
        database.execute("drop table if exists t")
        database.execute(f"create table t ({columns})")
        database.executemany(f"insert into t values ({', '.join('?' * len(rows[0]))})", rows)
    return {"database": "sqlite:///d.db", "query": query}


def postgres(query):
    return {"database": POSTGRES, "query": query}


LINE = "(select 1 as x, 2 as y union all select 2, 4 union all select 4, 8) as t"
either = pytest.mark.parametrize(
    "load", [lambda query: sqlite([(0, 0)], query), pytest.param(postgres, marks=needs_postgres)]
)


@either
def test_a_duplicate_column_is_refused(fit, load):
    with pytest.raises(lrpipe.DataError, match='duplicate column, "y"'):
        fit(None, load=load(f"select x, y, y from {LINE}"))
    with pytest.raises(lrpipe.DataError, match='duplicate column, "y"'):
        fit(None, load=load(f"with a as (select x, y, y from {LINE}) select * from a"))


@either
@pytest.mark.parametrize("ending", ["; -- note", " /* a; b */ ;;\n", " where '--;' <> '' -- it's all"])
def test_a_query_may_end_in_a_semicolon_and_a_comment(fit, load, ending):
    assert estimates(fit(None, load=load(f"select * from {LINE}{ending}")))["x"] == pytest.approx(2)


@either
def test_rows_that_are_all_null_are_counted(fit, load):
    query = f"select * from {LINE} union all select null, null"
    result = fit(None, load=load(query), validate={"on_failure": "drop", "max_dropped": 1})
    assert (result.metrics["rows_read"], result.metrics["rows_dropped"]) == (4, 1)


@pytest.mark.parametrize("late", [1 / 3, "0.3333333333333333"])
@pytest.mark.parametrize("early", [1, None, "1"])
def test_a_sqlite_column_whose_type_changes_late_keeps_its_values_and_their_order(fit, early, late):
    rows = [(at, early, 3.0) for at in range(40_000)] + [(40_000, late, 1.0), (40_001, 2, 6.0)]
    load = sqlite(rows[::-1], "select * from t order by id", "id, x, y")
    result = fit(
        None, load=load, features={"x": {"missing": 1}}, validate={"columns": {"y": {"lt": 6}}, "on_failure": "drop"}
    )
    assert estimates(result)["x"] == pytest.approx(3, rel=1e-12)
    assert result.rejected["row"].to_list() == [40_001]


def test_sqlite_text_of_digits_is_text(fit):
    load = sqlite([("007", 1), ("7", 5)] * 3, columns="x text, y")
    with pytest.raises(lrpipe.DataError, match=r"features\.x\.type"):
        fit(None, load=load)
    assert estimates(fit(None, load=load, features={"x": {"type": "categorical"}}))["x=7"] == pytest.approx(4)


@needs_postgres
def test_postgres_columns_have_the_databases_own_types(fit, table):
    name, connection = table
    connection.execute(f"drop type if exists {name}_e; create type {name}_e as enum ('1', '2', '10')")
    query = f"""
        select make_interval(days => k, hours => 6 * (k % 3)) as wait,
        (array['1', '2', '10'])[k % 3 + 1]::{name}_e as e,
        (k * k / 7.0)::money as cost, 12345678901234567890 + k as id, md5((k % 2)::text)::uuid as shop,
        2 * (k + (k % 3) / 4.0) + 3 * round(k * k / 7.0, 2) as y from generate_series(1, 30) k"""
    result = fit(
        None, load=postgres(query) | {"where": "id <> 12345678901234567891"}, features=["wait", "cost", "shop"]
    )
    assert (result.metrics["rows_train"], len(result.model.layout.levels["shop"])) == (29, 2)
    assert (estimates(result)["wait"], estimates(result)["cost"]) == pytest.approx((2, 3))
    with pytest.raises(lrpipe.DataError, match=r"features\.e\.type"):
        fit(None, load=postgres(query), features=["e"])


@needs_postgres
def test_an_infinite_date_is_a_bad_cell(fit):
    days = "case when k = 3 then 'infinity' else date '2020-01-01' + k end"
    query = f"select k as y, {days} as d from generate_series(1, 9) k"
    with pytest.raises(lrpipe.DataError, match='row 3, column "d": "infinity" is not a date'):
        fit(None, load=postgres(query))


@needs_postgres
@pytest.mark.parametrize("password", ["50%off", "p@ss", "a/b?c#d&e:f g"])
def test_a_variable_may_hold_any_password(fit, table, monkeypatch, password):
    (name, connection), server = table, urlsplit(POSTGRES)
    connection.execute(f"drop role if exists {name}; create role {name} login password '{password}'")
    monkeypatch.setenv("DB_PASSWORD", password)
    place = f"{server.hostname}:{server.port}{server.path}"
    for url in (f"{name}:${{DB_PASSWORD}}@{place}", f"{name}@{place}?password=${{DB_PASSWORD}}"):
        load = {"database": f"postgresql://{url}", "query": f"select * from {LINE}"}
        assert fit(None, load=load).metrics["rows_read"] == 3
