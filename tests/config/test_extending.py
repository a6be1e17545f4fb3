import json

import pytest

import lrpipe
from lrpipe.config.reading import read_config
from tests.support import cli, job, logged_runs, sample, store, write

BASE = """
load: {path: data/sales.csv, null_values: [x, y], where: a > 0}
target: y
features: [a, b]
track: {register: m, promote: champion}
"""


def test_mappings_merge_lists_are_replaced_and_a_path_is_relative_to_the_file_that_wrote_it(tmp_path):
    write("shared/base.yaml", BASE)
    write("team/middle.yaml", "extends: ../shared/base.yaml\nload: {null_values: [z]}\nfeatures: {a: {degree: 2}}")
    config = read_config(write("top.yaml", "extends: team/middle.yaml\ntrack: {promote: {tolerance: 0.1}}"))
    assert (config.name, config.load.path) == ("top", (str(tmp_path / "shared/data/sales.csv"),))
    assert (config.load.null_values, config.load.where) == (("z",), "a > 0")
    assert {name: each.degree for name, each in config.features.items()} == {"a": 2, "b": 1}
    assert (config.track.promote.alias, config.track.promote.tolerance) == ("champion", 0.1)
    assert list(read_config(write("top.yaml", "extends: shared/base.yaml\nfeatures: [g]")).features) == ["g"]


@pytest.mark.parametrize(
    ("base", "message"),
    [
        ("extends: top.yaml", "circle|itself"),
        ("extends: absent.yaml", "absent.yaml"),
        ("target: y\nfit: {modle: ols}", r"base.yaml, line 2.*fit.modle"),
    ],
)
def test_a_fault_in_a_base_is_placed_there(base, message):
    write("base.yaml", base)
    with pytest.raises(lrpipe.ConfigError, match=message):
        read_config(write("top.yaml", "extends: base.yaml"))


def test_unset_removes_a_key_and_refuses_one_that_is_not_there():
    config = job(sample(), features=["a", "b"])
    found = json.loads(cli("check", config, "--unset", "features.b", "--json").stdout)
    assert [each["name"] for each in found["features"]] == ["a"]
    with pytest.raises(lrpipe.ConfigError, match=r"--unset features\.bb: the config does not set this"):
        lrpipe.run(config, unset=["features.bb"], track=False)


def test_a_variable_fills_in_a_path_and_one_that_is_not_set_is_named(monkeypatch, tmp_path):
    config = write("job.yaml", "target: y\nload:\n  path: ${LAKE}/sales.csv")
    with pytest.raises(lrpipe.ConfigError, match="LAKE"):
        read_config(config)
    monkeypatch.setenv("LAKE", "a lake")
    assert read_config(config).load.path == (str(tmp_path / "a lake/sales.csv"),)


def test_tags_reach_the_run_and_the_version():
    lrpipe.run(job(sample(), track={"register": "m", "tags": {"team": "pricing"}}), overrides={"track.tags.a.b": 7})
    for tags in (logged_runs()[0].data.tags, store().get_model_version("m", "1").tags):
        assert (tags["team"], tags["a.b"]) == ("pricing", "7")
