"""Puts right what a killed driver left, and rebuilds MLflow's view from the record."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from archlab.backends.mlflow.background import Publish, mirrored, tracking_uri
from archlab.studies.results import Results
from archlab.studies.storage import manifest as manifests
from archlab.studies.storage import record as records


def mend(
    folder: Path, note: Callable[[str], None], publish: Publish = lambda _: [], local: bool = False
) -> None:
    """A study that is running, or can't be written to, is only published.

    A folder may come from someone else, so the server that it names is used only if the
    environment names the same one. With `local`, the `mlflow.db` beside it is used in any case.
    """
    manifest = manifests.read(folder)
    with ExitStack() as stack:
        try:
            stack.enter_context(records.locked(folder, wait=0))
            record = stack.enter_context(records.writing(folder))
        except (records.Busy, OSError):
            publish(Results.read(folder))
            return
        uri = None if local or manifest.tracking_uri is None else tracking_uri(manifest.tracking_uri)
        if uri and uri != tracking_uri(None):
            publish(Results(record, manifest))
            return
        with mirrored(record, manifest, uri, note) as mirror:
            pass
        mirror.attach(publish(Results(record, manifest)))
