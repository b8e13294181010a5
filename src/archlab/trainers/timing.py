"""Times the real training step."""

import platform
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from archlab.errors import InputError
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


def latency_ms(network: Network, task: Task, batch_size: int, device: str, threads: int) -> float:
    """One forward pass of the plain float32 module, as an export has it."""
    with torch.random.fork_rng([]), using_threads(threads):
        model = network.build(task, "pytorch").eval()
        layout: dict[str, Any] = {"device": device, "memory_format": model.memory_format}
        model.to(**layout)
        images = torch.randn(batch_size, *task.shape).to(**layout)
        with torch.inference_mode():
            return 1000 * median_seconds(lambda: model(images), images.device, budget=0.05)


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def device_name(device: str, threads: int) -> str:
    if device == "cuda":
        if not torch.cuda.is_available():
            raise InputError("this machine has no GPU to measure on; use cpu", "latency", "device")
        return torch.cuda.get_device_name()
    facts: Any = getattr(torch.cpu, "get_capabilities", dict)()  # recent versions only
    processor = facts.get("cpu_name") or platform.machine()
    return f"{processor} CPU, {threads} thread{'s' * (threads > 1)}"


def default_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"
