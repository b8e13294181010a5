"""Runs the mirror in a thread, so that a slow or absent MLflow never holds up a trial."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from archlab.backends.mlflow import views
from archlab.errors import redact, without_secrets
from archlab.processes import environment
from archlab.studies.results import Results
from archlab.studies.storage import Manifest, Record

if TYPE_CHECKING:
    from archlab.backends.mlflow.mirror import Mirror

EVERY_SECONDS = 3
PATIENCE_SECONDS = 4  # at the end of a study that was stopped
LAST_TRIES = 3
# A request that MLflow retried could create a run twice. The mirror retries after looking at what arrived.
_HTTP = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "20"}
_SUPPORTED = r"(https?|(sqlite|postgresql|mysql|mssql)(\+\w+)?)://"


def tracking_uri(written: str | None, note: Callable[[str], None] = lambda _: None) -> str | None:
    """The study's own server, else the environment's. The environment may supply a stored one's password."""
    ambient = os.environ.get("MLFLOW_TRACKING_URI", "")
    uri = ambient if not written or without_secrets(ambient) == written else written
    if uri and not re.match(_SUPPORTED, uri):
        note(
            f"The tracking URI {without_secrets(uri)} is not supported; write one that starts with http://, https:// "
            f"or an SQL database's name. This study logs to {views.DATABASE} beside its folder"
        )
        return None
    # With its odd characters escaped, a password is one word, in the URI and in any message that quotes it.
    return re.sub(r"(?s)(?<=://).*(?=@)", lambda user: quote(user[0], safe=":%"), uri, count=1) or None


def _no_retries() -> AbstractContextManager[None]:
    return environment({name: os.environ.get(name, value) for name, value in _HTTP.items()})


@contextmanager
def preparing() -> Iterator[None]:
    """Load MLflow and make its empty store in a thread, while the block waits for something else."""
    with ThreadPoolExecutor(1, "mlflow") as thread:  # a fault shows again when the mirror starts
        thread.submit(lambda: import_module("archlab.backends.mlflow.store").empty_database())
        yield


@contextmanager
def mirrored(
    record: Record, manifest: Manifest, uri: str | None, note: Callable[[str], None]
) -> Iterator["_Follower"]:
    """Keep MLflow up with the record, and send the rest and the summaries on the way out."""
    follower = _Follower(record, manifest, uri, note)
    thread = threading.Thread(target=follower.follow, name="mlflow", daemon=True)
    patience: float | None = PATIENCE_SECONDS
    try:
        with _no_retries():
            thread.start()
            try:
                yield follower
                patience = None
            finally:
                follower.closing.set()
                thread.join(patience)
    finally:
        if thread.is_alive() or follower.failure:
            why = f" ({follower.failure})" if follower.failure else ""
            note(f"MLflow is not up to date{why}. Nothing is lost: running the study again sends the rest")


class _Follower:
    def __init__(
        self, record: Record, manifest: Manifest, uri: str | None, note: Callable[[str], None]
    ) -> None:
        self.record, self.manifest, self.uri, self.note = record, manifest, uri, note
        self.closing = threading.Event()
        self.mirror: Mirror | None = None
        self.failure = ""

    def follow(self) -> None:
        while not self.closing.is_set():
            was_failing = self.failure
            self._attempt(last=False)
            if self.failure and not was_failing:
                problem = "can't be reached" if self.uri else "can't be written"
                self.note(f"MLflow {problem} ({self.failure}); the study goes on, and catches it up")
            self.closing.wait(EVERY_SECONDS)
        for pause in range(LAST_TRIES):
            time.sleep(pause)
            self._attempt(last=True)
            if not self.failure:
                return

    def attach(self, files: list[Path]) -> None:
        try:
            if self.mirror:
                with _no_retries():
                    self.mirror.attach(files)
                if files and not self.uri:
                    views.remember(self.record.folder, stamp=views.stamp_of(self.record.folder))
        except Exception as error:
            self.note(f"The report could not be stored in MLflow ({_brief(error)})")

    def _attempt(self, last: bool) -> None:
        try:
            from archlab.backends.mlflow.mirror import Mirror

            self.mirror = self.mirror or Mirror(self.record, self.manifest, self.uri)
            self.mirror.send(self.record.trials)
            if last:
                self.mirror.summarise(Results(self.record, self.manifest))
            self.failure = ""
        except Exception as error:  # whatever went wrong, the next attempt starts from what the store holds
            self.mirror = None
            self.failure = _brief(error)


def _brief(error: Exception) -> str:
    return redact(f"{type(error).__name__}: {error}".splitlines()[0])[:200]
