"""archlab's step and epoch against plain PyTorch's. Each figure comes from a fresh process, on all cores."""

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import torch

from archlab import nets
from archlab.trainers import Recipe
from archlab.trainers.loop import Training
from archlab.trainers.source import noise
from benchmarks.measuring import header, isolated, row
from benchmarks.training import plain

CIFAR = nets.Task((3, 32, 32), 10)
MODELS = {
    "wrn-16-4": partial(plain.wrn, 16, 4),
    "wrn-28-10": partial(plain.wrn, 28, 10),
    "resnet-20": plain.resnet20,
    "wrn-16-1": partial(plain.wrn, 16, 1),
    "densenet-bc-40-12": plain.densenet_bc40,
    "resnext-20-4x8d": plain.resnext20,
}


def _network(name: str, dropout: float) -> nets.Network:
    knobs = {"dropout": "between", "dropout_rate": dropout} | (
        {"k": 0.25} if name.startswith("resnext") else {}
    )
    return nets.named(name, knobs)


def _work(way: str, name: str, dropout: float, batch: int, steps: int, device: str) -> Callable[[], object]:
    """`steps` training steps, done one way. Ways that start with `loader` include torchvision's augmentation."""
    source, network = noise(CIFAR, batch * steps), _network(name, dropout)
    if way.startswith("archlab"):
        recipe = Recipe(batch_size=batch, epochs=1000, lr=0.05, schedule="constant")
        training = Training(network, recipe, source, 0, device, graphs=way.endswith("graphs"))
        return lambda: list(training.epoch())
    model: Any = MODELS[name](dropout).to(device)
    assert sum(weight.numel() for weight in model.parameters()) == network.size(CIFAR).params
    if way.startswith("loader"):
        torch.backends.cudnn.benchmark = True
        return partial(
            plain.trainer(model, device),
            plain.loader(source.images, source.labels, batch, int(way[6:]), device),
        )
    layout = torch.contiguous_format if way == "plain" else torch.channels_last
    model.to(memory_format=layout)
    batches = [
        (torch.randn(batch, *CIFAR.shape).to(memory_format=layout), torch.randint(10, [batch]))
    ] * steps
    return partial(plain.trainer(torch.compile(model) if way == "compiled" else model, device), batches)


def _seconds(repeats: int, *arguments: Any) -> float:
    """The median time of the work, after once to warm up."""
    work, times = _work(*arguments), []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        work()
        if arguments[-1] == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def step() -> None:
    """One CPU step of wide nets: plain, channels-last, and channels-last with torch.compile."""
    others = ["plain", "channels_last", "compiled"]
    header("net", "batch", "archlab, s", *(f"against {way}" for way in others), "peak MB: archlab / plain")
    for name, batch, repeats in (("wrn-16-4", 128, 4), ("wrn-28-10", 64, 2)):
        ours, *theirs = (
            isolated(_seconds, repeats, way, name, 0, batch, 1, "cpu") for way in ["archlab", *others]
        )
        ratios = (f"{seconds / ours[0]:.2f}x" for seconds, _ in theirs)
        row(name, batch, f"{ours[0]:.2f}", *ratios, f"{ours[1]:.0f} / {theirs[0][1]:.0f}")


def epoch() -> None:
    """A short CPU epoch of thin nets, against a plain loop with torchvision's transforms and a DataLoader."""
    header("net", "dropout", "archlab, images/s", "against plain", "peak MB: archlab / plain")
    for name in list(MODELS)[2:]:
        for dropout in (0, 0.3):
            ours, theirs = (
                isolated(_seconds, 3, way, name, dropout, 128, 3, "cpu") for way in ("archlab", "loader0")
            )
            speed = f"{3 * 128 / ours[0]:.0f}"
            row(name, dropout, speed, f"{theirs[0] / ours[0]:.2f}x", f"{ours[1]:.0f} / {theirs[1]:.0f}")


def _gpu_epoch(way: str, name: str) -> tuple[float, float]:
    return _seconds(3, way, name, 0, 128, 390, "cuda"), torch.cuda.max_memory_allocated() / 2**20


def _gpu_trial(way: str, name: str) -> None:
    work = _work(way, name, 0, 128, 390, "cuda")
    for _ in range(5):
        work()
    torch.cuda.synchronize()


def gpu() -> None:
    """A GPU epoch of 50,000 images against eager autocast with a DataLoader, and trials an hour on one card."""
    theirs = f"loader{min(8, os.cpu_count() or 1)}"
    print(torch.cuda.get_device_name())
    header("net", "way", "s an epoch", "against plain", "peak GPU MB", "at once", "5-epoch trials an hour")
    for name in ("wrn-16-4", "resnet-20"):
        base = None
        for way, at_once in ((theirs, 1), ("archlab", 4), ("archlab with graphs", 4)):
            (seconds, peak), _ = isolated(_gpu_epoch, way, name)
            base, start = base or seconds, time.perf_counter()
            with ProcessPoolExecutor(at_once, multiprocessing.get_context("spawn")) as pool:
                list(pool.map(_gpu_trial, [way] * 2 * at_once, [name] * 2 * at_once))
            hourly = 3600 * 2 * at_once / (time.perf_counter() - start)
            row(
                name, way, f"{seconds:.2f}", f"{base / seconds:.2f}x", f"{peak:.0f}", at_once, f"{hourly:.0f}"
            )
