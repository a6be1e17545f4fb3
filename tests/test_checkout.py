"""The repository as a newcomer gets it: DVC, the nightly job, the wheel and the docs' examples."""

import json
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
from tests.support import ROOT, store, write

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


def test_the_crontab_line_runs_three_nights_of_growing_data_in_an_empty_environment():
    copy("pipelines")
    os.symlink(sys.prefix, ".venv")
    line = Path("pipelines/nightly/crontab").read_text().splitlines()[-1]
    command = line.split(maxsplit=5)[5].replace("/opt/lrpipe", shlex.quote(str(Path.cwd())))
    sales, work = pl.read_csv(ROOT / "data/housing.csv").sort("sale_date"), Path("pipelines/nightly/work").absolute()
    registry, champion = None, None
    for night, count in enumerate((1500, 2200, 2930), 1):
        write("data/housing.csv", sales.head(count).sample(fraction=1, shuffle=True, seed=night).write_csv())
        shell(command, env={}, cwd="/")
        record = json.loads(max(work.glob("runs/nightly/*/run.json"), key=os.path.getmtime).read_text())
        errors = record["promotion"].get("comparison")
        if errors is None or errors["new_mse"] <= errors["holder_mse"]:
            champion, model = night, lrpipe.load_model(max(work.glob("runs/nightly/*"), key=os.path.getmtime))
        registry = registry or store(f"sqlite:///{work}/mlflow.db")
        assert (errors is None, int(registry.get_registered_model("house-prices").aliases["champion"])) == (
            night == 1,
            champion,
        )
        expected = model.predict(pl.read_csv("data/housing.csv"))["prediction"].to_list()
        assert pl.read_parquet(work / "scored.parquet")["prediction"].to_list() == pytest.approx(expected)
    write("data/housing.csv", sales.with_columns(pl.col("price").reverse()).write_csv())
    shell(command, env={}, cwd="/", code=5)
    assert int(registry.get_registered_model("house-prices").aliases["champion"]) == champion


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
    "LEVELS": "Levels of one category, before pooling",
    "TERMS": "Terms, counting every level",
    "DEGREE": "Polynomial degree",
    "SUMMARY_CELLS": "Groups × folds × terms², and clusters × terms",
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
    text = (ROOT / "docs/limits.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (.+) \| (\d.*?)(?: bytes| cells)? \|$", text, re.MULTILINE)
    enforced = [(LIMIT_ROWS[name], f"{value:,}") for name, value in vars(limits).items() if name.isupper()]
    assert sorted(rows) == sorted(enforced)
