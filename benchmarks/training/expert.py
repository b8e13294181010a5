"""Training as an expert sets it up: channels-last, fused SGD, and bf16 where the device has it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from archlab.trainers import devices

BATCH, PEAK_LR = 64, 0.1  # the best of four pairs on the CIFAR images, where all were within half a point


def stepper(model: nn.Module, compiled: bool, smoothing: float = 0) -> tuple[Callable[..., None], Any]:
    """A function that trains on one batch, and its optimiser."""
    model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 0.05, 0.9, weight_decay=5e-4, nesterov=True, fused=True)
    forward, native = torch.compile(model) if compiled else model, "bf16" in devices.cpu().precisions

    def step(images: Tensor, labels: Tensor) -> None:
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=native):
            loss = F.cross_entropy(forward(images), labels, label_smoothing=smoothing)
        loss.backward()
        optimizer.step()

    return step, optimizer


def scaled(data: Any, rows: np.ndarray) -> tuple[Tensor, Tensor]:
    images = (torch.from_numpy(data.images[rows]) / 255 - torch.tensor(data.mean)) / torch.tensor(data.std)
    return images.permute(0, 3, 1, 2), torch.from_numpy(data.labels[rows]).long()


def one_cycle(model: nn.Module, data: Any, epochs: int, batch: int = BATCH, peak: float = PEAK_LR) -> None:
    """With the images held as one tensor, shifts of up to 2 pixels, and flips."""
    images, labels = scaled(data, data.train)
    side, padded = images.shape[-1], F.pad(images, [2] * 4, "reflect")
    step, optimizer = stepper(model, compiled=False, smoothing=0.1)
    steps = epochs * (len(images) // batch)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, peak, steps, anneal_strategy="linear", pct_start=0.25
    )
    for _ in range(epochs):
        for rows in torch.randperm(len(images)).split(batch)[: len(images) // batch]:
            draws = zip(rows.tolist(), torch.randint(5, (batch, 2)).tolist(), strict=True)
            crops = torch.stack([padded[row, :, y : y + side, x : x + side] for row, (y, x) in draws])
            crops = torch.where(torch.rand(batch, 1, 1, 1) < 0.5, crops.flip(3), crops)
            step(crops.to(memory_format=torch.channels_last), labels[rows])
            schedule.step()


@torch.no_grad()
def error(model: nn.Module, data: Any) -> float:
    images, labels = scaled(data, data.val)
    scores = torch.cat([model.eval()(part) for part in images.split(BATCH)])
    return 100 * (scores.argmax(1) != labels).float().mean().item()
