"""DenseNet (Huang and others, 2017)."""

import re
from collections.abc import Collection
from typing import Annotated, Any, Literal

from pydantic import Field

from archlab.config.schema import Float
from archlab.nets import knobs
from archlab.nets.blocks import NORM_RELU, Stem, Style, stage
from archlab.nets.knobs import ANY_CASE, IF_CIFAR, published, repeats
from archlab.nets.layered import Layered
from archlab.nets.layers import NOTHING, AveragePool, Conv, Dense, Part, chain

_IMAGENET_LAYERS = {
    121: (6, 12, 24, 16),
    161: (6, 12, 36, 24),
    169: (6, 12, 32, 32),
    201: (6, 12, 48, 32),
    264: (6, 12, 64, 48),
}


def _imagenet_growth(depth: int) -> int:
    return 48 if depth == 161 else 32


class DenseNet(Layered):
    """DenseNet: each layer's output is concatenated onto its input."""

    family = "densenet"

    layout: knobs.Layout = "cifar"
    bottleneck: Annotated[bool, IF_CIFAR] = False
    """A 1x1 conv to four times the growth rate ahead of each 3x3. The ImageNet layout always has it."""
    depth: knobs.Depth = 40
    """3n+4 for n layers per stage, or 6n+4 with bottlenecks; 121, 161, 169, 201 or 264 for ImageNet."""
    growth_rate: knobs.Channels = 12
    """The channels that each layer adds."""
    compression: Annotated[Float, Field(gt=0, le=1)] | None = None
    """The share of channels that a transition keeps: 0.5 with bottlenecks, else 1."""
    stem: knobs.Channels | None = None
    """The first conv's width: twice the growth rate with bottlenecks, else 16."""
    stem_stride: knobs.StemStride = None
    dropout: Annotated[Literal["none", "between", "before", "after", "head", "every_conv"], ANY_CASE] = "none"
    """As in other families; `every_conv` puts it after each conv but the stem."""
    dropout_rate: knobs.DropoutRate = 0.3
    save_memory: bool = False
    """Recompute each layer in the backward pass: the same results, in less memory and more time."""

    def _plan(self) -> tuple[int, ...]:
        if self.layout == "imagenet":
            return published(self.depth, _IMAGENET_LAYERS, "an ImageNet DenseNet")
        step, subject = (6, "a DenseNet with bottlenecks") if self.bottleneck else (3, "a DenseNet")
        return (repeats(self.depth, step, 4, subject),) * 3

    def parts(self, classes: int) -> list[Part]:
        style, growth, large = Style.of(self), self.growth_rate, self.layout == "imagenet"
        narrowed = self.bottleneck or large
        compression = self.compression or (0.5 if narrowed else 1)
        channels = self.stem or (2 * growth if narrowed else 16)
        convs = [Conv(4 * growth, 1), Conv(growth, 3)] if narrowed else [Conv(growth, 3)]
        drop = style.dropout_at("every_conv")
        branch = style.branch([chain(conv, drop) for conv in convs], growth, NORM_RELU, NOTHING)

        parts = [Stem.of(self, channels, 7 if large else 3).part()]
        for i, times in enumerate(self._plan()):
            if i:
                channels = max(1, int(channels * compression + 1e-9))
                conv = Conv(channels, 1)
                layer = chain(NORM_RELU, conv, drop, AveragePool())
                parts.append(Part(f"transition{i}", layer, f"{conv}, average pool"))
            parts.append(stage(i + 1, Dense(branch, times, self.save_memory), convs, times))
            channels += times * growth
        return [*parts, style.head(NORM_RELU, classes)]

    def _title(self) -> tuple[str, Collection[str]]:
        told = {"layout", "bottleneck", "depth", "save_memory"}
        if self.layout == "imagenet":
            usual = self.growth_rate == _imagenet_growth(self.depth)
            base = f"densenet{self.depth}" + f"-{self.growth_rate}" * (not usual)
        else:
            compression = self.compression or (0.5 if self.bottleneck else 1)
            letters = "b" * self.bottleneck + "c" * (compression < 1)
            base = "-".join(filter(None, ["densenet", letters, f"{self.depth}-{self.growth_rate}"]))
            told |= {"compression"} if compression in (0.5, 1) else set()
        title, styled = Style.of(self).title(base)
        return title, {*told, *styled, "growth_rate"}

    @classmethod
    def read_name(cls, name: str) -> dict[str, Any] | None:
        if match := re.fullmatch(r"densenet-(?:(bc|b|c)-)?(\d+)-(\d+)", name):
            letters = match[1] or ""
            compression = {"b": 1, "c": 0.5}.get(letters)
            values = {"bottleneck": "b" in letters, "compression": compression}
            return values | {"depth": match[2], "growth_rate": match[3]}
        if match := re.fullmatch(r"densenet-?(\d+)(?:-(\d+))?", name):
            growth = match[2] or _imagenet_growth(int(match[1]))
            return {"layout": "imagenet", "depth": match[1], "growth_rate": growth}
        return None
