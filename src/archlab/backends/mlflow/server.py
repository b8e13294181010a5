"""Serves MLflow's UI for a folder of studies, on loopback."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from archlab.backends.mlflow import store, views
from archlab.errors import InputError, StudyError
from archlab.studies.storage import manifest as manifests
from archlab.workflows.report import mend

HOST = "127.0.0.1"
FIRST_PORT = 5000
START_SECONDS = 120
_LEAN = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_ENABLE_AI_GATEWAY": "false"}


@contextmanager
def serving(path: Path, port: int | None, note: Callable[[str], None]) -> Iterator[dict[str, str]]:
    """Bring the folder's store up to date and serve it. Yields each study's link, the latest first."""
    one = manifests.exists(path)
    runs = path.resolve().parent if one else path
    files = [path / manifests.FILE] if one else list(runs.glob(f"*/{manifests.FILE}"))
    if not files:
        raise InputError(f"{path} holds no study; give the folder that `archlab run` wrote to")
    port = choose_port(port)
    links = {}
    for folder in (file.parent for file in sorted(files, key=lambda file: -file.stat().st_mtime)):
        mend(folder, note, local=True)
        name = manifests.read(folder).name
        experiment = store.experiment_id(store.connect(runs, None), name, folder / "mlflow")
        links[name] = views.charts(f"http://{HOST}:{port}", experiment)
    with server(runs, port):
        yield links


def choose_port(asked: int | None) -> int:
    for port in [asked] if asked else range(FIRST_PORT, FIRST_PORT + 100):
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                probe.bind((HOST, port))
                return port
            except OSError as error:
                reason = error.strerror
    raise InputError(f"port {port} can't be used ({reason}); choose another with --port, or leave it out")


@contextmanager
def server(runs: Path, port: int) -> Iterator[subprocess.Popen[bytes]]:
    """A server that is ready for requests, and is stopped with all its processes afterwards."""
    store.create_database(runs)
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "server",
        "--host",
        HOST,
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    command += [
        "--allowed-hosts",
        f"localhost:{port},{HOST}:{port}",
        "--backend-store-uri",
        store.local_uri(runs),
    ]
    with tempfile.TemporaryDirectory() as scratch, (Path(scratch) / "log").open("w+") as log:
        process = subprocess.Popen(command, cwd=scratch, env=os.environ | _LEAN, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + START_SECONDS
            while not _listening(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise StudyError(f"MLflow's server did not start:\n{log.read()[-2000:]}")
                time.sleep(0.1)
            yield process
        finally:
            _stop(process)


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _stop(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        family = [*psutil.Process(process.pid).children(recursive=True), psutil.Process(process.pid)]
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()
