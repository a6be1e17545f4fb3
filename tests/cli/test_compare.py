import json

import polars as pl

import lrpipe
from tests.support import cli, job, sample


def test_folders_ids_and_an_experiment_give_the_same_comparison():
    config = job(sample(), features=["a", "b", "g"])
    runs = [lrpipe.run(config), lrpipe.run(config, overrides={"features": ["a", "g"]})]
    found = json.loads(cli("compare", "job", "--json").stdout)
    assert json.loads(cli("compare", runs[0].folder, runs[1].record["mlflow"]["run_id"], "--json").stdout) == found
    assert found["settings"] == {"features": ["[a, b, g]", "[a, g]"]}
    assert found["metrics"]["test_rmse"] == {"values": [run.metrics["test_rmse"] for run in runs], "best": [0]}
    terms = {each["term"]: each for each in found["coefficients"]}
    assert list(terms)[:3] == ["(Intercept)", "a", "b"]
    assert terms["b"]["std_errors"] == [runs[0].coefficients["std_error"][2], None]
    screen = cli("compare", *(run.folder for run in runs)).stdout
    assert "+b" in screen and f"{runs[0].metrics['test_r2']:.4}*" in screen
    assert 'Did you mean "job"' in cli("compare", "jobs", code=3).stderr


def test_runs_on_other_data_or_other_rows_do_not_compare(fit):
    base = fit(sample(), split={}).folder
    others = {
        "used different data": fit(sample().with_columns(pl.col("a").reverse()), split={}),
        "held out different rows": fit(sample(), split={"seed": 1}),
    }
    for words, other in others.items():
        found = json.loads(cli("compare", base, other.folder, "--json").stdout)
        assert found["warnings"] == [f"The runs {words}, so their metrics do not compare."]
        assert found["metrics"]["test_r2"]["best"] == []


def test_a_record_that_lacks_a_key_is_refused_by_name(fit):
    folders = [fit(sample(60), features=["a"], split={"seed": seed}).folder for seed in (0, 1)]
    record = json.loads((folders[0] / "run.json").read_text())
    del record["data"]["fingerprint"]
    (folders[0] / "run.json").write_text(json.dumps(record))
    assert "run.json, data.fingerprint: field required" in cli("compare", *folders, code=3).stderr
