import re
import subprocess
import sys

import polars as pl
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import lrpipe
from lrpipe import ConfigError, LrpipeError
from lrpipe.cli.reference import settings_of
from lrpipe.config.document import parse_document, parse_setting
from lrpipe.config.settings import Config
from lrpipe.config.writing import as_mapping, as_yaml
from lrpipe.jobs.configure import runnable_config
from tests.support import ROOT, sample, write


def read(text, **overrides):
    return runnable_config(write("c.yaml", text), overrides)


def test_every_problem_comes_at_once_with_line_key_and_suggestion():
    with pytest.raises(ConfigError) as caught:
        read("target: y\nsplit:\n  tset: 0.2\nfit:\n  model: rigde\nfeatures:\n  a: {degree: 99}\nevalute: {}\n")
    assert sorted(str(caught.value).splitlines()) == [
        'c.yaml, line 3, split.tset: is not a setting. Did you mean "test"?',
        'c.yaml, line 5, fit.model: must be ols, ridge, lasso, elastic_net, huber or quantile (found "rigde"). '
        'Did you mean "ridge"?',
        'c.yaml, line 7, features.a.degree: must be less than or equal to 20 (found "99").',
        'c.yaml, line 8, evalute: is not a setting. Did you mean "evaluate"?',
    ]


def test_scalars_mean_what_people_meant():
    value = parse_document("a: [1e-3, -.5, NO, on, 007, 1:30, 2024-13-45, True, '5']\n2020: x\nno: y", "c").value
    assert value == {"a": [0.001, -0.5, "NO", "on", "007", "1:30", "2024-13-45", True, "5"], "2020": "x", "no": "y"}


BOMB = "a: &a [x,x,x,x,x,x,x,x,x]\n" + "".join(
    f"{b}: &{b} [{','.join([f'*{a}'] * 9)}]\n" for a, b in zip("abcdefghi", "bcdefghij", strict=True)
)
REFUSED = {
    "target: y\nfit: {}\ntarget: z": 'line 3: "target" is a duplicate of the key on line 1',
    "": "does not hold a config",
    "load: {path: a.csv}": "target: is needed",
    "target: y\nload:\n  path: *.csv": "line 3: this is not valid YAML",
    "target: y\nfit:\n\tmodel: ols": "line 3: this is not valid YAML",
    "target: &a [*a]": "names no earlier anchor",
    BOMB: "100,000 values",
    "[" * 30 + "]" * 30: "20 levels",
    "[" * 100_000: "nesting",
    "#" * 1_000_001: "1,000,000 bytes",
    "target: y\nfit: {alpha: 1}": "line 2, fit.alpha: applies only with fit.model: ridge",
    "target: y\nfit: {learning_rate: 1}": "applies only with fit.solver: gd",
    "target: y\nfit: {model: lasso, solver: gd}": "It needs ols or ridge or huber",
    "target: y\nfit: {model: ridge}\nevaluate: {std_errors: hc3}": "line 3, evaluate.std_errors: does not go with",
    "target: y\nfit: {model: huber, by: g}": "fit.by: does not go with",
    "target: y\nsplit: {method: group}": "split.column: is needed",
    "target: y\nsplit: {method: time, column: t, after: 3, test: 0.1}": "split.test: applies only",
    "target: y\nfeatures: [y]": "is the target",
    "target: y\nevaluate: {gates: {test_r: {min: 1}}}": 'Did you mean "test_r2"',
    "target: y\ntrack: {promote: best}": "applies only with track.register",
    "target: y\nsearch: {split.seed: [1, 2]}": "cannot be searched",
    "target: y\nsearch: {fit.modl: [ols]}": 'line 2, search.fit.modl: is not a setting. Did you mean "model"',
    "target: y\nsearch: {fit.alpha: [1]}": "applies only with fit.model",
    f"target: y\nsearch: {{fit.alpha: {list(range(1, 600))}}}": "the limit is 500",
}


@pytest.mark.parametrize("text", REFUSED, ids=lambda text: REFUSED[text])
def test_refusals(text):
    with pytest.raises(ConfigError, match=re.escape(REFUSED[text])):
        read(text)


def test_anchors_and_merges_work():
    config = read("target: y\nfeatures:\n  a: &curved {degree: 2}\n  b: *curved\n  c: {<<: *curved, missing: mean}")
    assert [(each.degree, each.missing) for each in config.features.values()] == [
        (2, "error"),
        (2, "error"),
        (2, "mean"),
    ]


