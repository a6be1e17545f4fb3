"""The reference pages name everything that Python, a formula or model.json has."""

import dataclasses
import inspect
import re

import pytest

import lrpipe
from lrpipe.config.rules import Rule
from lrpipe.config.settings import Dialect, Split
from lrpipe.inputs import arithmetic
from lrpipe.jobs.forecast import Forecasted
from lrpipe.jobs.load_model import Provenance
from lrpipe.jobs.predict import Scored
from lrpipe.jobs.promote import Moved
from lrpipe.model import storage
from lrpipe.runs.result import AssessmentResult
from lrpipe.stages.evaluate import Finding
from lrpipe.stages.evaluate.gates import GateResult
from tests.support import ROOT

FUNCTIONS = [getattr(lrpipe, name) for name in lrpipe.__all__ if inspect.isfunction(getattr(lrpipe, name))]
METHODS = [lrpipe.Model.predict, lrpipe.Model.importance, lrpipe.Model.effects, lrpipe.Forecaster.forecast]
SAVED_FILES = {"predictions_file", "rejected_file", "summary_html"}
# Each class that a function returns, and those of its fields that only the report and the run folder use.
RETURNED = {
    lrpipe.Result: {
        *SAVED_FILES,
        "auto",
        "coefficient_table",
        "feature_test_table",
        "daily_checksums",
        "diagnostics",
        "held_out_extremes",
        "rows_inestimable",
        "validation",
    },
    lrpipe.ForecastResult: {*SAVED_FILES, "backtest", "history", "validation"},
    AssessmentResult: SAVED_FILES,
    **dict.fromkeys((Scored, Forecasted, Moved, Finding, GateResult, Provenance), frozenset()),
}


def prose(page):
    """Return a page without its examples, since a name that is only used in one is not explained."""
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.sub(r"^```.*?^```", "", text, flags=re.DOTALL | re.MULTILINE)


def section(page, heading):
    return prose(page).split(f"### {heading}\n")[1].split("\n#")[0]


def spans(text):
    return re.findall(r"`([^`]+)`", text)


def names_in(text):
    return {name for span in spans(text) for name in re.findall(r"\w+", span)}


def call_of(function):
    """Return a function's name and arguments, without their types or `self`."""
    arguments = inspect.signature(function).parameters.values()
    plain = [each.replace(annotation=each.empty) for each in arguments if each.name != "self"]
    return f"{function.__name__}{inspect.Signature(plain)}"


def test_every_public_name_is_in_the_python_reference():
    assert set(lrpipe.__all__) - names_in(prose("python.md")) == set()


@pytest.mark.parametrize("function", [*FUNCTIONS, *METHODS], ids=lambda each: each.__qualname__)
def test_the_python_reference_has_each_signature(function):
    heading = function.__qualname__.partition(".")[0]
    assert call_of(function) in spans(section("python.md", heading))


@pytest.mark.parametrize("returned", RETURNED, ids=lambda each: each.__name__)
def test_the_python_reference_has_each_attribute_of_what_is_returned(returned):
    public = {each.name for each in dataclasses.fields(returned)} - RETURNED[returned]
    assert public - names_in(section("python.md", returned.__name__)) == set()


def test_every_function_and_comparison_that_lrpipe_rewrites_is_in_the_formula_reference():
    """Polars has no list of its SQL functions. tests/inputs/test_formulas.py runs those that the page shows."""
    text = prose("formulas.md")
    functions = arithmetic._PASS_NAN_ON | arithmetic._MAKE_NAN
    assert functions - names_in(text.partition("## Functions")[2]) == set()
    words = {word for span in spans(text.partition("## Operators")[2]) for word in span.split()}
    assert arithmetic._COMPARISONS - words == set()


@pytest.mark.parametrize("file", [storage._File, storage._ForecastFile], ids=["regression", "forecaster"])
def test_every_key_and_kind_of_model_json_is_in_its_reference(file):
    schema = file.model_json_schema()
    # The page leaves these sections' keys to the config reference, which is generated.
    in_config = {each.__name__ for each in (Dialect, Split, Rule)} | set(Rule.model_json_schema()["$defs"])
    parts = [schema, *(part for name, part in schema["$defs"].items() if name not in in_config)]
    keys = {key for part in parts for key in part["properties"]}
    kinds = {part["properties"].get("kind", {}).get("const") for part in parts} - {None}
    regression, _, forecaster = prose("model-file.md").partition("## A forecaster's keys")
    text = regression if file is storage._File else forecaster + section("model-file.md", "spec and rules")
    assert (keys | kinds) - names_in(text) == set()


@pytest.mark.parametrize("page", sorted(each.name for each in ROOT.glob("docs/*.md")))
def test_links_to_headings_lead_to_one(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#([^)]+)\)", prose(page)):
        headings = re.findall(r"^#+ (.+)", prose(target or page), re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], target
