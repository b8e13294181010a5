import math
import re

import numpy as np
import pytest

import archlab
from archlab.studies.execution.job import Report
from archlab.workflows.report import publish
from tests.helpers import ablation, search

MARKUP = "</script><img src=x onerror=alert(1)>"
SPACE = [
    {
        "family": "wrn",
        "depth": [10, 16, 22],
        "k": {"min": 0.25, "max": 4.0, "log": True},
        "dropout": ["none", "head"],
    },
    {"family": "densenet", "depth": [7, 10, 13], "growth_rate": [4, 8, 16]},
]


@pytest.fixture
def opened(browser):
    """Opens a report once it is drawn. It must raise no error, and ask for nothing beyond itself."""
    faults, pages = [], []

    def opened(file, width=1200):
        page = browser.new_page(viewport={"width": width, "height": 900})
        page.on(
            "console", lambda message: message.type in ("error", "warning") and faults.append(message.text)
        )
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("request", lambda request: request.url != file.as_uri() and faults.append(request.url))
        page.goto(file.as_uri())
        for figure in page.locator("figure").all():
            figure.locator(".chart svg").wait_for()
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        pages.append(page)
        return page

    yield opened
    for page in pages:
        page.close()
    assert not faults


def test_a_search(simulated, runs, tmp_path, opened):
    usual = simulated.error
    troubles = {3: math.nan, 4: Report("failed", result={"error": MARKUP})}
    simulated.error = lambda job, epoch: (
        troubles.get(job.trial) or usual(job, epoch) + 4 * (job.network.dropout == "head")
    )
    images = np.random.default_rng(0).integers(0, 255, (3000, 8, 8), dtype=np.uint8)
    np.savez(tmp_path / "data.npz", x=images, y=np.array([MARKUP, "b"])[np.arange(3000) % 2])
    results = simulated.run(
        search(50, SPACE, name=MARKUP, data=tmp_path / "data.npz", trainer={"epochs": 6}), dir=runs
    )
    publish(results, print)
    page = opened(results.report)

    assert page.inner_text("h1") == MARKUP
    assert page.locator("img").count() == 0
    assert page.text_content("body").count(MARKUP) >= 4
    assert "stopped being finite" in page.inner_text("body")
    assert results.front["model"].iloc[-1] in page.locator(".cards > div").first.inner_text()
    names = {figure.get_attribute("data-name") for figure in page.locator("figure").all()}
    assert names == {"front", "curves", "growth", "knobs", "depth-width", "distributions"}
    for name in [*names, "front-latency"]:
        assert (results.folder / "figures" / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        assert (results.folder / "figures" / f"{name}.svg").read_text().startswith("<svg")

    front = page.locator("figure").first
    front.locator('.mark-symbol.role-mark path[stroke="#222"]').last.hover()
    page.locator("#vg-tooltip-element", has_text=results.front["model"].iloc[-1]).wait_for()
    assert "depth=" in page.inner_text("#vg-tooltip-element")
    for button, title in [("MACs", "MACs"), ("Latency", "batch 1"), ("Training time", "Training time (s)")]:
        front.get_by_role("button", name=button).click()
        front.locator(".role-axis-title", has_text=title).wait_for()

    page.locator(".sortable").get_by_role("button", name="Val error %").click()
    assert page.locator(".sortable tbody td:first-child").all_inner_texts() == [
        str(n) for n in results.front["trial"][::-1]
    ]
    opened(results.report, width=380)


def test_one_trial_and_none(simulated, runs, opened):
    results = simulated.run(search(1), dir=runs)
    publish(results, print)
    assert opened(results.report).locator(".sortable tbody tr").count() == 1
    (results.folder / "record.jsonl").write_text("")
    publish(archlab.load(results.folder), print)
    assert "No trial has finished yet" in opened(results.report).inner_text("body")


def test_an_ablation_whole_and_half_done(inline, runs, opened):
    study = ablation(
        design="factorial",
        vary={"k": [0.5], "dropout": ["head"]},
        arms={MARKUP: {"trainer.lr": 1e12}},
        seeds=2,
        margin=1,
    )
    results = inline.run(study | {"diagnostics": True}, dir=runs)
    publish(results, print)
    page = opened(results.report)
    names = [figure.get_attribute("data-name") for figure in page.locator("figure").all()]
    assert names == ["forest", "val_error", "train_error", "responses", "initial_gradients", "gradients"]
    assert page.locator('figure >> nth=0 >> .mark-symbol.role-mark path[stroke="#333"]').count() == 8
    assert re.search(re.escape(MARKUP) + r".*2 diverged", page.inner_text("table >> nth=0"))
    assert "k=0.5 x dropout=head" in page.inner_text("body")
    opened(results.report, width=380)

    log = results.folder / "record.jsonl"
    for lines, left in ((6, 9), (1, 10)):
        log.write_text("".join(log.read_text().splitlines(keepends=True)[:lines]))
        publish(archlab.load(results.folder), print)
        assert f"Unfinished: {left} runs of 10" in opened(results.report).inner_text("body")


def test_only_studies_on_the_same_split_share_a_front(simulated, runs, opened):
    changes = [{}, {"space.0.k": [1, 2]}, {"data.seed": 1}]
    folders = [
        simulated.run(search(4, name=f"s{n}"), dir=runs, set=change).folder
        for n, change in enumerate(changes)
    ]
    page = opened(archlab.report(*folders, simulated.run(ablation(), dir=runs).folder))
    assert page.locator("h2.major").all_inner_texts() == ["s0 and s1", "s2", "a"]
    assert set(page.locator(".sortable >> nth=0 >> tbody td:first-child").all_inner_texts()) == {"s0", "s1"}
