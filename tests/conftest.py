import os
import shutil
from contextlib import chdir, nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

import archlab.backends.mlflow  # turns off telemetry ahead of any test's own import
import archlab.backends.ray  # noqa: F401
from archlab.trainers import devices

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["ARCHLAB_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("MLFLOW_TRACKING_URI", None)


@pytest.fixture(scope="session", autouse=True)
def private_folder(tmp_path_factory):
    """Away from the checkout, whose `runs` may hold a study that `plan` would find."""
    with chdir(tmp_path_factory.mktemp("here")):
        yield


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    from archlab.backends.mlflow import store

    folder = tmp_path_factory.mktemp("store")
    store.create_database(folder)
    return folder / store.DATABASE


@pytest.fixture
def runs(tmp_path, empty_store) -> Path:
    """A folder for studies, with MLflow's slow first migration already done."""
    (tmp_path / "runs").mkdir()
    shutil.copy(empty_store, tmp_path / "runs")
    return tmp_path / "runs"


@pytest.fixture
def inline(monkeypatch):
    """Trains in this process, one trial at a time, and skips the report: all of a study but Ray."""
    from tests.helpers import run_inline

    monkeypatch.setattr(
        "archlab.backends.ray.executor.connect",
        lambda *_: nullcontext(SimpleNamespace(run=run_inline, devices=[devices.cpu()])),
    )
    monkeypatch.setattr("archlab.dashboards.report.files.write", lambda results: [])


@pytest.fixture
def simulated(inline, monkeypatch):
    """As `inline`, with made-up errors in place of training. Set `.error` to choose them."""
    from tests.helpers import Simulation

    simulation = Simulation()
    monkeypatch.setattr("archlab.trainers.timing.latency_ms", simulation.latency)
    monkeypatch.setattr(
        "archlab.studies.execution.job.Job.run", lambda job, *rest: simulation.run(job, *rest)
    )
    return simulation


@pytest.fixture(scope="session")
def browser():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        # Every name but loopback fails to resolve, so that neither the browser nor a page can reach out.
        flags = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=program, args=flags)
