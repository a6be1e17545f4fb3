import pytest

from lrpipe.wording import without_secrets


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
    ],
)
def test_secrets_are_taken_out_of_urls(text, clean):
    assert without_secrets(text) == clean
