import psutil

import archlab
from archlab.backends.mlflow import views


def test_the_saved_view_shows_every_finished_run_and_the_compare_link_opens(quickstart, browser):
    results = archlab.load(quickstart.folder)
    with archlab.ui(quickstart.folder.parent) as links:
        sockets = [
            c
            for child in psutil.Process().children(recursive=True)
            if "python" in child.name()
            for c in child.net_connections()
        ]
        assert {c.laddr.ip for c in sockets if c.status == "LISTEN"} == {"127.0.0.1"}
        page = browser.new_page(viewport={"width": 1500, "height": 1600})
        page.set_default_timeout(90_000)
        page.goto(links["quickstart"])
        finished = int((results.trials["state"] == "complete").sum())
        scatter = page.locator(".js-plotly-plot", has_text="log10_params").first
        scatter.locator(".point").nth(finished - 1).wait_for(state="attached")
        assert scatter.locator(".point").count() == finished
        page.locator(".parcoords").first.wait_for(state="attached")

        page.goto(results.report.as_uri())
        link = page.get_attribute("a.compare", "href")
        page.goto(link.replace(views.LOCAL_SERVER, links["quickstart"].partition("/#")[0]))
        page.get_by_text(f"Comparing {len(results.front)} Runs").first.wait_for()
        page.close()
