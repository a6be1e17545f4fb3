"""What earlier releases stored must keep opening. Add a folder for each new format, and never edit one."""

import json
import shutil

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import lrpipe
from lrpipe.model.storage import FORMAT
from tests.support import ROOT, cli, logged_runs

FOLDERS = [ROOT / f"tests/fixtures/format-{number}" for number in range(1, FORMAT + 1)]
every_format = pytest.mark.parametrize("folder", FOLDERS, ids=lambda path: path.name)


@every_format
def test_a_folder_holds_a_model_of_the_format_that_it_is_named_for(folder):
    stored = json.loads((folder / "run/model.json").read_text())
    assert folder.name == f"format-{stored['format']}"


@every_format
def test_a_stored_model_scores_as_the_fit_that_it_holds(folder):
    data = pl.read_csv(folder / "data.csv").with_row_index("row")
    held_out = pl.read_parquet(folder / "run/predictions.parquet")["row"].to_list()
    for _, rows in data.group_by("store"):
        train = rows.filter(~pl.col("row").is_in(held_out))
        filled, train = (
            each.with_columns(pl.col("a").fill_null(train["a"].mean())).to_pandas() for each in (rows, train)
        )
        reference = smf.wls("np.log(y) ~ a * g + I(a**2)", train, weights=train.w).fit()
        band = np.exp(reference.get_prediction(filled, weights=filled.w).summary_frame())
        band["mean"] *= np.average(np.exp(reference.resid), weights=train.w)
        scored = lrpipe.load_model(folder / "run/model.json").predict(rows)
        assert_allclose(
            scored.select("prediction", "lower", "upper"), band[["mean", "obs_ci_lower", "obs_ci_upper"]], rtol=1e-8
        )


@every_format
def test_a_stored_run_folder_syncs_compares_and_reruns(folder):
    shutil.copytree(folder / "run", "old")
    cli("sync", "old", env={"MLFLOW_TRACKING_URI": "sqlite:///mlflow.db"})
    stored = json.loads((folder / "run/metrics.json").read_text())
    assert logged_runs(folder.name)[0].data.metrics["test_r2"] == stored["test_r2"]
    new = lrpipe.run("old/config.yaml", folder / "data.csv", track=False)
    assert new.metrics["test_r2"] == pytest.approx(stored["test_r2"])
    assert json.loads(cli("compare", "old", new.folder, "--json").stdout)["comparable"]


def test_a_stored_model_with_curves_and_calibrated_intervals_scores_as_when_it_was_saved():
    folder = ROOT / "tests/fixtures/format-2/curves"
    saved = pl.read_csv(folder / "data.csv")
    columns = ["prediction", "lower", "upper", "base", "effect_x", "effect_x:w"]
    model = lrpipe.load_model(folder / "model.json")
    assert_allclose(model.predict(saved.drop(columns), explain=True).select(columns), saved.select(columns), rtol=1e-8)
    assert model.as_evaluated().layout.basis.named["x"].knots != model.layout.basis.named["x"].knots


@pytest.mark.parametrize("name", ["panel", "quantile"])
def test_stored_absorbed_effects_and_quantiles_score_as_when_they_were_saved(name):
    folder = ROOT / "tests/fixtures/format-2" / name
    saved, columns = pl.read_csv(folder / "data.csv"), ["prediction", "lower", "upper"]
    model = lrpipe.load_model(folder / "model.json")
    assert_allclose(model.predict(saved.drop(columns)).select(columns), saved.select(columns), rtol=1e-8)
    assert model.loss.aim == ("the 0.9 quantile" if name == "quantile" else "the mean")
