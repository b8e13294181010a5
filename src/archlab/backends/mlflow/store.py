"""Opens a tracking store: the user's server, or the SQLite file that a folder of studies shares."""

import logging
import sqlite3
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from sqlalchemy import URL

from archlab.backends.mlflow.views import DATABASE
from archlab.data.cache import remembered
from archlab.errors import InputError
from archlab.files import write_atomically

for name in ("mlflow", "alembic"):  # MLflow logs a traceback of errors that it also raises
    logging.getLogger(name).setLevel(logging.CRITICAL)


def local_uri(runs: Path) -> str:
    return URL.create("sqlite", database=str(runs.resolve() / DATABASE)).render_as_string()


def connect(runs: Path, uri: str | None) -> MlflowClient:
    if uri is None:
        create_database(runs)
    return MlflowClient(uri or local_uri(runs))


def create_database(runs: Path) -> None:
    with FileLock(runs / f".{DATABASE}.lock"):
        if not (runs / DATABASE).exists():
            write_atomically(runs / DATABASE, empty_database())
    try:
        with closing(sqlite3.connect(runs / DATABASE)) as database:
            sound = database.execute("PRAGMA quick_check(1)").fetchone() == ("ok",)
    except sqlite3.DatabaseError as error:
        sound = isinstance(error, sqlite3.OperationalError)  # such as a lock, which is MLflow's to wait for
    if not sound:
        raise InputError(
            f"{runs / DATABASE} is damaged; move it away, and `archlab ui` builds it from the studies"
        )


def empty_database() -> bytes:
    """Made once, in the cache: MLflow's migrations take seconds, and survive neither a second process nor a kill."""

    def migrate(scratch: Path) -> str:
        MlflowClient(local_uri(scratch)).search_experiments(max_results=1)
        with closing(sqlite3.connect(scratch / DATABASE)) as database:
            database.execute("UPDATE experiments SET artifact_location = 'mlruns/0'")  # not our folder
            return "\n".join(database.iterdump())

    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(remembered(("mlflow", version("mlflow")), migrate))
        return database.serialize()


def experiment_id(client: MlflowClient, name: str, artifacts: Path | None) -> str:
    """The study's experiment, created or brought back from MLflow's bin as needed."""
    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        try:
            return client.create_experiment(name, artifacts.resolve().as_uri() if artifacts else None)
        except MlflowException:
            if (experiment := client.get_experiment_by_name(name)) is None:
                raise
    if experiment.lifecycle_stage != "active":
        client.restore_experiment(experiment.experiment_id)
    return experiment.experiment_id
