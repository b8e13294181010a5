"""Opens a tracking store: the user's server, or the SQLite file that a folder of studies shares."""

import logging
import uuid
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from sqlalchemy import URL

DATABASE = "mlflow.db"


def local_uri(runs: Path, name: str = DATABASE) -> str:
    return URL.create("sqlite", database=str(runs.resolve() / name)).render_as_string()


def connect(runs: Path, uri: str | None) -> MlflowClient:
    for name in ("mlflow", "alembic"):  # MLflow logs a traceback of errors that it also raises
        logging.getLogger(name).setLevel(logging.CRITICAL)
    if uri is None:
        create_database(runs)
    return MlflowClient(uri or local_uri(runs))


def create_database(runs: Path) -> None:
    """Under a lock and another name: MLflow's migrations survive neither a second process nor a kill."""
    with FileLock(runs / f".{DATABASE}.lock"):
        if (runs / DATABASE).exists():
            return
        for leftover in runs.glob(f".{DATABASE}.new-*"):
            leftover.unlink()
        fresh = f".{DATABASE}.new-{uuid.uuid4().hex}"
        MlflowClient(local_uri(runs, fresh)).search_experiments(max_results=1)
        (runs / fresh).rename(runs / DATABASE)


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
