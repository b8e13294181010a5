"""The one residual block behind ResNet, pre-activation, WRN, ResNeXt and SE, and the net around it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from archlab.nets.layers import (
    NOTHING,
    Chain,
    Conv,
    DropBranch,
    Dropout,
    Excite,
    Gate,
    GlobalPool,
    Layer,
    Linear,
    MaxPool,
    Norm,
    Part,
    ReLU,
    Residual,
    Scale,
    ZeroPad,
    chain,
    repeat,
)
from archlab.nets.network import Network, brief

NORM, RELU = Norm(), ReLU()
NORM_RELU = chain(NORM, RELU)

IMAGENET_BLOCKS = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
    200: (3, 24, 36, 3),
}


class Order(NamedTuple):
    """Where the BN and ReLU between two blocks go."""

    lead: Layer = NOTHING  # ahead of the first conv
    tail: Layer = NOTHING  # after the last conv
    post: Layer = NOTHING  # after the addition


ORDERS = {
    "original": Order(tail=NORM, post=RELU),
    "bn_after_add": Order(post=NORM_RELU),
    "relu_before_add": Order(tail=NORM_RELU),
    "relu_pre": Order(lead=RELU, tail=NORM),
    "full_pre": Order(lead=NORM_RELU),
}


class Blocks(NamedTuple):
    """A stage: `times` blocks of these convs. Only the first block has their strides."""

    convs: Sequence[Conv]
    times: int


def dropout(rate: float) -> Layer:
    return Dropout(rate) if rate else NOTHING


def scale(factor: float) -> Layer:
    return NOTHING if factor == 1 else Scale(factor)


def bottleneck(inner: int, out: int, stride: int, *, groups: int = 1, early: bool = False) -> list[Conv]:
    """1x1, 3x3, 1x1. The stride is on the 3x3 unless it is `early`."""
    first, second = (stride, 1) if early else (1, stride)
    return [Conv(inner, 1, first), Conv(inner, 3, second, groups), Conv(out, 1)]


class Stem(NamedTuple):
    """The first conv, and how many times the stem shrinks each side: by that conv's stride, and then a pool."""

    channels: int
    kernel: int
    stride: int

    @classmethod
    def of(cls, network: Any, channels: int, kernel: int = 3) -> Self:
        usual = 4 if getattr(network, "layout", None) == "imagenet" else 1
        return cls(channels, kernel, network.stem_stride or usual)

    @property
    def pooled(self) -> bool:
        return self.stride == 4

    def part(self, after: Layer = NOTHING, activation: Layer = NORM_RELU) -> Part:
        """The conv is followed by the `activation` and the pool, or with no pool by `after`."""
        conv = Conv(self.channels, self.kernel, min(2, self.stride))
        if self.pooled:
            return Part("stem", chain(conv, activation, MaxPool()), f"{conv}, max pool")
        return Part("stem", chain(conv, after), str(conv))


def stage(number: int, layer: Layer, convs: Sequence[Conv], times: int) -> Part:
    return Part(f"stage{number}", layer, f"{times} x [{', '.join(map(str, convs))}]")


@dataclass(frozen=True)
class Style:
    """Everything about a block but its convs. The fields are the knobs of the same names."""

    activation: str = "original"
    projection: str = "B"
    shortcut: str = "identity"
    shortcut_scale: float = 1.0
    branch_scale: float = 1.0
    shortcut_dropout: float = 0.0
    gate_bias: float = 0.0
    dropout: str = "none"
    dropout_rate: float = 0.0
    se: bool = False
    se_reduction: int = 16
    stochastic_depth: float = 0.0

    @classmethod
    def of(cls, network: Network, **fixed: Any) -> Self:
        knobs = {knob: value for knob, value in network.knobs().items() if knob in cls.__dataclass_fields__}
        return cls(**knobs | fixed)

    def title(self, base: str) -> tuple[str, set[str]]:
        """A name with this style's SE and dropout, and the knobs that those tell."""
        suffix = "" if self.dropout == "none" else f"-drop{brief(self.dropout_rate)}-{self.dropout}"
        return "se-" * self.se + base + suffix, {"se", "dropout", "dropout_rate"}

    def dropout_at(self, placement: str) -> Layer:
        return dropout(self.dropout_rate) if self.dropout == placement else NOTHING

    def branch(
        self, convs: Sequence[Layer], width: int, lead: Layer, tail: Layer, gap: Layer = NORM_RELU
    ) -> Chain:
        """Convs with `gap` between them, whose output is `width` channels wide."""
        between = self.dropout_at("between")
        return chain(
            self.dropout_at("before"),
            lead,
            convs[0],
            *(layer for conv in convs[1:] for layer in (gap, between, conv)),
            tail,
            Excite(max(1, width // self.se_reduction)) if self.se else NOTHING,
            self.dropout_at("after"),
            scale(self.branch_scale),
            DropBranch(self.stochastic_depth) if self.stochastic_depth else NOTHING,
        )

    def head(self, lead: Layer, classes: int) -> Part:
        layer = chain(lead, GlobalPool(), self.dropout_at("head"), Linear(classes))
        return Part("head", layer, f"average pool, linear {classes}")

    def block(self, convs: Sequence[Conv], channels: int, order: Order, *, share_lead: bool = False) -> Chain:
        """One block on an input `channels` wide. A shortcut that is no identity starts after the lead."""
        width, stride = convs[-1].channels, max(conv.stride for conv in convs)
        if self.shortcut == "none" or self.shortcut_scale == 0:
            return chain(self.branch(convs, width, order.lead, order.tail), order.post)
        path = self._projection(channels, width, stride, normalised=order.tail is not NOTHING)
        shared, own = (order.lead, NOTHING) if share_lead or path is not NOTHING else (NOTHING, order.lead)
        # Dropout on the shortcut is the classic kind, which leaves the kept activations as they are.
        kept = self.shortcut_scale * (1 - self.shortcut_dropout)
        shortcut = chain(path, dropout(self.shortcut_dropout), scale(kept))
        gate = Gate(self.shortcut == "exclusive_gate", self.gate_bias) if "gate" in self.shortcut else None
        return chain(shared, Residual(self.branch(convs, width, own, order.tail), shortcut, gate), order.post)

    def _projection(self, channels: int, width: int, stride: int, *, normalised: bool) -> Layer:
        if self.projection != "C" and (channels, stride) == (width, 1):
            return NOTHING
        if self.projection == "A":
            return ZeroPad(width, stride)
        return chain(Conv(width, 1, stride), NORM if normalised else NOTHING)

    def network(
        self, stem: Stem, stages: Sequence[Blocks], classes: int, *, share_lead: bool = False
    ) -> list[Part]:
        """Stem, stages and head. With `share_lead`, every stage's first shortcut starts after the lead."""
        order = ORDERS[self.activation]
        parts, channels = [stem.part(chain(order.tail, order.post))], stem.channels
        for number, (convs, times) in enumerate(stages, 1):
            # The activation goes ahead of a pool, so the first block needs none.
            opening = order._replace(lead=NOTHING) if stem.pooled and number == 1 else order
            block = self.block(convs, channels, opening, share_lead=share_lead)
            channels = convs[-1].channels
            later = self.block([replace(c, stride=1) if c.stride > 1 else c for c in convs], channels, order)
            parts.append(stage(number, chain(block, repeat(later, times - 1)), convs, times))
        return [*parts, self.head(order.lead, classes)]
