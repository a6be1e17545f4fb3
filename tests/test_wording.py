import pytest

from lrpipe.wording import first_line, quoted, without_secrets


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("postgresql://me:secret@db/x", "postgresql://me@db/x"),
        ("postgresql://me@corp:secret@db:5432/x", "postgresql://me@corp@db:5432/x"),
        ("postgresql://me:se cr@et@db/x", "postgresql://me@db/x"),
        ("postgresql://me:se/cret@db/x", "postgresql://me@db/x"),
        ("postgresql://db/x?password=secret&sslmode=require", "postgresql://db/x?sslmode=require"),
        ("MLflow at https://secret@host:5000/ failed", "MLflow at https://host:5000/ failed"),
        ("postgresql://me:${PASSWORD}@db/x", "postgresql://me:${PASSWORD}@db/x"),
        ("http://host:5000/models/m@champion", "http://host:5000/models/m@champion"),
        ("postgresql://db/x?passwd=secret", "postgresql://db/x"),
        ("postgresql://db/x?sslmode=require&never_heard_of=secret", "postgresql://db/x?sslmode=require"),
        ("postgresql://db/x?password=se&cr#et&port=1", "postgresql://db/x?port=1"),
        ("postgresql://me:secret@db:1/x?password=se@cret", "postgresql://me@db:1/x"),
        ("mssql+pyodbc:///?odbc_connect=UID%3Dme%3BPWD%3Dsecret", "mssql+pyodbc:///"),
        ("mssql+pyodbc:///?odbc_connect=Driver={SQL Server};PWD=se cret", "mssql+pyodbc:///"),
        ("jdbc:sqlserver://db:1433;password=secret", "jdbc:sqlserver://db:1433"),
        ("postgresql://me:p@ss/secret@db/x", "postgresql://me@db/x"),
        ("postgresql://me:123/se?cr#et@db/x", "postgresql://me@db/x"),
        ("http://me:p@ss/secret@host", "http://host"),
        ("me:p@ss/secret@host", "me@host"),
        ("host=db password='se cret' user=me", "host=db  user=me"),
        ("cannot read 'https://host/a.csv?code=secret'. Try again.", "cannot read 'https://host/a.csv'. Try again."),
        ("with url: /api?token=secret (refused)", "with url: /api? (refused)"),
        ("s3://id:se/cret@sales/a.csv", "s3://id@sales/a.csv"),
        ("az://sales/a?sv=2024&sig=se/cret", "az://sales/a"),
        ("s3://sales/a.csv?anything=secret", "s3://sales/a.csv"),
    ],
)
def test_secrets_are_taken_out_of_urls(text, clean):
    assert without_secrets(text) == without_secrets(clean) == clean


@pytest.mark.parametrize(
    "text",
    [
        "s3://sales/year=202?/part-?.parquet",
        "s3://sales/da?y=1/to=me@corp/at=10:30@utc/*.csv",
        "abfss://sales@account.dfs.core.windows.net/a?.csv",
        "postgresql://me@[::1]:5432,db:5433/x?sslmode=verify-full&options=-c%20search_path%3Dsales",
        "postgresql://db:5432/x?user=me@corp&password=${PASSWORD}",
        "postgresql://${LOGIN}@${HOST}:${PORT}/x",
        "https://me:${PASSWORD}@host/#/experiments/1/runs",
        "sqlite:////data/what?/a:b@c.db?mode=ro",
        "models:/m@champion",
    ],
)
def test_what_a_saved_config_needs_is_kept(text):
    assert without_secrets(text) == text
    assert without_secrets(f"cannot read {text}: refused.") == f"cannot read {text}: refused."


def test_secrets_are_taken_out_before_text_is_cut():
    url = f"postgresql://me:{'secret' * 60}@db/x"
    assert quoted(url) == '"postgresql://me@db/x"'
    assert first_line(ValueError(f"bad {url}")) == "bad postgresql://me@db/x"