def test_set_reaches_shorthands_and_names_with_dots():
    settings = [
        "features.Sepal.Length.degree=2",
        "target.transform=log",
        "load.decimal=,",
        "load.date_format=%d/%m/%Y",
        "fit.by=[a, b]",
    ]
    config = read("target: y\nfeatures: [Sepal.Length, z]", **dict(map(parse_setting, settings)))
    assert (config.features["Sepal.Length"].degree, config.target.transform, config.fit.by) == (2, "log", ("a", "b"))
    assert (config.load.decimal, config.load.date_format, list(config.features)) == (
        ",",
        "%d/%m/%Y",
        ["Sepal.Length", "z"],
    )


def test_paths_are_relative_to_the_config(tmp_path):
    assert runnable_config(write("configs/c.yaml", "target: y\nload: {path: ../d.csv}")).load.path == (
        str(tmp_path / "d.csv"),
    )


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda path: path.stem)
def test_a_saved_config_reruns_to_the_same_bytes(path):
    first = lrpipe.run(path, track=False).folder
    second = lrpipe.run(first / "config.yaml", track=False).folder
    for name in ("config.yaml", "metrics.json", "coefficients.csv", "model.json"):
        assert (first / name).read_bytes() == (second / name).read_bytes()


def test_words_that_look_like_numbers_survive_saving():
    config = read("target: '1e5'\nvalidate: {columns: {c: {isin: ['1e5', '007', NO, 'TRUE', '.5', 'nULL', 1e-7]}}}")
    assert as_mapping(read(as_yaml(as_mapping(config)))) == as_mapping(config)


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"], ["run", "c.yaml"], ["check", "c.yaml"]])
def test_help_and_config_errors_load_nothing_heavy(arguments):
    write("c.yaml", "targt: y")
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "lrpipe", *arguments], capture_output=True, text=True
    )
    assert done.returncode == (0 if "--help" in arguments else 2)
    assert not re.search(r"\| +(polars|numpy|mlflow|pandera|scipy)$", done.stderr, re.MULTILINE)


SCALARS = st.sampled_from(
    [
        None,
        True,
        0,
        1,
        2,
        -1,
        0.5,
        1e300,
        10**30,
        "",
        "a",
        "b",
        "g",
        "y",
        "a > 1",
        "(",
        "*",
        "%",
        ",",
        "mean",
        "log",
        "gd",
        "lasso",
        "huber",
        "hc3",
        "time",
        "group",
        "int",
        "str",
        "date",
        "bool",
        "drop",
        "categorical",
        "2020-01-01",
        "\0",
    ]
)
VALUES = st.one_of(
    SCALARS, SCALARS, st.lists(SCALARS, max_size=2), st.dictionaries(SCALARS.map(str), SCALARS, max_size=2)
)
KEYS = [
    key.replace("NAME", name)
    for key, _ in settings_of(Config)
    for name in ("a", "g")
    if not key.startswith(("track", "load.database"))
]


@settings(max_examples=400)
@given(
    st.dictionaries(
        st.sampled_from([*KEYS, "fit", "features", "search.fit.model", "search.features"]),
        VALUES,
        min_size=1,
        max_size=2,
    )
)
def test_no_config_ends_in_a_traceback(overrides):
    write("d.csv", sample(30).with_columns(pl.col("a").round()).write_csv())
    config = write("c.yaml", yaml.safe_dump({"load": {"path": "d.csv"}, "target": "y", "features": ["a", "b", "g"]}))
    try:
        assert lrpipe.run(config, overrides=overrides, out="out", track=False).metrics["rows_read"] <= 30
    except LrpipeError as error:
        assert error.exit_code in (2, 3, 4, 5)


@settings(max_examples=300)
@given(
    st.lists(
        st.sampled_from(
            [
                *"[]{}:,-?&*!|>'\"#%@\n\t ",
                "target",
                "fit",
                ": ",
                "- ",
                "a",
                "<<",
                "!!python/object",
                "---",
                "\x00",
                "\udcff",
            ]
        ),
        max_size=12,
    )
)
def test_no_text_ends_in_a_traceback(parts):
    try:
        assert runnable_config(write("c.yaml", "".join(parts).encode(errors="surrogateescape"))).target.column
    except ConfigError as error:
        assert "c.yaml" in str(error)


def test_a_bad_override_is_not_blamed_on_a_line_of_the_file():
    path = write("c.yaml", "target: y\nfit:\n  model: ols\n")
    with pytest.raises(ConfigError, match=r"^c\.yaml as overridden, fit\.modle: is not a setting"):
        runnable_config(path, {"fit.modle": "ridge"})
