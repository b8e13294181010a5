"""One trial's work, as it runs on a worker."""

import math
import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self

from archlab import tasks
from archlab.data import Dataset
from archlab.nets import Network
from archlab.studies.definition.spec import Diagnostic
from archlab.trainers import Recipe, faults

if TYPE_CHECKING:
    from archlab.trainers.loop import Training

CHECKPOINT_SHARE = 0.05  # the most of its time that a trial spends on checkpoints


class Storage(Protocol):
    """The artifact store, as far as a trial may use it."""

    def load_checkpoint(self, trial: int) -> bytes | None: ...
    def save_checkpoint(self, trial: int, content: bytes) -> None: ...
    def save_weights(self, trial: int, content: bytes) -> None: ...


@dataclass(frozen=True)
class Report:
    state: Literal["running", "complete", "diverged", "failed", "out_of_memory"]
    epoch: int = 0
    metrics: dict[str, float] | None = None
    result: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of_failure(cls, error: Exception) -> Self:
        result = {"error": f"{type(error).__name__}: {error}".strip().splitlines()[0]}
        if faults.is_out_of_memory(error):
            return cls("out_of_memory", result=result)
        return cls("failed", result=result | {"traceback": "".join(traceback.format_exception(error))})


@dataclass(frozen=True)
class Job:
    trial: int
    network: Network
    recipe: Recipe
    seed: int
    task: tasks.Name
    diagnostics: list[Diagnostic]
    threads: int
    checkpoint_seconds: float
    graphs: bool

    def run(self, dataset: Dataset, storage: Storage, device: str) -> Iterator[Report]:
        """Train, from the trial's checkpoint if it has one, with one report an epoch."""
        from archlab.trainers import checkpoint, diagnostics, timing
        from archlab.trainers.loop import Training

        graphs = self.graphs and device == "cuda"
        training = Training(self.network, self.recipe, dataset, self.seed, device, graphs, self.task)
        result: dict[str, Any] = {"device": device, "threads": self.threads}
        result["hardware"] = timing.device_name(device, self.threads)
        if "gradients" in self.diagnostics:
            result["initial_gradients"] = diagnostics.gradient_norms(training)
        saved = storage.load_checkpoint(self.trial)
        spent = checkpoint.restore(training, saved)["seconds"] if saved else 0.0
        due = time.monotonic() + self.checkpoint_seconds
        for epoch in range(training.step // training.batches.per_epoch + 1, self.recipe.epochs + 1):
            start, spent = time.monotonic() - spent, 0.0
            for _ in training.epoch():
                if (now := time.monotonic()) >= due:
                    storage.save_checkpoint(self.trial, checkpoint.save(training, seconds=now - start))
                    took = time.monotonic() - now
                    start += took
                    due = now + took + max(self.checkpoint_seconds, took / CHECKPOINT_SHARE)
            metrics = dict(zip(("train_loss", "batch_error"), training.epoch_means(), strict=True))
            validation = training.evaluate(dataset.val) if len(dataset.val) else None
            metrics |= _named("val", validation.metrics if validation else {})
            metrics["seconds"] = time.monotonic() - start
            if "train_error" in self.diagnostics:
                metrics["train_error"] = diagnostics.on_training_images(training).metrics["error"]
            if training.graphs:
                result["graphs"] = training.graphs.problem or "replayed"
            sound = all(map(math.isfinite, metrics.values()))
            if sound and epoch < self.recipe.epochs:
                yield Report("running", epoch, metrics, result)
                continue
            if sound and (sound := self._conclude(training, dataset, result)):
                result |= validation.details if validation else {}
                storage.save_weights(self.trial, checkpoint.weights(training))
            yield Report("complete" if sound else "diverged", epoch, metrics, result)
            return

    def _conclude(self, training: "Training", dataset: Dataset, result: dict[str, Any]) -> bool:
        """Add the last measurements to the result, and say whether the test's are finite."""
        from archlab.trainers import diagnostics

        measures = {
            "responses": ("responses", diagnostics.responses),
            "gradients": ("gradients", diagnostics.gradient_norms),
            "step_time": ("step_ms", diagnostics.step_milliseconds),
        }
        result |= {key: of(training) for name, (key, of) in measures.items() if name in self.diagnostics}
        if not len(dataset.test):
            return True
        test = training.evaluate(dataset.test)
        result |= _named("test", test.metrics)
        result |= {"mistakes": test.mistakes} if "mistakes" in self.diagnostics else {}
        return all(map(math.isfinite, test.metrics.values()))


def _named(split: str, metrics: dict[str, float]) -> dict[str, float]:
    return {f"{split}_{name}": value for name, value in metrics.items()}
