"""A whole archlab study, with Ray, Optuna and MLflow, whose trials do no training."""

import math
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from archlab.studies.execution.job import Job, Report

SPACE = {"family": "wrn", "blocks": {"min": 1, "max": 8}, "k": {"min": 0.25, "max": 10.0, "log": True}}
SPACE |= {"dropout": ["none", "between"], "dropout_rate": {"min": 0.1, "max": 0.5}}


def made_up_error(blocks: int, k: float, epoch: int) -> float:
    return 60 / math.log(8 + 20 * blocks * k**2) * (1 + 1 / epoch) + random.Random(f"{blocks} {k}").random()


@dataclass(frozen=True)
class TrivialJob(Job):
    sleep: float = 0

    def run(self, dataset: Any, storage: Any, device: str) -> Iterator[Report]:
        knobs = self.network.knobs()
        for epoch in range(1, self.recipe.epochs + 1):
            time.sleep(self.sleep)
            error = made_up_error(knobs["blocks"], knobs["k"], epoch) + random.Random(
                self.trial
            ).random() / 10 * bool(self.seed)
            metrics = {
                "train_loss": error / 40,
                "batch_error": error,
                "val_error": error,
                "seconds": self.sleep or 1.0,
            }
            if epoch < self.recipe.epochs:
                yield Report("running", epoch, metrics)
            else:
                storage.save_weights(self.trial, bytes(100_000))
                yield Report("complete", epoch, metrics, {"test_error": error})


@dataclass
class _View:
    ended: Callable[[Any], None]

    def begin(self, *_: Any) -> None: ...
    def note(self, text: str) -> None: ...


def run(
    trials: int, epochs: int, ended: Callable[[Any], None], pruner: str = "front", sleep: float = 0
) -> None:
    """`ended` is called with each trial as it ends. MLflow is up to date when this returns."""
    study = {
        "data": "digits",
        "trainer": {"epochs": epochs},
        "space": SPACE,
        "latency": {"after_search": False},
    }
    with tempfile.TemporaryDirectory() as runs:
        launch(study | {"search": {"trials": trials, "pruner": pruner}}, Path(runs), ended, sleep)


def launch(study: dict[str, Any], runs: Path, ended: Callable[[Any], None], sleep: float = 0) -> None:
    from archlab.workflows import launching, run

    with patch("archlab.studies.execution.runner.Job", partial(TrivialJob, sleep=sleep)):
        run.run(
            *launching.locate(study, runs),
            launching.executor(None, False),
            _View(ended),
            lambda _: [],
            "benchmark",
        )
