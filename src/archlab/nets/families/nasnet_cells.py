"""The torch modules of NASNet-A."""

from collections import OrderedDict
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from archlab.nets.classifier import Classifier, Outputs, initialise
from archlab.nets.modules import GlobalPool, conv, drop_examples
from archlab.nets.network import Dims, Init

Pair = tuple[Tensor, Tensor]  # the outputs of the last two cells, the older one first


class Wiring(NamedTuple):
    """States p (the older input), h (the newer one), then a to e, each the sum of two operations."""

    nodes: str
    outputs: str
    stride: int


STATES = "phabcde"
NORMAL = Wiring("sep5:h sep3:p  sep5:p sep3:p  avg:h same:p  avg:p avg:p  sep3:h same:h", "pabcde", 1)
REDUCTION = Wiring("sep5:h sep7:p  max:h sep7:p  avg:h sep5:p  same:b avg:a  sep3:a max:h", "bcde", 2)


class Map(NamedTuple):
    """A cell's input: its width, and how many reductions it has been through."""

    channels: int
    level: int


@dataclass(frozen=True)
class Operations:
    """Makes the operations whose output is `width` channels wide."""

    width: int
    eps: float

    def norm(self) -> nn.Module:
        return nn.BatchNorm2d(self.width, self.eps)

    def project(self, channels: int, *, activated: bool = True) -> nn.Sequential:
        return nn.Sequential(*[nn.ReLU()] * activated, conv(channels, self.width, 1), self.norm())

    def separable(self, channels: int, kernel: int, stride: int) -> nn.Sequential:
        depthwise = conv(channels, channels, kernel, stride, groups=channels)
        return nn.Sequential(nn.ReLU(), depthwise, *self.project(channels, activated=False))

    def make(self, kind: str, channels: int, stride: int) -> nn.Module:
        if kind.startswith("sep"):
            kernel = int(kind[-1])
            return self.separable(channels, kernel, stride) + self.separable(self.width, kernel, 1)
        if kind == "avg":
            first: nn.Module = PaddedAveragePool(stride)
        else:
            first = nn.MaxPool2d(3, stride, 1) if kind == "max" else nn.Identity()
        if channels == self.width:
            return first
        return nn.Sequential(first, self.project(channels, activated=kind == "same"))


class PaddedAveragePool(nn.Module):
    """A 3x3 mean of the pixels that lie inside the map.

    Before PyTorch 2.14, CUDA's kernel for a padded pool has wrong gradients in channels-last (pytorch#188344).
    This pads first, and pools with no padding.
    """

    def __init__(self, stride: int) -> None:
        super().__init__()
        self.stride = stride

    def forward(self, x: Tensor) -> Tensor:
        inside = x.new_ones(1, 1, *x.shape[2:], dtype=torch.promote_types(x.dtype, torch.float32))
        return (self._mean(x) / self._mean(inside)).to(x.dtype)

    def _mean(self, x: Tensor) -> Tensor:
        return F.avg_pool2d(F.pad(x, (1, 1, 1, 1)), 3, self.stride)


