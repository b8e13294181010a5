"""Descriptions of layers. They count themselves without torch, and `builder` turns them into modules.

A layer doesn't state its input, which is whatever the layer ahead of it gives.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

from archlab.nets.network import Shape


class Measure(NamedTuple):
    """A layer's output shape and its cost."""

    shape: Shape
    params: int = 0
    macs: int = 0
    convs: int = 0


def _total(shape: Shape, *parts: Measure) -> Measure:
    _, params, macs, convs = zip(*parts, strict=True)
    return Measure(shape, sum(params), sum(macs), sum(convs))


def _strided(channels: int, shape: Shape, stride: int) -> Shape:
    return channels, -(-shape[1] // stride), -(-shape[2] // stride)


class Layer(ABC):
    @abstractmethod
    def measure(self, shape: Shape) -> Measure: ...


class Part(NamedTuple):
    """A top-level piece of a network: its stem, a stage or its head."""

    name: str
    layer: Layer
    text: str


class Elementwise(Layer):
    def measure(self, shape: Shape) -> Measure:
        return Measure(shape)


@dataclass(frozen=True)
class ReLU(Elementwise):
    pass


@dataclass(frozen=True)
class Scale(Elementwise):
    factor: float


@dataclass(frozen=True)
class Dropout(Elementwise):
    rate: float


@dataclass(frozen=True)
class DropBranch(Elementwise):
    """Stochastic depth. The i-th of a network's n such layers drops with chance `last_rate * i / n`."""

    last_rate: float


@dataclass(frozen=True)
class Norm(Layer):
    eps: float = 1e-5

    def measure(self, shape: Shape) -> Measure:
        return Measure(shape, 2 * shape[0])


@dataclass(frozen=True)
class Conv(Layer):
    """An unbiased convolution, padded so that only its stride changes the map's size."""

    channels: int
    kernel: int
    stride: int = 1
    groups: int = 1

    def measure(self, shape: Shape) -> Measure:
        out = _strided(self.channels, shape, self.stride)
        weights = self.channels * (shape[0] // self.groups) * self.kernel**2
        return Measure(out, weights, weights * out[1] * out[2], 1)

    def __str__(self) -> str:
        groups = f" in {self.groups} groups" if self.groups > 1 else ""
        return f"{self.kernel}x{self.kernel} conv {self.channels}{groups}"


@dataclass(frozen=True)
class Linear(Layer):
    features: int

    def measure(self, shape: Shape) -> Measure:
        weights = prod(shape) * self.features
        return Measure((self.features, 1, 1), weights + self.features, weights)


@dataclass(frozen=True)
class MaxPool(Layer):
    """3x3, padded, at stride 2."""

    def measure(self, shape: Shape) -> Measure:
        return Measure(_strided(shape[0], shape, 2))


@dataclass(frozen=True)
class AveragePool(Layer):
    """2x2, unpadded, at stride 2. A side of one pixel stays as it is."""

    def measure(self, shape: Shape) -> Measure:
        return Measure((shape[0], max(1, shape[1] // 2), max(1, shape[2] // 2)))


@dataclass(frozen=True)
class GlobalPool(Layer):
    def measure(self, shape: Shape) -> Measure:
        return Measure((shape[0], 1, 1))


@dataclass(frozen=True)
class ZeroPad(Layer):
    """Subsample, then append channels of zeros: the shortcut of ResNet's option A."""

    channels: int
    stride: int

    def measure(self, shape: Shape) -> Measure:
        return Measure(_strided(self.channels, shape, self.stride))


@dataclass(frozen=True)
class Excite(Layer):
    """Squeeze-and-excitation, with two biased linear layers."""

    hidden: int

    def measure(self, shape: Shape) -> Measure:
        weights = 2 * shape[0] * self.hidden
        return Measure(shape, weights + self.hidden + shape[0], weights)


@dataclass(frozen=True)
class Chain(Layer):
    layers: tuple[Layer, ...] = ()

    def measure(self, shape: Shape) -> Measure:
        params = macs = convs = 0
        for layer in self.layers:
            shape, p, m, c = layer.measure(shape)
            params, macs, convs = params + p, macs + m, convs + c
        return Measure(shape, params, macs, convs)


NOTHING = Chain()


def chain(*layers: Layer) -> Chain:
    """Layers in a row. Inner chains are spliced in, so that one network has one description."""
    flat: list[Layer] = []
    for layer in layers:
        flat += layer.layers if type(layer) is Chain else (layer,)
    return Chain(tuple(flat))


@dataclass(frozen=True)
class Repeat(Layer):
    """Copies of a layer that keeps the map's size and adds a fixed number of channels, maybe none."""

    layer: Layer
    times: int

    def measure(self, shape: Shape) -> Measure:
        first = last = self.layer.measure(shape)
        if growth := first.shape[0] - shape[0]:
            last = self.layer.measure((shape[0] + growth * (self.times - 1), shape[1], shape[2]))
        # Cost is linear in the input's channels, so the copies form an arithmetic series.
        params, macs = (first.params + last.params) * self.times, (first.macs + last.macs) * self.times
        return Measure(last.shape, params // 2, macs // 2, first.convs * self.times)


def repeat(layer: Layer, times: int) -> Layer:
    return Repeat(layer, times) if times else NOTHING


@dataclass(frozen=True)
class Gate(Layer):
    """The sigmoid g of a biased 1x1 conv scales the shortcut by 1-g and, if exclusive, the branch by g."""

    exclusive: bool
    bias: float

    def measure(self, shape: Shape) -> Measure:
        conv = Conv(shape[0], 1).measure(shape)
        return conv._replace(params=conv.params + shape[0])


@dataclass(frozen=True)
class Residual(Layer):
    """The sum of a branch and a shortcut. A gate reads the shortcut's output."""

    branch: Layer
    shortcut: Layer = NOTHING
    gate: Gate | None = None

    def measure(self, shape: Shape) -> Measure:
        branch = self.branch.measure(shape)
        gate = (self.gate or NOTHING).measure(branch.shape)
        return _total(branch.shape, branch, self.shortcut.measure(shape), gate)


@dataclass(frozen=True)
class DualPath(Layer):
    """Adds the first `summed` channels of a shortcut and a branch, and concatenates the rest of both."""

    branch: Layer
    shortcut: Layer
    summed: int

    def measure(self, shape: Shape) -> Measure:
        branch, shortcut = self.branch.measure(shape), self.shortcut.measure(shape)
        channels, height, width = branch.shape
        return _total((shortcut.shape[0] + channels - self.summed, height, width), branch, shortcut)


@dataclass(frozen=True)
class Dense(Layer):
    """Copies of a branch, each of which reads the input and the outputs of all the copies before it."""

    branch: Layer
    times: int
    recompute: bool = field(default=False, repr=False)  # not in the repr, so no part of an identity

    def measure(self, shape: Shape) -> Measure:
        return Repeat(DualPath(self.branch, NOTHING, 0), self.times).measure(shape)
