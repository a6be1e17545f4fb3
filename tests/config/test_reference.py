import json

import jsonschema
import pytest
import yaml

from lrpipe.cli.reference import FILES
from lrpipe.config.document import read_document
from tests.support import ROOT

SCHEMA = json.loads((ROOT / "docs/config.schema.json").read_text())


@pytest.mark.parametrize("name", FILES)
def test_generated_files_are_current(name):
    assert (ROOT / "docs" / name).read_text(encoding="utf-8") == FILES[name](), "run `make docs`"


def test_the_schema_takes_the_shipped_configs_and_no_misspelling():
    for path in [*ROOT.glob("configs/*.yaml"), *ROOT.glob("pipelines/*/*.yaml")]:
        jsonschema.validate(read_document(path).value, SCHEMA)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load("target: y\nfit: {modl: ols}"), SCHEMA)
