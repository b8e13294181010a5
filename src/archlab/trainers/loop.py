"""The training loop."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import numpy as np
import torch
from torch import Tensor, nn

from archlab import tasks
from archlab.nets import Dims, Network
from archlab.tasks.base import Evaluation
from archlab.trainers import devices, freezing, optimizers, speedups
from archlab.trainers.batches import Batches
from archlab.trainers.dataset import TrainingData
from archlab.trainers.graphs import Graphs, can_replay
from archlab.trainers.recipe import Phase, Recipe
from archlab.trainers.resizing import Resizer

DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}


class Training:
    """One seeded run, which can be stopped and saved between any two steps."""

    def __init__(
        self,
        network: Network,
        recipe: Recipe,
        source: TrainingData,
        seed: int,
        device: str | torch.device = "cpu",
        graphs: bool = False,
        task: tasks.Name = "classification",
    ) -> None:
        torch.manual_seed(seed)
        self.recipe, self.device, self.task = recipe, torch.device(device), tasks.named(task)
        hardware, dims = devices.local(self.device.type), Dims(source.shape, len(source.classes))
        self.precision = devices.settle(recipe.precision, [hardware])
        self.model = network.build(dims, recipe.init)
        norms = [module for module in self.model.modules() if isinstance(module, nn.BatchNorm2d)]
        if recipe.keep_statistics:
            self.model.frozen = list(freezing.frozen_parts(self.model))
            norms = [norm for norm in norms if not freezing.has_statistics(norm)]
        self.model.to(self.device, memory_format=self.model.memory_format)  # type: ignore[call-overload]
        if self.device.type == "cpu" and self.model.memory_format == torch.channels_last:
            speedups.apply(self.model, self.precision)
        self.norms = [(norm, norm.momentum) for norm in norms if norm.momentum]
        targets = self.task.targets(source)
        self.batches = Batches(source, targets, recipe, seed, self.device, self.model.memory_format)
        self.steps = recipe.epochs * self.batches.per_epoch
        self.step = 0
        self.phases = recipe.phases(source.shape[1:], self.steps)
        self.resize = Resizer(self.model, dims, {phase.size for phase in self.phases}, self.device)
        # Newton-Schulz needs the range of bf16, and would be slowed by emulating it.
        quick = self.precision == "bf16" and "bf16" in hardware.precisions
        self.optimizer = optimizers.build(self.model, recipe, self.steps, DTYPES["bf16" if quick else "fp32"])
        self.scaler = torch.GradScaler(self.device.type, enabled=self.precision == "fp16")
        self.graphs = Graphs() if graphs and can_replay(self.model) else None
        self.totals = torch.zeros(2, device=self.device)  # this epoch's loss and error, summed over steps

    def epoch(self) -> Iterator[None]:
        """Train to the end of the current epoch, yielding ahead of each step."""
        self.model.train()
        epoch, start = divmod(self.step, self.batches.per_epoch)
        if start == 0:
            self.totals.zero_()
        for images, targets in self.batches.training(epoch, start):
            yield
            self.train_on(images, targets)

    def train_on(self, images: Tensor, targets: Tensor) -> None:
        optimizers.set_rates(self.optimizer, self.recipe.lr_factor(self.step, self.steps))
        phase = self._phase(self.step)
        # Running statistics start as a plain mean. Otherwise their first values, or another size's, would linger.
        for norm, momentum in self.norms:
            if norm.momentum != (wanted := max(momentum, 1 / (self.step - phase.start + 1))):
                norm.momentum = wanted
        images = self.resize(images, phase.size)
        self.graphs.update(self, images, targets) if self.graphs else self.update(images, targets)
        self.step += 1

    def update(self, images: Tensor, targets: Tensor) -> None:
        """All of a step's work on the device. It never waits for a value, so that a graph can replay it."""
        self.optimizer.zero_grad()
        with self.autocast():
            loss, error = self.loss(self.model, images, targets)
        self.scaler.scale(loss).backward()
        self.scaler.unscale_(self.optimizer)
        if self.recipe.clip_norm:
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.recipe.clip_norm)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.totals += torch.stack([loss.detach().float(), error])

    def loss(self, model: nn.Module, images: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        return self.task.loss(model, images, targets, self.recipe.label_smoothing, self.step / self.steps)

    def tensors(self) -> list[Tensor]:
        """Everything that `update` changes."""
        kept = (value for state in self.optimizer.state.values() for value in state.values())
        scaling = (self.scaler._scale, self.scaler._growth_tracker) if self.scaler.is_enabled() else ()
        everything = (*self.model.parameters(), *self.model.buffers(), *kept, *scaling, self.totals)
        return [tensor for tensor in everything if isinstance(tensor, Tensor)]

    def epoch_means(self) -> tuple[float, float]:
        """The last epoch's loss and error (in percent) on its own augmented batches."""
        loss, error = (self.totals / self.batches.per_epoch).tolist()
        return loss, 100 * error

    @torch.no_grad()
    def evaluate(self, rows: np.ndarray) -> Evaluation:
        """At the end, exactly as an export computes. Until then, at the size and precision of the last step."""
        self.model.eval()
        size, judged = self._phase(max(0, self.step - 1)).size, []
        for images, targets in self.batches.evaluation(rows):
            images = self.resize(images, size)
            with true_float32() if self.step == self.steps else self.autocast():
                judged.append(self.task.judge(self.model(images), targets))
        return self.task.evaluation(torch.cat(judged).cpu().numpy(), len(self.batches.source.classes))

    def autocast(self) -> AbstractContextManager[object]:
        if self.precision == "fp32":
            return nullcontext()
        return torch.autocast(self.device.type, DTYPES[self.precision], cache_enabled=False)

    def _phase(self, step: int) -> Phase:
        return next(phase for phase in reversed(self.phases) if phase.start <= step)


@contextmanager
def true_float32() -> Iterator[None]:
    """Without TF32, in which a GPU's convolutions keep only 10 bits by default."""
    before, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = before
