"""Counts a torch module by running it once, as training does, on the meta device where it allows that."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from archlab.errors import InputError
from archlab.nets.network import Dims, Network, Size, Stage

T = TypeVar("T")

_BATCH = 2
_CONVS = (nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)


def without_values(work: Callable[[], T]) -> T:
    """Do some work on the meta device, or else on the CPU, and leave the random state as it was."""

    def on(device: str) -> T:
        with torch.random.fork_rng(devices=[]), torch.device(device), torch.enable_grad():
            return work()

    try:
        with warnings.catch_warnings(action="ignore"):  # such as that loading weights does nothing here
            return on("meta")
    except InputError:
        raise
    except Exception:  # some modules read their own values, and meta tensors have none
        return on("cpu")


def trace(network: Network, dims: Dims) -> tuple[Size, list[Stage]]:
    return without_values(partial(_trace, network, dims))


def _trace(network: Network, dims: Dims) -> tuple[Size, list[Stage]]:
    counter = FlopCounterMode(display=False)
    macs, shapes = Counter[str](), dict[str, tuple[int, ...]]()

    def so_far() -> int:
        return counter.get_total_flops() // (2 * _BATCH)

    def enter(name: str, *_: object) -> None:
        macs[name] -= so_far()

    def leave(name: str, module: nn.Module, inputs: object, output: object) -> None:
        macs[name] += so_far()
        last = output[-1] if isinstance(output, tuple | list) and output else output
        shapes[name] = tuple(last.shape[1:]) if isinstance(last, Tensor) else ()

    # The counter can't see into fused attention, which gradients and the math backend both turn off.
    with sdpa_kernel(SDPBackend.MATH):
        model = network.build(dims, "pytorch").eval()
        parts = dict(_parts(model.body))
        for name, part in parts.items():
            part.register_forward_pre_hook(partial(enter, name))
            part.register_forward_hook(partial(leave, name))
        with counter:
            x, y = torch.zeros(_BATCH, *dims.shape), torch.zeros(_BATCH, dtype=torch.long)
            model(x, y)

    size = Size(_params(model), so_far(), sum(isinstance(module, _CONVS) for module in model.modules()))
    stages = [Stage(n, shapes[n], _params(parts[n]), macs[n], _text(parts[n])) for n in shapes]
    rest = size.params - sum(stage.params for stage in stages), size.macs - macs.total()
    if any(rest):
        stages.append(Stage("other", (dims.classes,), *rest, "outside the parts above"))
    return size, stages


def _parts(module: nn.Module, prefix: str = "") -> Iterator[tuple[str, nn.Module]]:
    for name, child in module.named_children():
        if isinstance(child, nn.ModuleList | nn.ModuleDict):
            yield from _parts(child, f"{prefix}{name}.")
        else:
            yield prefix + name, child


def _params(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def _text(module: nn.Module) -> str:
    members = module if isinstance(module, nn.Sequential) else [module]
    kinds = Counter(type(member).__name__ for member in members)
    return ", ".join(f"{count} x {kind}" if count > 1 else kind for kind, count in kinds.items())