class Halve(nn.Module):
    """Halves the resolution with two strided 1x1 convs, the second a pixel down and to the right."""

    def __init__(self, channels: int, make: Operations) -> None:
        super().__init__()
        self.even = conv(channels, make.width // 2, 1, 2)
        self.odd = conv(channels, make.width - self.even.out_channels, 1, 2)
        self.norm = make.norm()

    def forward(self, x: Tensor) -> Tensor:
        x = x.relu()
        return self.norm(torch.cat([self.even(x), self.odd(F.pad(x, (-1, 1, -1, 1)))], 1))


class Cell(nn.Module):
    """The first cell has no older input, and reads the stem as it is in its place."""

    def __init__(self, wiring: Wiring, older: Map | None, last: Map, make: Operations, skip: bool) -> None:
        super().__init__()
        self.wiring, self.skip = wiring, skip
        self.drop = 0.0
        self.fit_older: nn.Module = nn.Identity()
        if older and older.level < last.level:
            self.fit_older = Halve(older.channels, make)
        elif older and older.channels != make.width:
            self.fit_older = make.project(older.channels)
        self.fit_last = make.project(last.channels)

        widths = dict.fromkeys(STATES, make.width) | ({} if older else {"p": last.channels})
        self.steps = [tuple(step.split(":")) for step in wiring.nodes.split()]
        self.operations = nn.ModuleList(
            make.make(kind, widths[source], wiring.stride if source in "ph" else 1)
            for kind, source in self.steps
        )
        too_wide = "p" in wiring.outputs and widths["p"] != make.width
        self.fit_output = make.project(widths["p"], activated=False) if too_wide else nn.Identity()

    def forward(self, inputs: Pair) -> Pair:
        older, last = inputs
        states = {"p": self.fit_older(older), "h": self.fit_last(last)}
        for i, node in enumerate(STATES[2:]):
            states[node] = self._operate(2 * i, states) + self._operate(2 * i + 1, states)
        states["p"] = self.fit_output(states["p"])
        return older if self.skip else last, torch.cat([states[name] for name in self.wiring.outputs], 1)

    def _operate(self, step: int, states: dict[str, Tensor]) -> Tensor:
        kind, source = self.steps[step]
        x = self.operations[step](states[source])
        return drop_examples(x, self.drop) if self.training and self.drop and kind != "same" else x


class Stem(nn.Sequential):
    def forward(self, x: Tensor) -> Pair:
        x = super().forward(x)
        return x, x


class Head(nn.Sequential):
    def forward(self, inputs: Pair) -> Tensor:
        return super().forward(inputs[1])


def _auxiliary_head(channels: int, sides: list[int], classes: int, eps: float) -> Head:
    window = [min(5, side) for side in sides]
    height, width = ((side - size) // 3 + 1 for side, size in zip(sides, window, strict=True))
    return Head(
        nn.ReLU(),
        nn.AvgPool2d((window[0], window[1]), 3),
        *Operations(128, eps).project(channels, activated=False),
        nn.ReLU(inplace=True),
        nn.Conv2d(128, 768, (height, width), bias=False),
        nn.BatchNorm2d(768, eps),
        nn.ReLU(inplace=True),
        GlobalPool(),
        nn.Linear(768, classes),
    )


class NASNetClassifier(Classifier):
    """The body's parts run in order, but `auxiliary` is a side branch that only the loss reads."""

    def __init__(self, body: nn.Module, auxiliary_weight: float, drop_path: float) -> None:
        super().__init__(body)
        self.auxiliary_weight, self.drop_path = auxiliary_weight, drop_path
        self.cells = [module for module in body.modules() if isinstance(module, Cell)]

    def scores(self, x: Tensor) -> Tensor:
        return self._run(x, auxiliary=False)[-1]

    def outputs(self, x: Tensor, labels: Tensor, progress: float) -> Outputs:
        for position, cell in enumerate(self.cells, 1):
            cell.drop = self.drop_path * progress * position / len(self.cells)
        *side, scores = self._run(x, auxiliary=True)
        return Outputs(scores, [(self.auxiliary_weight, early) for early in side])

    def _run(self, x: Tensor, *, auxiliary: bool) -> list[Tensor]:
        side = []
        for name, part in self.body.named_children():
            if name != "auxiliary":
                x = part(x)
            elif auxiliary:
                side.append(part(x))
        return [*side, x]


def build(net: Any, dims: Dims, init: Init) -> Classifier:
    """`net` has the family's knobs."""
    large = net.layout == "imagenet"
    eps = 1e-3 if large else 1e-5
    older, last = None, Map(net.stem_width, 0)

    def cell(wiring: Wiring, width: int, skip: bool = False) -> Cell:
        nonlocal older, last
        module = Cell(wiring, older, last, Operations(width, eps), skip)
        output = Map(width * len(wiring.outputs), last.level + wiring.stride - 1)
        older, last = older if skip else last, output
        return module

    channels, *sides = dims.shape
    stride = 2 if large else net.stem_stride or 1
    first = nn.Conv2d(channels, net.stem_width, 3, min(2, stride), 0 if large else 1, bias=False)
    pool = [nn.MaxPool2d(3, 2, 1)] * (stride == 4)
    parts = OrderedDict[str, nn.Module](stem=Stem(first, nn.BatchNorm2d(net.stem_width, eps), *pool))
    sides = [(side - 1) // stride + (not large) for side in sides]
    if large:
        parts["reduce"] = nn.Sequential(*(cell(REDUCTION, max(2, net.filters // by)) for by in (4, 2)))
    for i in range(3):
        if i == 2 and net.auxiliary_weight:
            sides = [-(-side >> last.level) for side in sides]
            parts["auxiliary"] = _auxiliary_head(last.channels, sides, dims.classes, eps)
        width = net.filters << i
        cells = [cell(REDUCTION, width, net.skip_reduction)] if i else []
        parts[f"stage{i + 1}"] = nn.Sequential(*cells, *(cell(NORMAL, width) for _ in range(net.cells)))
    parts["head"] = Head(nn.ReLU(), GlobalPool(), nn.Linear(last.channels, dims.classes))
    body = nn.Sequential(parts)
    initialise(body, init)
    return NASNetClassifier(body, net.auxiliary_weight, net.drop_path)
