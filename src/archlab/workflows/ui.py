"""Serves MLflow's UI for a folder of studies."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from archlab.backends.mlflow import server, store, views
from archlab.errors import InputError
from archlab.studies.storage import manifest as manifests
from archlab.workflows.report import Note, refresh


@contextmanager
def serving(path: Path, port: int | None, note: Note) -> Iterator[dict[str, str]]:
    """Bring the folder's store up to date and serve it. Yields each study's link, the latest first."""
    one = manifests.exists(path)
    runs = path.resolve().parent if one else path
    files = [path / manifests.FILE] if one else list(runs.glob(f"*/{manifests.FILE}"))
    if not files:
        raise InputError(f"{path} holds no study; give the folder that `archlab run` wrote to")
    port = server.choose_port(port)
    store.create_database(runs)
    links = {}
    for folder in (file.parent for file in sorted(files, key=lambda file: -file.stat().st_mtime)):
        try:
            refresh(folder, note, local=True)
        except InputError as damage:
            note(f"Left out: {damage}")
            continue
        name = manifests.read(folder).name
        experiment = store.experiment_id(store.connect(runs, None), name, folder / "mlflow")
        links[name] = views.charts(f"http://{server.HOST}:{port}", experiment)
    if not links:
        raise InputError(f"no study in {path} can be opened")
    with server.running(runs, port):
        yield links
