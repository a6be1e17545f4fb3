"""The repository as a newcomer gets it: DVC, the nightly job, the wheel and the docs' examples."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import polars as pl
import pytest

import lrpipe
from lrpipe import limits
from tests.support import ROOT, logged_runs, store, write

BIN = Path(sys.executable).parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def shell(command, code=0, **options):
    options.setdefault("env", os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"})
    done = subprocess.run(["/bin/sh", "-ec", command], capture_output=True, text=True, **options)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


def copy(*names):
    for name in names:
        ignored = shutil.ignore_patterns("__pycache__", "work", "tmp", "cache")
        shutil.copytree(ROOT / name, name, ignore=ignored) if (ROOT / name).is_dir() else shutil.copy(ROOT / name, name)


def test_dvc_runs_every_config_and_then_skips_what_has_not_changed(monkeypatch, tmp_path):
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "site"))
    copy("configs", "data", ".dvc", "dvc.yaml", ".gitignore")
    shell("git init -q && dvc repro")
    assert {path.parent.name for path in Path("out").glob("*/model.json")} == {
        path.stem for path in Path("configs").iterdir()
    }
    write("configs/textbook.yaml", Path("configs/textbook.yaml").read_text() + "fit: {intercept: false}\n")
    assert re.findall(r"Running stage '(.*)'", shell("dvc repro")) == ["fit@textbook"]
    assert "test_r2" in shell("dvc metrics show --json")
    assert "history.csv" in shell("dvc plots show --json")


def test_the_nightly_job_runs_for_the_date_that_it_is_given_in_an_empty_environment():
    copy("pipelines", "data")
    os.symlink(sys.prefix, ".venv")
    script, work = Path("pipelines/nightly/run.sh").absolute(), Path("pipelines/nightly/work").absolute()
    sales = pl.read_csv("data/housing.csv")

    def champion_after(command, code=0):
        shell(command, env={}, cwd="/", code=code)
        return store(f"sqlite:///{work}/mlflow.db").get_model_version_by_alias("house-prices", "champion")

    assert champion_after(f"{script} 2010-06-30").tags["lrpipe.as_of"] == "2010-06-30"
    june = sales.filter(pl.col("sale_date") == "2010-06-01", pl.col("living_area") <= 4000)
    expected = lrpipe.load_model(next(work.glob("runs/nightly/*"))).predict(june)
    scored = pl.read_parquet(work / "scored/sale_date=2010-06-01/predictions.parquet")
    assert scored["prediction"].to_list() == pytest.approx(expected["prediction"].to_list())
    (evaluation,) = logged_runs("house-prices-evaluations", f"sqlite:///{work}/mlflow.db")
    assert evaluation.data.metrics["test_bias"] == pytest.approx((expected["prediction"] - june["price"]).mean())

    # The crontab line gives no date. The sales ended long ago, so there is nothing to score, and the gate still bites.
    write("data/housing.csv", sales.with_columns(pl.col("price").reverse()).write_csv())
    line = Path("pipelines/nightly/crontab").read_text().splitlines()[-1]
    command = line.split(maxsplit=5)[5].replace("/opt/lrpipe", shlex.quote(str(Path.cwd())))
    assert int(champion_after(command, code=5).version) == 1
    assert "Nothing was judged" in Path("pipelines/nightly/nightly.log").read_text()


def test_the_monthly_job_forecasts_from_the_date_that_it_is_given():
    copy("pipelines", "configs", "data")
    os.symlink(sys.prefix, ".venv")
    for day in ("2006-12-31", "2007-01-31"):
        shell(f"{Path('pipelines/monthly/run.sh').absolute()} {day}", env={}, cwd="/")
    found = pl.read_csv("pipelines/monthly/work/forecasts/2007-01-31.csv")
    assert (found.height, found["month"].min(), found["month"].max()) == (14 * 12, "2007-02-01", "2008-01-01")


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_the_systemd_units_are_valid():
    for unit in ROOT.glob("pipelines/nightly/lrpipe-nightly.*"):
        write(unit.name, unit.read_text().replace("/opt/lrpipe", str(ROOT)))
    assert "lrpipe-nightly" not in shell("systemd-analyze verify ./lrpipe-nightly.service ./lrpipe-nightly.timer 2>&1")


def test_the_wheel_works_outside_the_checkout():
    copy("lrpipe", "pyproject.toml", "README.md", "LICENSE")
    shell("python -m build --wheel --no-isolation --outdir dist . && rm -r lrpipe build")
    with zipfile.ZipFile(next(Path("dist").iterdir())) as wheel:
        wheel.extractall("site")
    assert Path("site/lrpipe/py.typed").exists()
    # Without the site module, the checkout's editable install is out of sight.
    libraries, config = (
        shlex.quote(str(path)) for path in (Path(pl.__file__).parents[1], ROOT / "configs/textbook.yaml")
    )
    found = shell(f"PYTHONPATH=site:{libraries} python -S -m lrpipe run {config}")
    assert "MLflow: run" in found


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_the_docs_examples_run_and_their_links_lead_somewhere(page):
    """`sh` and `python` blocks run in order. A `yaml` block that starts with a file's name is saved as that."""
    copy("configs", "data")
    text = page.read_text(encoding="utf-8")
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        assert language in ("sh", "python", "yaml", "console"), "an example in this language would not be run"
        if language == "yaml":
            write(re.match(r"# (\S+\.yaml)", block)[1], block)
        elif language in ("sh", "python"):
            shell(block if language == "sh" else f"python {write('example.py', block)}")
    for link in re.findall(r"\]\(([^)#]+)", text):
        assert (page.parent / link).exists(), link


LIMIT_ROWS = {
    "LEVELS": "Levels of a category that has a coefficient for each, after `min_count`",
    "ABSORBED_LEVELS": "Levels of any category",
    "ABSORBED_CELLS": "Absorbed levels × terms",
    "CLUSTER_CELLS": "Clusters × terms, or for HAC times × terms",
    "TERMS": "Terms, counting every level",
    "DEGREE": "Polynomial degree",
    "GROUP_CELLS": "Groups × terms²",
    "FOLD_CELLS": "Folds × terms²",
    "HORIZON": "A forecast's horizon",
    "HISTORY_CELLS": "A forecast's series × steps × (1 + features)",
    "KNOWN_LEVELS": "Levels of a forecast's feature",
    "SLICES": "Values of a column in `evaluate.slices`",
    "PARTITIONS": "Partitions that one `predict` writes",
    "FOLDS": "Folds",
    "CANDIDATES": "Candidates in a search",
    "CONFIG_BYTES": "A config's size",
    "CONFIG_VALUES": "A config's values, with aliases expanded",
    "CONFIG_DEPTH": "A config's nesting",
    "LINE_BYTES": "One line of a text file",
    "WORKBOOK_BYTES": "A workbook, unpacked",
    "WORKBOOK_CELLS": "A sheet's used range",
}


def test_the_docs_give_each_limit_a_row_with_its_figure():
    text = (ROOT / "docs/limits.md").read_text(encoding="utf-8").partition("\n## ")[0]
    rows = re.findall(r"^\| (.+) \| (\d.*?)(?: bytes| cells)? \|$", text, re.MULTILINE)
    enforced = [(LIMIT_ROWS[name], f"{value:,}") for name, value in vars(limits).items() if name.isupper()]
    assert sorted(rows) == sorted(enforced)
