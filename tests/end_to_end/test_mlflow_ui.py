import signal
from contextlib import closing
from http.client import HTTPConnection
from itertools import takewhile
from urllib.parse import urlsplit

import psutil

import archlab
from archlab.backends.mlflow import views
from tests.helpers import alive, free_port, search, start, wait_for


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
        server = urlsplit(links["quickstart"]).netloc
        for host, origin, status in [
            ("localhost:8080", "http://localhost:8080", 200),  # through a tunnel
            (server, "http://127.0.0.1:1", 403),
            ("example.org", "http://example.org", 403),
        ]:
            with closing(HTTPConnection(server)) as connection:
                headers = {"Host": host, "Origin": origin, "Content-Type": "application/json"}
                connection.request(
                    "POST", "/api/2.0/mlflow/experiments/search", '{"max_results": 1}', headers
                )
                assert connection.getresponse().status == status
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


def test_a_damaged_study_is_left_out_and_the_server_ends_with_its_terminal(simulated, runs):
    for name in "ab":
        simulated.run(search(1, name=name), dir=runs)
    (runs / "a" / "study.json").write_text("{")
    with start("ui", runs, "--port", free_port()) as command:
        said = "".join(takewhile(lambda line: "Ctrl-C" not in line, command.stdout))
        servers = psutil.Process(command.pid).children(recursive=True)
        command.send_signal(signal.SIGHUP)
    assert "study.json is damaged" in said and "b: http://127.0.0.1" in said and servers
    wait_for(lambda: not alive(servers))
