"""The report and MLflow's pages in a real browser."""

import shutil
import subprocess

import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

import lrpipe
from tests.support import ROOT, answers, free_port, job, sample, serving

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
VIEW = "?workflowType=machine_learning"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")


@pytest.fixture
def page():
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        opened = browser.new_page(viewport={"width": 1600, "height": 1000})
        opened.set_default_timeout(30_000)
        expect.set_options(timeout=30_000)
        yield opened


def see_plot(page, run_page):
    page.goto(f"{run_page}/artifacts/plots/predicted.svg{VIEW}")
    image = page.get_by_role("img", name="plots/predicted.svg")
    expect(image).to_be_visible()
    assert min(image.bounding_box()[side] for side in ("width", "height")) > 250
    page.screenshot(path="plot.png")


def test_two_runs_are_listed_compared_and_their_report_opens(page):
    results = [lrpipe.run(ROOT / f"configs/{name}.yaml") for name in ("housing", "housing_gd")]
    runs, port = [each.record for each in results], free_port()
    with serving(["-m", "lrpipe", "ui", "--port", port], stdout=subprocess.PIPE, text=True) as server:
        link = server.stdout.readline().split()[-1]
        assert answers(port, "/health")
        table = f"http://127.0.0.1:{port}/#/experiments/{runs[0]['mlflow']['experiment_id']}/runs"
        assert link == table + VIEW
        page.goto(link)
        for run in runs:
            expect(page.get_by_role("link", name=run["title"])).to_be_visible()
        page.locator(".ag-header-select-all input:visible").first.click()
        page.get_by_role("button", name="Compare", exact=True).click()
        solvers = page.get_by_role("row").filter(has_text="fit.solver").first
        expect(solvers).to_contain_text("exact")
        expect(solvers).to_contain_text("gd")
        expect(page.get_by_role("row").filter(has_text="iterations").first).to_contain_text("baseline_mse")
        # Metrics' names and values are in separate grids.
        expect(page.get_by_text(str(results[1].metrics["iterations"]), exact=True).first).to_be_attached()
        page.goto(f"{table}/{runs[1]['mlflow']['run_id']}/artifacts/report.html")
        report = page.frame_locator("iframe")
        expect(report.get_by_role("heading", name="Is it good?")).to_be_visible()
        expect(report.get_by_role("img", name="The descent's cost")).to_be_visible()
        see_plot(page, f"{table}/{runs[0]['mlflow']['run_id']}")


def test_a_server_shows_outcomes_reasons_and_plots(page, mlflow_server):
    track, odd = {"uri": mlflow_server, "register": "shown", "promote": "champion"}, "<b>*x*</b> [y](z)"
    good = lrpipe.run(job(sample().with_columns(pl.col("a").alias(odd)), name="shown", track=track)).record["mlflow"]
    lrpipe.run(job(name="shown", features=["a"], track=track))
    with pytest.raises(lrpipe.GateError):
        lrpipe.run(job(name="shown", track=track, evaluate={"gates": {"test_r2": {"min": 0.99}}}))
    with pytest.raises(lrpipe.DataError):
        lrpipe.run(job(name="shown", track=track, features=[f"a column that is not there {at}" for at in range(9)]))
    table = f"{mlflow_server}/#/experiments/{good['experiment_id']}/runs"
    page.goto(table + VIEW)
    for mark in ("★", "✗ gate"):
        expect(page.get_by_role("link", name=mark)).to_be_visible()
    page.screenshot(path="table.png")
    page.locator(".ag-row[row-index='0'] a").first.click()
    expect(page.get_by_text("a column that is not there").first).to_be_visible()
    box = page.locator("p", has_text="a column that is not there").first.bounding_box()
    assert box["x"] + box["width"] <= 1600
    page.screenshot(path="failed.png")
    page.goto(f"{table}/{good['run_id']}{VIEW}")
    expect(page.get_by_text("Promoted to champion: shown@champion had no holder yet.")).to_be_visible()
    expect(page.locator("p", has_text=f'a mix of other terms: "{odd}"')).to_be_visible()
    page.screenshot(path="run.png")
    see_plot(page, f"{table}/{good['run_id']}")
    page.goto(f"{mlflow_server}/#/models/shown")
    for start in ("Promoted to champion:", "Not promoted: held-out"):
        expect(page.get_by_text(start).first).to_be_visible()
    page.screenshot(path="versions.png")


def test_a_phone_shows_the_coefficients_numbers(page):
    result = lrpipe.run(ROOT / "configs/housing.yaml", track=False)
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto((result.folder / "report.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    cells = page.get_by_role("row").filter(has_text="living_area^2").get_by_role("cell")
    for text in ("0.0182", "0.003385", "<0.0001"):
        box = cells.filter(has_text=text).first.bounding_box()
        assert 0 < box["x"] < box["x"] + box["width"] <= 390


def test_long_names_are_drawn_whole_and_inside_their_charts(page, fit):
    names = {
        "a": "AVERAGE_MONTHLY_WAREHOUSE_TEMPERATURE_IN_WINTER",
        "b": "東京都千代田区にある本店の一日あたりの来客数",
    }
    page.goto((fit(sample().rename(names)).folder / "report.html").as_uri())
    outside = """texts => texts.filter(text => {
        const own = text.getBoundingClientRect(), chart = text.ownerSVGElement.getBoundingClientRect();
        return own.width && (own.left < chart.left - 1 || own.right > chart.right + 1);
    }).map(text => text.textContent)"""
    assert page.locator("svg text").evaluate_all(outside) == []
    drawn = "".join(page.get_by_role("img", name="Importance").locator("text").all_text_contents())
    assert all(name in drawn for name in names.values())
