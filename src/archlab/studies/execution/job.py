"""One trial's work, as it runs on a worker."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np

from archlab.data import Dataset
from archlab.nets import Network
from archlab.studies.definition.spec import Diagnostic
from archlab.trainers import Recipe

if TYPE_CHECKING:
    from archlab.trainers.loop import Errors, Training

CHECKPOINT_SHARE = 0.05  # the most of its time that a trial spends on checkpoints
MOST_CLASSES = 1000  # whose errors are recorded one by one


class Storage(Protocol):
    """The study folder, as far as a trial may use it."""

    def load_checkpoint(self, trial: int) -> bytes | None: ...
    def save_checkpoint(self, trial: int, content: bytes) -> None: ...
    def save_weights(self, trial: int, content: bytes) -> None: ...


@dataclass(frozen=True)
class Report:
    state: Literal["running", "complete", "diverged", "failed", "out_of_memory"]
    epoch: int = 0
    metrics: dict[str, float] | None = None
    result: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    trial: int
    network: Network
    recipe: Recipe
    seed: int
    diagnostics: list[Diagnostic]
    threads: int
    checkpoint_seconds: float
    resumes: bool
    graphs: bool

    def run(self, dataset: Dataset, storage: Storage, device: str) -> Iterator[Report]:
        """Train, with one report an epoch."""
        from archlab.trainers import checkpoint, diagnostics, timing
        from archlab.trainers.loop import Training

        training = Training(
            self.network, self.recipe, dataset, self.seed, device, self.graphs and device == "cuda"
        )
        result: dict[str, Any] = {"device": device, "threads": self.threads}
        result["hardware"] = timing.device_name(device, self.threads)
        if "gradients" in self.diagnostics:
            result["initial_gradients"] = diagnostics.gradient_norms(training)
        saved = storage.load_checkpoint(self.trial) if self.resumes else None
        spent = checkpoint.restore(training, saved)["seconds"] if saved else 0.0
        due = time.monotonic() + self.checkpoint_seconds
        for epoch in range(training.step // training.batches.per_epoch + 1, self.recipe.epochs + 1):
            start = time.monotonic() - spent
            for _ in training.epoch():
                if (now := time.monotonic()) >= due:
                    storage.save_checkpoint(self.trial, checkpoint.save(training, seconds=now - start))
                    took = time.monotonic() - now
                    start += took
                    due = now + took + max(self.checkpoint_seconds, took / CHECKPOINT_SHARE)
            validation = training.evaluate(dataset.val) if len(dataset.val) else None
            metrics, spent = self._metrics(training, validation, dataset, start), 0.0
            if training.graphs:
                result["graphs"] = training.graphs.problem or "replayed"
            if not all(map(math.isfinite, metrics.values())):
                yield Report("diverged", epoch, metrics, result)
                return
            if epoch < self.recipe.epochs:
                yield Report("running", epoch, metrics, result)
                continue
            result |= self._final(training, dataset) | (_by_class(validation, dataset) if validation else {})
            if math.isnan(result.get("test_error", 0)):
                yield Report("diverged", epoch, metrics, result)
                return
            storage.save_weights(self.trial, checkpoint.weights(training))
            yield Report("complete", epoch, metrics, result)

    def _metrics(
        self, training: "Training", validation: "Errors | None", dataset: Dataset, start: float
    ) -> dict[str, float]:
        from archlab.trainers import diagnostics

        loss, error = training.epoch_means()
        metrics = {"train_loss": loss, "batch_error": error}
        metrics |= _named("val", validation, dataset) if validation else {}
        metrics["seconds"] = time.monotonic() - start
        if "train_error" in self.diagnostics:
            metrics["train_error"] = diagnostics.clean_train_error(training)
        return metrics

    def _final(self, training: "Training", dataset: Dataset) -> dict[str, Any]:
        from archlab.trainers import diagnostics

        measures = {
            "responses": ("responses", diagnostics.responses),
            "gradients": ("gradients", diagnostics.gradient_norms),
            "step_time": ("step_ms", diagnostics.step_milliseconds),
        }
        asked = {
            key: measure(training) for name, (key, measure) in measures.items() if name in self.diagnostics
        }
        if not len(dataset.test):
            return asked
        errors = training.evaluate(dataset.test)
        mistakes = {"mistakes": errors.wrong.nonzero()[0].tolist()} if "mistakes" in self.diagnostics else {}
        return asked | mistakes | _named("test", errors, dataset)


def _by_class(validation: "Errors", dataset: Dataset) -> dict[str, Any]:
    """Each class's validation error, or None where it has no image there; and their mean."""
    labels, classes = dataset.labels[dataset.val], len(dataset.classes)
    images, wrong = (
        np.bincount(rows, minlength=classes).tolist() for rows in (labels, labels[validation.wrong])
    )
    errors = [round(100 * w / n, 2) if n else None for w, n in zip(wrong, images, strict=True)]
    mean = fmean(100 * w / n for w, n in zip(wrong, images, strict=True) if n)
    return {"val_balanced_error": mean} | ({"class_errors": errors} if classes <= MOST_CLASSES else {})


def _named(split: str, errors: "Errors", dataset: Dataset) -> dict[str, float]:
    top5 = {f"{split}_top5_error": errors.top5} if len(dataset.classes) > 5 else {}
    return {f"{split}_error": errors.top1} | top5
