"""Dual path networks (Chen and others, 2017), and a form of our own for small images."""

import re
from collections.abc import Collection
from typing import Annotated, Any, NamedTuple

from archlab.nets import knobs
from archlab.nets.blocks import RELU, Stem, Style, bottleneck, stage
from archlab.nets.knobs import IF_CIFAR, published, repeats, scaled
from archlab.nets.layered import Layered
from archlab.nets.layers import NOTHING, Conv, DualPath, Norm, Part, chain, repeat

_NORM_RELU = chain(Norm(eps=1e-3), RELU)


class Form(NamedTuple):
    """`summed` and `group_width` are the first stage's, and double with each stage."""

    stem: Conv
    summed: int
    groups: int
    group_width: int
    blocks: tuple[int, ...]
    growth: tuple[int, ...]


_IMAGENET_FORMS = {
    68: Form(Conv(10, 3), 64, 32, 4, (3, 4, 12, 3), (16, 32, 32, 64)),
    92: Form(Conv(64, 7), 256, 32, 3, (3, 4, 20, 3), (16, 32, 24, 128)),
    98: Form(Conv(96, 7), 256, 40, 4, (3, 6, 20, 3), (16, 32, 32, 128)),
    107: Form(Conv(128, 7), 256, 50, 4, (4, 8, 20, 3), (20, 64, 64, 128)),
    131: Form(Conv(128, 7), 256, 40, 4, (4, 8, 28, 3), (16, 32, 32, 128)),
}


class DPN(Layered):
    """Dual path network: part of each block's output is added, and the rest concatenated."""

    family = "dpn"

    layout: knobs.Layout = "cifar"
    depth: knobs.Depth = 29
    """9n+2 for n blocks per stage; 68, 92, 98, 107 or 131 in the ImageNet layout."""
    k: knobs.Multiplier = 1.0
    """Scales the stem and the residual path, which start 16 and 64 wide in the CIFAR layout."""
    cardinality: Annotated[knobs.Channels, IF_CIFAR] = 8
    """The number of groups in the 3x3 conv."""
    group_width: Annotated[knobs.Channels, IF_CIFAR] = 4
    """Channels per group in the first stage; it doubles with each stage."""
    growth_rate: Annotated[knobs.Channels, IF_CIFAR] = 8
    """What a block of the first stage adds to the dense path; it doubles with each stage."""
    stem_stride: knobs.StemStride = None
    dropout: knobs.Placement = "none"
    dropout_rate: knobs.DropoutRate = 0.3
    se: knobs.Excitation = False
    se_reduction: knobs.Reduction = 16
    stochastic_depth: knobs.StochasticDepth = 0.0

    def _plan(self) -> Form:
        if self.layout == "imagenet":
            return published(self.depth, _IMAGENET_FORMS, "an ImageNet DPN")
        blocks = (repeats(self.depth, 9, 2, "a DPN"),) * 3
        growth = tuple(self.growth_rate << i for i in range(3))
        return Form(Conv(16, 3), 64, self.cardinality, self.group_width, blocks, growth)

    def parts(self, classes: int) -> list[Part]:
        form, style = self._plan(), Style.of(self)
        stem = Stem.of(self, scaled(form.stem.channels, self.k), form.stem.kernel)
        parts = [stem.part(activation=_NORM_RELU)]
        for i, (times, growth) in enumerate(zip(form.blocks, form.growth, strict=True)):
            summed, stride = scaled(form.summed << i, self.k), 2 if i else 1
            inner, out = form.groups * form.group_width << i, summed + growth
            strided, convs = (bottleneck(inner, out, each, groups=form.groups) for each in (stride, 1))
            opening, later = (style.branch(c, out, _NORM_RELU, NOTHING, _NORM_RELU) for c in (strided, convs))
            projection = chain(_NORM_RELU, Conv(summed + 2 * growth, 1, stride))
            rest = repeat(DualPath(later, NOTHING, summed), times - 1)
            parts.append(stage(i + 1, chain(DualPath(opening, projection, summed), rest), convs, times))
        return [*parts, style.head(_NORM_RELU, classes)]

    def _title(self) -> tuple[str, Collection[str]]:
        small = f"dpn-{self.depth}-{self.cardinality}x{self.group_width}d-{self.growth_rate}"
        title, told = Style.of(self).title(small if self.layout == "cifar" else f"dpn{self.depth}")
        return title, {*told, "layout", "depth", "cardinality", "group_width", "growth_rate"}

    @classmethod
    def read_name(cls, name: str) -> dict[str, Any] | None:
        if not (match := re.fullmatch(r"(se-?)?dpn-?(\d+)(?:-(\d+)x(\d+)d-(\d+))?", name)):
            return None
        se, depth, *small = match.groups()
        values = {"se": bool(se), "depth": depth}
        if small[0]:
            return values | dict(zip(("cardinality", "group_width", "growth_rate"), small, strict=True))
        return values | {"layout": "imagenet"}
