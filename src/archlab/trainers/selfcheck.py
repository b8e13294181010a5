"""What `archlab doctor` checks on a machine. It needs only PyTorch and the training layers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from archlab import nets
from archlab.errors import InputError
from archlab.trainers import checkpoint, devices, graphs, process, speedups, timing
from archlab.trainers.dataset import noise
from archlab.trainers.loop import Training, true_float32
from archlab.trainers.recipe import Recipe

DIMS = nets.Dims((3, 16, 16), 10)
# Wide enough for Winograd, and narrow enough for the shapes that libraries have got wrong.
NETS: list[tuple[str, dict[str, object]]] = [
    ("wrn-10-3", {}),
    ("resnet-11", {"k": 0.25, "se": True, "stem_stride": 4}),
    ("resnext-11-2x4d", {"k": 0.125}),
    ("densenet-bc-10-6", {}),
    ("dpn-11-2x2d-4", {"k": 0.25}),
    ("nasnet", {"cells": 1, "filters": 8}),
    ("capsnet", {"channels": 16, "kernel": 5, "primary_capsules": 4}),
    ("torchvision", {"model": "shufflenet_v2_x0_5", "resize": 64}),
]
GRADIENT_TOLERANCE = {"fp32": 0.02, "fp16": 0.15, "bf16": 0.4}  # a max pool's near ties need this room
RESUME_TOLERANCE = {"cpu": 0.0, "cuda": 0.02}
TIMED = ("wrn-16-1", "wrn-16-4")
WITH_DROPOUT = nets.named("wrn-10-1", {"dropout": "between"})
RECIPE = Recipe(batch_size=32, epochs=2, optimizer="muon", clip_norm=2)


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str


def run(expects_gpu: bool = False) -> list[dict[str, object]]:
    """Every check, on the device that trials would use. It needs a process of its own."""
    process.dedicate(threads=1)
    kind = "cuda" if expects_gpu or devices.has_gpu() else "cpu"
    checks = [_attempt("devices", partial(_devices, kind))]
    if checks[0].ok:
        checks += [_attempt(name, check) for name, check in _checks(kind)]
    return [vars(check) for check in checks]


def _checks(kind: str) -> Iterator[tuple[str, Callable[[], tuple[bool, str]]]]:
    precision = devices.settle("auto", devices.gpus() if kind == "cuda" else [devices.cpu()])
    recipe = RECIPE.model_copy(update={"precision": precision})
    scaling = " with loss scaling" * (precision == "fp16")
    yield "precision", lambda: (True, f"`auto` trains in {precision}{scaling}")
    for name, knobs in NETS:
        network = nets.named(name, knobs)
        yield f"gradients of {network.family}", partial(gradients, network, recipe, kind)
    yield "graphs", partial(replays, recipe, kind) if kind == "cuda" else lambda: (True, "a CPU uses none")
    yield "resuming", partial(resumes, recipe, kind)
    yield "speed", partial(_speed, recipe, kind)


def _attempt(name: str, check: Callable[[], tuple[bool, str]]) -> Check:
    try:
        return Check(name, *check())
    except InputError as error:
        return Check(name, False, str(error))
    except Exception as error:
        return Check(name, False, f"{type(error).__name__}: {error}".splitlines()[0])


def _devices(kind: str) -> tuple[bool, str]:
    cards = [f"{gpu.name} ({gpu.memory / 2**30:.0f} GB)" for gpu in devices.gpus()] if kind == "cuda" else []
    cpu = f"{devices.usable_cores()} cores of {devices.cpu().name}"
    return True, f"{', '.join([*cards, cpu])}; PyTorch {torch.__version__}"


class _Smooth(TorchFunctionMode):
    """A ReLU whose input rounds to the other side of zero moves a gradient by far more than the rounding itself."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return F.silu(args[0]) if function in (F.relu, Tensor.relu) else function(*args, **kwargs or {})


def gradients(network: nets.Network, recipe: Recipe, kind: str) -> tuple[bool, str]:
    """Those of the training path, in fp32 and in the recipe's precision, against a plain float64 module on the CPU."""
    gaps = {}
    for precision in dict.fromkeys(["fp32", recipe.precision]):
        asked = recipe.model_copy(update={"precision": precision})
        training = Training(network, asked, noise(DIMS, 32), 0, kind)
        images, labels = next(training.batches.training(0))
        reference = speedups.plain_copy(training.model).to("cpu", torch.float64)
        reference.to(memory_format=torch.contiguous_format)
        exact = images.to("cpu", torch.float64, memory_format=torch.contiguous_format)
        with true_float32(), _Smooth():
            training.task.loss(reference, exact, labels.cpu())[0].backward()
            with training.autocast():
                loss, _ = training.task.loss(training.model, images, labels)
            (1024 * loss).backward()  # as a loss scaler would
        pairs = [
            (found.grad.cpu() / 1024, expected.grad)
            for found, expected in zip(training.model.parameters(), reference.parameters(), strict=True)
            if found.dim() > 1 and found.grad is not None and expected.grad is not None
        ]
        gaps[precision] = torch.stack([_gap(*pair) for pair in pairs]).max().item()
    detail = ", ".join(f"{gap:.1e} in {precision}" for precision, gap in gaps.items())
    return all(gap <= GRADIENT_TOLERANCE[p] for p, gap in gaps.items()), f"worst layer is off by {detail}"


def replays(recipe: Recipe, kind: str) -> tuple[bool, str]:
    source = noise(DIMS, 32 * (graphs.EAGER_STEPS + 4))
    losses = []
    for graphed in (False, True):
        training = Training(WITH_DROPOUT, recipe, source, 0, kind, graphed)
        for _ in range(recipe.epochs):
            list(training.epoch())
        losses.append(training.epoch_means()[0])
    assert training.graphs
    gap = abs(losses[1] / losses[0] - 1)
    detail = f"{training.graphs.replays} replayed steps end within {gap:.1e} of eager ones' loss"
    return not training.graphs.problem and gap <= RESUME_TOLERANCE["cuda"], training.graphs.problem or detail


def resumes(recipe: Recipe, kind: str) -> tuple[bool, str]:
    start = partial(Training, WITH_DROPOUT, recipe, noise(DIMS, 128), 0, kind)
    unbroken = start()
    list(unbroken.epoch())
    saved = checkpoint.save(unbroken)
    list(unbroken.epoch())
    resumed = start()
    checkpoint.restore(resumed, saved)
    list(resumed.epoch())
    gap = abs(resumed.epoch_means()[0] / unbroken.epoch_means()[0] - 1)
    return gap <= RESUME_TOLERANCE[kind], f"a resumed run's loss is within {gap:.1e} of an unbroken one's"


def _speed(recipe: Recipe, kind: str) -> tuple[bool, str]:
    recipe, dims = recipe.model_copy(update={"batch_size": 64}), nets.Dims((3, 32, 32), 10)
    rates = (1 / timing.seconds_per_image(nets.named(name), recipe, dims, 64, kind) for name in TIMED)
    figures = ", ".join(f"{name} {rate:,.0f}" for name, rate in zip(TIMED, rates, strict=True))
    return True, f"images a second at 32x32, on {timing.device_name(kind, 1)}: {figures}"


def _gap(found: Tensor, expected: Tensor) -> Tensor:
    return (found - expected).norm() / expected.norm().clamp(min=1e-30)
