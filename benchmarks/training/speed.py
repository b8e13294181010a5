"""archlab's training step against an expert's, and its GPU epoch against an eager one."""

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import torch
from torch import nn

from archlab import nets
from archlab.trainers import Recipe, devices, process
from archlab.trainers.dataset import noise
from archlab.trainers.loop import Training
from benchmarks.measuring import header, isolated, row
from benchmarks.training import expert, plain

CIFAR = nets.Dims((3, 32, 32), 10)
MODELS = {  # each with its batch
    "wrn-28-10": (partial(plain.wrn, 28, 10), 32),
    "wrn-16-4": (partial(plain.wrn, 16, 4), 128),
    "densenet-bc-40-12": (partial(plain.densenet_bc, 40, 12), 128),
    "resnext-20-4x8d": (partial(plain.resnext, 20, 4, 8), 128),
    "resnet-20": (plain.resnet20, 128),
    "wrn-16-1": (partial(plain.wrn, 16, 1), 128),
}
TIMED_SECONDS = 8
GPU_IMAGES = 50_000


def _network(name: str) -> nets.Network:
    return nets.named(name, {"k": 0.25} if name.startswith("resnext") else {})


def _plain(name: str) -> nn.Module:
    model = MODELS[name][0]()
    assert sum(weight.numel() for weight in model.parameters()) == _network(name).size(CIFAR).params
    return model


def _ours(name: str, batch: int, images: int, device: str) -> Callable[[], object]:
    process.dedicate(threads=1)
    recipe = Recipe(batch_size=batch, epochs=1000, lr=0.05, schedule="constant")
    training = Training(_network(name), recipe, noise(CIFAR, images), 0, device, graphs=device == "cuda")
    return lambda: list(training.epoch())


def experts_step(model: nn.Module, shape: tuple[int, ...], compiled: bool) -> Callable[[], object]:
    torch.set_num_threads(1)
    images = torch.randn(shape).to(memory_format=torch.channels_last)
    return partial(expert.stepper(model, compiled)[0], images, torch.randint(10, shape[:1]))


def step_seconds(step: Callable[[], object], budget: float = TIMED_SECONDS) -> float:
    """The median CPU time, after once to warm up."""
    times: list[float] = []
    while len(times) < 3 or sum(times[1:]) < budget:
        start = time.process_time()
        step()
        times.append(time.process_time() - start)
    return statistics.median(times[1:])


def _cpu_step(way: str, name: str) -> float:
    batch = MODELS[name][1]
    if way == "archlab":
        return step_seconds(_ours(name, batch, batch, "cpu"))
    return step_seconds(experts_step(_plain(name), (batch, *CIFAR.shape), way == "compiled"))


def step() -> None:
    """One CPU step of six nets. Each figure is from a fresh process on one thread, and every core has one."""
    print(devices.cpu())
    ways = ("archlab", "eager", "compiled")
    header(
        "net",
        "batch",
        "archlab, images/s",
        "against eager",
        "against compiled",
        f"peak MB: {' / '.join(ways)}",
    )
    with ThreadPoolExecutor(devices.usable_cores()) as pool:
        runs = {name: [pool.submit(isolated, _cpu_step, way, name) for way in ways] for name in MODELS}
        for name, futures in runs.items():
            (ours, *theirs), peaks = zip(*(future.result() for future in futures), strict=True)
            batch, ratios = MODELS[name][1], (f"{seconds / ours:.2f}x" for seconds in theirs)
            row(name, batch, f"{batch / ours:.3g}", *ratios, " / ".join(f"{peak:,.0f}" for peak in peaks))


def _gpu_epochs(way: str, name: str, at_once: int, epochs: int) -> tuple[float, float]:
    """The last epoch's seconds, and the peak MB on the card. The baseline's trials share the cores for loading."""
    if way == "archlab":
        epoch = _ours(name, 128, GPU_IMAGES, "cuda")
    else:
        torch.backends.cudnn.benchmark = True
        source, workers = noise(CIFAR, GPU_IMAGES), max(1, min(8, (os.cpu_count() or 1) // at_once - 1))
        loader = plain.loader(source.images, source.labels, 128, workers, "cuda")
        epoch = partial(plain.trainer(_plain(name).to("cuda"), "cuda"), loader)
    for _ in range(epochs):
        start = time.perf_counter()
        epoch()
        torch.cuda.synchronize()
    return time.perf_counter() - start, torch.cuda.max_memory_allocated() / 2**20


def _trials_an_hour(way: str, name: str, at_once: int) -> float:
    start, trial = time.perf_counter(), partial(_gpu_epochs, way, name, at_once)
    with ProcessPoolExecutor(at_once, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(trial, [5] * 2 * at_once))
    return 3600 * 2 * at_once / (time.perf_counter() - start)


def gpu() -> None:
    """A GPU epoch against eager autocast with a DataLoader, and trials an hour on one card, each at its best."""
    print(devices.gpus()[0])
    header(
        "net", "way", "s an epoch", "peak GPU MB", "5-epoch trials an hour, 1 / 4 at once", "against eager"
    )
    for name in ("wrn-16-4", "resnet-20"):
        base = None
        for way in ("eager", "archlab"):
            (seconds, peak), _ = isolated(_gpu_epochs, way, name, 1, 3)
            hourly = [_trials_an_hour(way, name, at_once) for at_once in (1, 4)]
            base = base or (seconds, max(hourly))
            ratios = f"{base[0] / seconds:.2f}x an epoch, {max(hourly) / base[1]:.2f}x the trials"
            row(name, way, f"{seconds:.2f}", f"{peak:.0f}", " / ".join(f"{n:.0f}" for n in hourly), ratios)
