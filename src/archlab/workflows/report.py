"""Puts right what a killed driver left, and rebuilds the views of a study from its record."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from archlab.backends.mlflow import views
from archlab.backends.mlflow.background import mirrored, tracking_uri
from archlab.studies.results import Results
from archlab.studies.storage import manifest as manifests, record as records

Note = Callable[[str], None]
Publish = Callable[[Results], list[Path]]  # gives the files to keep in MLflow


def publish(results: Results, note: Note) -> list[Path]:
    from archlab.dashboards.report import files

    results.write_tables()
    files.write(results, note)
    return [results.report, results.folder / manifests.FILE, results.folder / "trials.csv"]


def status(folder: Path, note: Note) -> Results:
    if (results := Results.read(folder)).progress.states["running"] or results.record.damage:
        refresh(folder, note)
        return Results.read(folder)
    return results


def report(folders: Sequence[Path], out: str | Path | None, note: Note) -> Path:
    for folder in folders:
        if out is None or os.access(folder, os.W_OK):
            refresh(folder, note, partial(publish, note=note))
    if len(folders) == 1 and out is None:
        return folders[0] / Results.PAGE
    from archlab.dashboards.report.files import compare

    page = Path(out or folders[0].resolve().parent / "comparison.html")
    return compare(list(map(Results.read, folders)), page)


def refresh(folder: Path, note: Note, publish: Publish = lambda _: [], local: bool = False) -> None:
    """A study that is running, can't be written to, or is in MLflow already, is only published.

    A folder may come from someone else, so the server that it names is used only if the
    environment names the same one. With `local`, the `mlflow.db` beside it is used in any case.
    """
    manifest, record = manifests.read(folder), None
    with ExitStack() as stack:
        if manifest.tracking_uri or not views.is_current(folder):
            with suppress(records.Busy, OSError):
                stack.enter_context(records.locked(folder, wait=0))
                record = stack.enter_context(records.writing(folder))
        if record and record.damage:
            note(record.damage)
        uri = None if local or manifest.tracking_uri is None else tracking_uri(manifest.tracking_uri)
        if record is None or uri not in (None, tracking_uri(None)):
            publish(Results.read(folder))
            return
        with mirrored(record, manifest, uri, note) as mirror:
            pass
        mirror.attach(publish(Results(record, manifest)))
