"""MLflow's UI in a real browser, as `lrpipe ui` starts it."""

import shutil
import subprocess

import pytest

import lrpipe
from tests.support import ROOT, free_port, serving

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_two_runs_are_listed_compared_and_their_report_opens():
    from playwright.sync_api import expect, sync_playwright

    results = [lrpipe.run(ROOT / f"configs/{name}.yaml") for name in ("housing", "housing_gd")]
    runs = [each.record for each in results]
    port = free_port()
    with (
        serving(["-m", "lrpipe", "ui", "--port", port], port, "/health", stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as driver,
    ):
        link = server.stdout.readline().split()[-1]
        assert link == f"http://127.0.0.1:{port}/#/experiments/{runs[0]['mlflow']['experiment_id']}/runs"
        page = driver.chromium.launch(executable_path=CHROMIUM, args=OFFLINE).new_page(
            viewport={"width": 1600, "height": 1000}
        )
        page.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        page.goto(link)
        for run in runs:
            expect(page.get_by_role("link", name=run["title"])).to_be_visible()
        page.screenshot(path="table.png")
        page.locator(".ag-header-select-all input:visible").first.click()
        page.get_by_role("button", name="Compare", exact=True).click()
        solvers = page.get_by_role("row").filter(has_text="fit.solver").first
        expect(solvers).to_contain_text("exact")
        expect(solvers).to_contain_text("gd")
        expect(page.get_by_role("row").filter(has_text="iterations").first).to_contain_text("baseline_mse")
        # Metrics' names and values are in separate grids.
        expect(page.get_by_text(str(results[1].metrics["iterations"]), exact=True).first).to_be_attached()
        page.screenshot(path="compare.png")
        page.goto(f"{link}/{runs[1]['mlflow']['run_id']}/artifacts/report.html")
        report = page.frame_locator("iframe")
        expect(report.get_by_role("heading", name="How well it predicts")).to_be_visible()
        expect(report.get_by_role("img", name="The descent's cost")).to_be_visible()
        page.screenshot(path="report.png")
