"""The usual script: Ray Tune with OptunaSearch and MLflowLoggerCallback, on reused actors.

It borrows archlab's private Ray and its MLflow settings only so that it, too, contacts nothing outside.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import archlab.backends.mlflow  # noqa: F401
from archlab.backends.ray.connection import connected


def run(
    train: Callable[..., None],
    space: Any,
    trials: int,
    ended: Callable[[Any], None],
    seed: int = 0,
    seconds: float | None = None,
) -> None:
    import optuna
    import ray
    from ray import tune
    from ray.air.integrations.mlflow import MLflowLoggerCallback
    from ray.tune.search.optuna import OptunaSearch

    class Ended(tune.Callback):
        def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
            ended(trial)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with tempfile.TemporaryDirectory() as folder, connected(None):
        sampler = optuna.samplers.TPESampler(seed=seed)
        logger = MLflowLoggerCallback(f"sqlite:///{Path(folder) / 'mlflow.db'}", experiment_name="stock")
        tune.run(
            train,
            search_alg=OptunaSearch(
                space, metric=["val_error", "params"], mode=["min", "min"], sampler=sampler
            ),
            num_samples=trials,
            time_budget_s=seconds,
            max_concurrent_trials=int(ray.cluster_resources()["CPU"]),
            reuse_actors=True,
            callbacks=[logger, Ended()],
            storage_path=folder,
            verbose=0,
        )
