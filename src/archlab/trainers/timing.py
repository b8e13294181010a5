"""Times the real training step."""

import platform
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

from archlab.errors import InputError
from archlab.nets import Dims, Network
from archlab.trainers import devices, graphs
from archlab.trainers.dataset import noise
from archlab.trainers.loop import Training
from archlab.trainers.process import dedicate
from archlab.trainers.recipe import Recipe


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


def seconds_per_image(network: Network, recipe: Recipe, dims: Dims, images: int, device: str) -> float:
    """Augmentation, forward, backward and update, on random images: the mean over a run on so many."""
    batch = recipe.batch_for(images)
    steps = recipe.epochs * (images // batch)
    phases, seconds = recipe.phases(dims.shape[1:], steps), 0.0
    # Whitening is fitted to real data, and costs little beside a step.
    recipe = recipe.model_copy(update={"epochs": steps, "batch_size": batch, "normalize": "mean_std"})
    training = Training(network, recipe, noise(dims, batch), 0, device, graphs=device == "cuda")

    def step_at(start: int) -> None:
        training.step = start
        list(training.epoch())

    for phase in phases:
        for _ in range(graphs.EAGER_STEPS if training.graphs else 0):
            step_at(phase.start)
        step = median_seconds(partial(step_at, phase.start), training.device, budget=0.5 / len(phases))
        seconds += step * (phase.end - phase.start)
    return seconds / (steps * batch)


def speeds(
    runs: Sequence[tuple[Network, Recipe]], dims: Dims, images: int, use_gpu: bool, threads: int
) -> tuple[list[float], int, str]:
    """Each run's seconds per image, the number of GPUs in use, and the hardware. It needs a process of its own."""
    dedicate(threads)
    device = "cuda" if use_gpu and torch.cuda.is_available() else "cpu"
    seconds = [seconds_per_image(network, recipe, dims, images, device) for network, recipe in runs]
    precision = devices.settle(runs[0][1].precision, [devices.local(device)])
    cards = torch.cuda.device_count() if device == "cuda" else 0
    return seconds, cards, f"{device_name(device, threads)}, {precision}"


def latency_ms(network: Network, dims: Dims, batch_size: int, device: str, threads: int) -> float:
    """One forward pass of the plain float32 module, as an export has it."""
    with torch.random.fork_rng([]), using_threads(threads):
        model = network.build(dims, "pytorch").eval()
        layout: dict[str, Any] = {"device": device, "memory_format": model.memory_format}
        model.to(**layout)
        images = torch.randn(batch_size, *dims.shape).to(**layout)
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
