"""ResNeXt (Xie and others, 2017)."""

import re
from collections.abc import Collection
from typing import Any

from archlab.nets import knobs
from archlab.nets.blocks import IMAGENET_BLOCKS, Blocks, Stem, Style, bottleneck
from archlab.nets.knobs import published, repeats, scaled
from archlab.nets.layered import Layered
from archlab.nets.layers import Part

_IMAGENET_BLOCKS = {depth: blocks for depth, blocks in IMAGENET_BLOCKS.items() if depth >= 50}


class ResNeXt(Layered):
    """ResNeXt: post-activation bottlenecks whose 3x3 conv is split into groups."""

    family = "resnext"

    layout: knobs.Layout = "cifar"
    depth: knobs.Depth = 29
    """9n+2 for n blocks per stage; 50, 101, 152 or 200 in the ImageNet layout."""
    cardinality: knobs.Channels = 8
    """The number of groups."""
    group_width: knobs.Channels = 64
    """Channels per group in the first stage; it doubles with each stage."""
    k: knobs.Multiplier = 1.0
    """Scales the stem (64k) and the blocks' outputs (256k in the first stage), but not the groups."""
    stem_stride: knobs.StemStride = None
    dropout: knobs.Placement = "none"
    dropout_rate: knobs.DropoutRate = 0.3
    se: knobs.Excitation = False
    se_reduction: knobs.Reduction = 16
    stochastic_depth: knobs.StochasticDepth = 0.0

    def _plan(self) -> tuple[int, ...]:
        if self.layout == "imagenet":
            return published(self.depth, _IMAGENET_BLOCKS, "an ImageNet ResNeXt")
        return (repeats(self.depth, 9, 2, "a ResNeXt"),) * 3

    def parts(self, classes: int) -> list[Part]:
        inner, stages = self.cardinality * self.group_width, []
        for i, times in enumerate(self._plan()):
            convs = bottleneck(inner << i, scaled(256 << i, self.k), 2 if i else 1, groups=self.cardinality)
            stages.append(Blocks(convs, times))
        stem = Stem.of(self, scaled(64, self.k), 7 if self.layout == "imagenet" else 3)
        return Style.of(self).network(stem, stages, classes)

    def _title(self) -> tuple[str, Collection[str]]:
        groups = f"{self.cardinality}x{self.group_width}d"
        if self.layout == "imagenet":
            base = f"resnext{self.depth}_{groups}"
        else:
            base = f"resnext-{self.depth}-{groups}" + "-cifar" * (self.depth in _IMAGENET_BLOCKS)
        title, told = Style.of(self).title(base)
        return title, {*told, "layout", "depth", "cardinality", "group_width"}

    @classmethod
    def read_name(cls, name: str) -> dict[str, Any] | None:
        if match := re.fullmatch(r"(se-?)?resnext-?(\d+)[-_](\d+)x(\d+)d(-cifar)?", name):
            se, depth, groups, width, small = match.groups()
            layout = "imagenet" if int(depth) in _IMAGENET_BLOCKS and not small else "cifar"
            grouping = {"cardinality": groups, "group_width": width}
            return {"se": bool(se), "layout": layout, "depth": depth, **grouping}
        return None
