"""Times the real training step."""

import statistics
import time
from collections.abc import Callable

import torch

from archlab.nets import Network, Task
from archlab.trainers.loop import Training
from archlab.trainers.recipe import Recipe
from archlab.trainers.source import noise


def median_seconds(work: Callable[[], object], device: torch.device, budget: float = 0.5) -> float:
    """Of at least two calls, after one that warms up."""
    times: list[float] = []
    while len(times) < 3 or sum(times[1:]) < budget:
        start = time.perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def images_per_second(network: Network, recipe: Recipe, task: Task, device: str) -> float:
    """Augmentation, forward, backward and update, on random images."""
    # Whitening is fitted to real data, and costs little beside a step.
    recipe = recipe.model_copy(update={"epochs": 100_000, "normalize": "mean_std"})
    training = Training(network, recipe, noise(task, recipe.batch_size), seed=0, device=device)
    return recipe.batch_size / median_seconds(lambda: list(training.epoch()), training.device)


def default_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"
