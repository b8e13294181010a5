"""Puts right what a killed driver left, and rebuilds MLflow's view from the record."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from archlab.studies import manifest as manifests
from archlab.studies import record as records
from archlab.studies.mlflow.background import mirrored, tracking_uri


def mend(folder: Path, note: Callable[[str], None], local: bool = False) -> None:
    """Does nothing to a study that is running, or that can't be written to.

    A folder may come from someone else, so the server that it names is used only if the
    environment names the same one. With `local`, the folder's own `mlflow.db` is used in any case.
    """
    manifest = manifests.read(folder)
    uri = tracking_uri(None)
    with (
        suppress(records.Busy, PermissionError),
        records.locked(folder, wait=0),
        records.writing(folder) as record,
    ):
        if local or manifest.tracking_uri is None:
            uri = None
        elif uri is None or tracking_uri(manifest.tracking_uri) != uri:
            return
        with mirrored(record, manifest, uri, note):
            pass
