import os
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from hypothesis import settings

import archlab.backends.mlflow  # turns off telemetry ahead of any test's own import
import archlab.backends.ray
from archlab import api
from archlab.studies.execution.executor import in_process
from tests.helpers import Simulation, Studies

# Tests train in float32 on any CPU, unless they ask for another precision. Set this to ALL to test native bf16.
os.environ.setdefault("ONEDNN_MAX_CPU_ISA", "AVX2")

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
def inline():
    """Its `run` trains in this process, and writes no report."""
    return Studies(in_process)


@pytest.fixture
def no_ray(monkeypatch):
    """For the manual's examples, which call `archlab.run` themselves."""
    monkeypatch.setattr(
        archlab, "run", lambda *args, **options: api.run(*args, **options | {"in_process": True})
    )


@pytest.fixture
def simulated(monkeypatch):
    """As `inline`, with made-up errors in place of training. Set `.error` to choose them."""
    simulation = Simulation()
    monkeypatch.setattr("archlab.trainers.timing.latency_ms", simulation.latency)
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
