"""The torch modules that the layer descriptions need beyond those of torch.nn."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint


def subsample(x: Tensor, step: int) -> Tensor:
    """Slicing would give the same, but its gradient leaves channels-last, which slows every layer before it."""
    return x if step == 1 else F.avg_pool2d(x, 1, step)


def global_mean(x: Tensor) -> Tensor:
    """Taken over a channels-last view, for the same reason."""
    return x.permute(0, 2, 3, 1).mean((1, 2))


class SubsampledConv(nn.Conv2d):
    """A strided 1x1 conv that subsamples first.

    It is the same function, but oneDNN's own strided kernel gives wrong gradients, or corrupts the heap,
    on narrow channels-last inputs (oneDNN issue 6035).
    """

    def __init__(self, channels: int, width: int, step: int) -> None:
        super().__init__(channels, width, 1, bias=False)
        self.step = step

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(subsample(x, self.step))


def conv(channels: int, width: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Conv2d:
    if kernel == 1 and stride > 1 and groups == 1:
        return SubsampledConv(channels, width, stride)
    return nn.Conv2d(channels, width, kernel, stride, kernel // 2, groups=groups, bias=False)


def drop_examples(x: Tensor, rate: float) -> Tensor:
    """Zero whole examples at random, and scale the others up so that the mean stays."""
    return x * x.new_empty(len(x), 1, 1, 1).bernoulli_(1 - rate).div_(1 - rate)


class DropBranch(nn.Module):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        return drop_examples(x, self.rate) if self.training else x


class Scale(nn.Module):
    def __init__(self, factor: float) -> None:
        super().__init__()
        self.factor = factor

    def forward(self, x: Tensor) -> Tensor:
        return x * self.factor


class GlobalPool(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return global_mean(x)


class ZeroPad(nn.Module):
    def __init__(self, extra: int, step: int) -> None:
        super().__init__()
        self.extra, self.step = extra, step

    def forward(self, x: Tensor) -> Tensor:
        return F.pad(subsample(x, self.step), (0, 0, 0, 0, 0, self.extra))


class Excite(nn.Module):
    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__()
        self.squeeze = nn.Linear(channels, hidden)
        self.expand = nn.Linear(hidden, channels)

    def forward(self, x: Tensor) -> Tensor:
        weights = self.expand(self.squeeze(global_mean(x)).relu()).sigmoid()
        return x * weights[:, :, None, None]


class Gate(nn.Module):
    def __init__(self, channels: int, exclusive: bool, bias: float) -> None:
        super().__init__()
        self.conv = nn.Conv2d(channels, channels, 1)
        self.conv.bias = nn.Parameter(torch.full((channels,), bias))
        self.exclusive = exclusive

    def forward(self, branch: Tensor, shortcut: Tensor) -> tuple[Tensor, Tensor]:
        g = self.conv(shortcut).sigmoid()
        return g * branch if self.exclusive else branch, (1 - g) * shortcut


class Residual(nn.Module):
    def __init__(self, branch: nn.Module, shortcut: nn.Module, gate: nn.Module | None) -> None:
        super().__init__()
        self.branch, self.shortcut, self.gate = branch, shortcut, gate

    def forward(self, x: Tensor) -> Tensor:
        branch, shortcut = self.branch(x), self.shortcut(x)
        if self.gate is not None:
            branch, shortcut = self.gate(branch, shortcut)
        return branch + shortcut


class DualPath(nn.Module):
    def __init__(self, branch: nn.Module, shortcut: nn.Module, summed: int) -> None:
        super().__init__()
        self.shortcut, self.branch, self.summed = shortcut, branch, summed

    def forward(self, x: Tensor) -> Tensor:
        old, new, n = self.shortcut(x), self.branch(x), self.summed
        return torch.cat([old[:, :n] + new[:, :n], old[:, n:], new[:, n:]], 1)


class Dense(nn.Module):
    """With `recompute`, training keeps only each branch's output, so memory is linear in depth."""

    def __init__(self, branches: Iterable[nn.Module], recompute: bool) -> None:
        super().__init__()
        self.branches = nn.ModuleList(branches)
        self.recompute = recompute

    def forward(self, x: Tensor) -> Tensor:
        if not (self.recompute and torch.is_grad_enabled()):
            for branch in self.branches:
                x = torch.cat([x, branch(x)], 1)
            return x
        features = [x]
        for branch in self.branches:
            features.append(_recomputed(branch, features))
        return torch.cat(features, 1)


def _recomputed(branch: nn.Module, features: list[Tensor]) -> Tensor:
    return checkpoint(
        lambda *inputs: branch(torch.cat(inputs, 1)),
        *features,
        use_reentrant=False,
        context_fn=lambda: (nullcontext(), _buffers_kept(branch)),
    )


@contextmanager
def _buffers_kept(module: nn.Module) -> Iterator[None]:
    """Run on copies of the buffers, so that BN doesn't count a recomputed batch twice."""
    buffers = [(m, name, buffer) for m in module.modules() for name, buffer in m.named_buffers(recurse=False)]
    for owner, name, buffer in buffers:
        setattr(owner, name, buffer.clone())
    try:
        yield
    finally:
        for owner, name, buffer in buffers:
            setattr(owner, name, buffer)
