"""Serves MLflow's UI on loopback."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from archlab.backends.mlflow import store
from archlab.errors import InputError, StudyError

HOST = "127.0.0.1"
FIRST_PORT = 5000
START_SECONDS = 120
_SETTINGS = {
    "MLFLOW_SERVER_ALLOWED_HOSTS": f"localhost,localhost:*,{HOST},{HOST}:*"
}  # a tunnel has its own port
_SETTINGS |= {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_ENABLE_AI_GATEWAY": "false"}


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
def running(runs: Path, port: int) -> Iterator[subprocess.Popen[bytes]]:
    """A server that is ready for requests, and is stopped with all its processes afterwards."""
    store.create_database(runs)
    command = [sys.executable, "-m", "archlab.backends.mlflow.app", HOST, str(port)]
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_SERVER_")}
    stores = dict.fromkeys(
        ("_MLFLOW_SERVER_FILE_STORE", "_MLFLOW_SERVER_REGISTRY_STORE"), store.local_uri(runs)
    )
    with tempfile.TemporaryDirectory() as scratch, (Path(scratch) / "log").open("w+") as log:
        settings = inherited | _SETTINGS | stores | {"_MLFLOW_SERVER_ARTIFACT_ROOT": scratch}
        process = subprocess.Popen(
            command, cwd=scratch, env=settings, stdin=subprocess.PIPE, stdout=log, stderr=log
        )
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
    process.communicate()
