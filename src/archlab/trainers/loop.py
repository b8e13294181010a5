"""The training loop."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from archlab.nets import Network, Task
from archlab.nets.classifier import Classifier
from archlab.trainers import allocator, optimizers, speedups
from archlab.trainers.batches import Batches
from archlab.trainers.graphs import Graphed
from archlab.trainers.recipe import Recipe
from archlab.trainers.source import Source


@dataclass(frozen=True)
class Errors:
    """In percent. NaN where the network's output was not finite."""

    top1: float
    top5: float
    wrong: np.ndarray  # for each image


class Training:
    """One seeded run, which can be stopped and saved between any two steps."""

    def __init__(
        self,
        network: Network,
        recipe: Recipe,
        source: Source,
        seed: int,
        device: str | torch.device = "cpu",
        graphs: bool = False,
    ) -> None:
        allocator.keep_freed_memory()
        torch.manual_seed(seed)
        self.recipe, self.device = recipe, torch.device(device)
        self.model = network.build(Task(source.shape, len(source.classes)), recipe.init)
        self.model.to(self.device, memory_format=self.model.memory_format)  # type: ignore[call-overload]
        if self.device.type == "cpu" and self.model.memory_format == torch.channels_last:
            speedups.apply(self.model)
        self.norms = [
            (m, m.momentum) for m in self.model.modules() if isinstance(m, nn.BatchNorm2d) and m.momentum
        ]
        self.optimizer = optimizers.build(self.model, recipe)
        self.batches = Batches(source, recipe, seed, self.device, self.model.memory_format)
        self.steps = recipe.epochs * self.batches.per_epoch
        self.step = 0
        # A family with a loss of its own may change it as training goes on, which a graph would miss.
        graphs = graphs and self.device.type == "cuda" and type(self.model) is Classifier
        self.graphed = Graphed(self.backward) if graphs else None
        torch.backends.cudnn.benchmark = True
        self.totals = torch.zeros(2, device=self.device)  # this epoch's loss and error, summed over steps

    def epoch(self) -> Iterator[None]:
        """Train to the end of the current epoch, yielding ahead of each step."""
        self.model.train()
        epoch, start = divmod(self.step, self.batches.per_epoch)
        if start == 0:
            self.totals.zero_()
        for images, labels in self.batches.training(epoch, start):
            yield
            self.train_on(images, labels)

    def train_on(self, images: Tensor, labels: Tensor) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak_lr"] * self.recipe.lr_factor(self.step, self.steps)
        # Running statistics start as a plain mean. Otherwise their arbitrary first values spoil early evaluations.
        for norm, momentum in self.norms:
            if norm.momentum != (wanted := max(momentum, 1 / (self.step + 1))):
                norm.momentum = wanted
        loss, scores = (self.graphed or self.backward)(images, labels)
        if self.recipe.clip_norm:
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.recipe.clip_norm)
        self.optimizer.step()
        self.totals += torch.stack([loss.float(), (scores.argmax(1) != labels).float().mean()])
        self.step += 1

    def backward(self, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        self.optimizer.zero_grad()
        with self.autocast():
            loss, scores = self.model.loss(
                images, labels, label_smoothing=self.recipe.label_smoothing, progress=self.step / self.steps
            )
        loss.backward()
        return loss.detach(), scores.detach()

    def epoch_means(self) -> tuple[float, float]:
        """The last epoch's loss and error (in percent) on its own augmented batches."""
        loss, error = (self.totals / self.batches.per_epoch).tolist()
        return loss, 100 * error

    @torch.no_grad()
    def evaluate(self, rows: np.ndarray) -> Errors:
        self.model.eval()
        faults = []
        for images, labels in self.batches.evaluation(rows):
            with self.autocast():
                scores = self.model(images)
            outside_five = (scores.topk(min(5, scores.shape[1])).indices != labels[:, None]).all(1)
            faults.append(torch.stack([scores.argmax(1) != labels, outside_five, ~scores.isfinite().all(1)]))
        wrong, outside, broken = torch.cat(faults, 1).cpu().numpy()
        if broken.any():
            return Errors(math.nan, math.nan, wrong)
        return Errors(100 * int(wrong.sum()) / len(rows), 100 * int(outside.sum()) / len(rows), wrong)

    def autocast(self) -> torch.autocast:
        fast = self.device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.autocast("cuda" if fast else "cpu", torch.bfloat16, enabled=fast, cache_enabled=False)
