"""ResNet and its plain counterpart (He and others, 2015), with the variants of Identity Mappings (2016)."""

import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from archlab.config.schema import Float
from archlab.nets import knobs
from archlab.nets.blocks import IMAGENET_BLOCKS, Blocks, Stem, Style, bottleneck
from archlab.nets.knobs import ANY_CASE, IF_CIFAR, NUMBER, published, repeats, scaled
from archlab.nets.layered import Layered
from archlab.nets.layers import Conv, Part
from archlab.nets.network import OnlyIf, brief

_CONVS = {"single": 1, "basic": 2, "bottleneck": 3}
_NAME = re.compile(
    r"(?P<se>se-?)?(?P<kind>resnet|preact|plain)-?(?P<depth>\d+)(?P<small>-cifar)?"
    r"(?:-(?P<block>single|basic|bottleneck))?(?:-opt(?P<projection>[abc]))?(?:-(?P<version>v1|v1\.5))?"
)
_WIDE_NAME = re.compile(rf"(se-?)?(wrn-|wide_resnet)(\d+)[-_]({NUMBER})(-imagenet)?")

Shortcut = Literal["identity", "none", "scale", "exclusive_gate", "shortcut_gate", "conv", "dropout"]
Activation = Literal["original", "bn_after_add", "relu_before_add", "relu_pre", "full_pre"]
Projection = Annotated[Literal["A", "B", "C"], BeforeValidator(lambda value: str(value).upper())]
Factor = Annotated[Float, Field(ge=0, le=100)]


def _block(knobs: Mapping[str, Any]) -> str:
    if knobs["layout"] == "imagenet":
        return "bottleneck" if knobs["depth"] >= 50 else "basic"
    return knobs["block"]


def _usual_block(depth: int) -> str:
    """The block that a bare CIFAR name stands for."""
    return "bottleneck" if depth == 164 or (depth % 9 == 2 and depth % 6 != 2) else "basic"


def _if_shortcut(*kinds: str) -> OnlyIf:
    return OnlyIf(lambda knobs: knobs["shortcut"] in kinds)


IF_BOTTLENECK = OnlyIf(lambda knobs: _block(knobs) == "bottleneck")
IF_RESIDUAL = OnlyIf(lambda knobs: knobs["shortcut"] != "none")


class ResNet(Layered):
    """ResNet, with any shortcut and activation order; a plain net when it has no shortcuts."""

    family = "resnet"

    layout: knobs.Layout = "cifar"
    block: Annotated[Literal["basic", "bottleneck", "single"], ANY_CASE, IF_CIFAR] = "basic"
    """Two 3x3 convs; 1x1, 3x3, 1x1; or one 3x3. In the ImageNet layout it follows from the depth."""
    depth: knobs.Depth = 20
    """6n+2, 9n+2 or 3n+2 by block, for n blocks per stage; 18, 34, 50, 101, 152 or 200 for ImageNet."""
    k: knobs.Multiplier = 1.0
    """Scales every width, except that the ImageNet stem never grows past 64."""
    inner_k: Annotated[knobs.Multiplier, IF_BOTTLENECK] = 1.0
    """Scales only the inside of a bottleneck, as in WRN-50-2."""
    stride_on: Annotated[Annotated[Literal["first", "3x3"], ANY_CASE] | None, IF_BOTTLENECK] = None
    """The bottleneck's conv that has the stride: `first` in the CIFAR layout, `3x3` for ImageNet."""
    shortcut: Annotated[Shortcut, ANY_CASE] = "identity"
    """What the shortcut does to its input; `none` gives a plain net."""
    shortcut_scale: Annotated[Factor, _if_shortcut("scale")] = 0.5
    """The constant that multiplies the shortcut."""
    branch_scale: Annotated[Factor, _if_shortcut("scale")] = 1.0
    """The constant that multiplies the branch."""
    gate_bias: Annotated[
        Float, Field(ge=-100, le=100), _if_shortcut("exclusive_gate", "shortcut_gate")
    ] = -6.0
    """The gate's initial bias; the lower it is, the closer the shortcut starts to an identity."""
    shortcut_dropout: Annotated[knobs.Rate, _if_shortcut("dropout")] = 0.5
    """The share of the shortcut's activations that are zeroed."""
    projection: Annotated[
        Projection | None, OnlyIf(lambda knobs: knobs["shortcut"] not in ("none", "conv"))
    ] = None
    """Where the shape changes, A pads with zeros and B projects; C projects in every block.
    A for CIFAR nets without bottlenecks, else B."""
    activation: Annotated[Activation, ANY_CASE, IF_RESIDUAL] = "original"
    """The order of conv, BN, ReLU and the addition; `full_pre` is the pre-activation ResNet."""
    stem_stride: knobs.StemStride = None
    dropout: knobs.Placement = "none"
    dropout_rate: knobs.DropoutRate = 0.3
    se: knobs.Excitation = False
    se_reduction: knobs.Reduction = 16
    stochastic_depth: Annotated[knobs.StochasticDepth, IF_RESIDUAL] = 0.0

    def _plan(self) -> tuple[int, ...]:
        if self.layout == "imagenet":
            return published(self.depth, IMAGENET_BLOCKS, "an ImageNet ResNet")
        return (repeats(self.depth, 3 * _CONVS[self.block], 2, f"a ResNet of {self.block} blocks"),) * 3

    def _strides_early(self) -> bool:
        return self.stride_on == "first" if self.stride_on else self.layout == "cifar"

    def _usual_projection(self) -> str:
        return "A" if self.layout == "cifar" and self.block != "bottleneck" else "B"

    def parts(self, classes: int) -> list[Part]:
        large, block, stages = self.layout == "imagenet", _block(vars(self)), []
        for i, times in enumerate(self._plan()):
            base, stride = (64 if large else 16) << i, 2 if i else 1
            if block == "bottleneck":
                inner, out = scaled(base, self.k * self.inner_k), scaled(4 * base, self.k)
                convs = bottleneck(inner, out, stride, early=self._strides_early())
            else:
                width = scaled(base, self.k)
                convs = [Conv(width, 3, stride), Conv(width, 3)][: _CONVS[block]]
            stages.append(Blocks(convs, times))
        stem = Stem.of(self, scaled(64, min(self.k, 1)), 7) if large else Stem.of(self, scaled(16, self.k))
        projection = "C" if self.shortcut == "conv" else self.projection or self._usual_projection()
        return Style.of(self, projection=projection).network(stem, stages, classes, share_lead=True)

    def _title(self) -> tuple[str, Collection[str]]:
        told = {"layout", "block", "depth", "stride_on", "projection"}
        kind, narrowed = "resnet", _block(vars(self)) == "bottleneck"
        if self.shortcut == "none":
            kind, told = "plain", told | {"shortcut"}
        elif self.activation == "full_pre":
            kind, told = "preact", told | {"activation"}
        widener = "inner_k" if narrowed else "k"

        if self.layout == "cifar":
            base = f"{kind}-{self.depth}" + "-cifar" * (self.depth in IMAGENET_BLOCKS)
            base += f"-{self.block}" * (self.block != _usual_block(self.depth))
        elif kind == "resnet" and (k := getattr(self, widener)) != 1:
            base, told = f"wrn-{self.depth}-{brief(k)}" + "-imagenet" * (self.depth == 34), told | {widener}
        else:
            base = f"{kind}{self.depth}"
        if self.projection not in (None, self._usual_projection()):
            base += f"-opt{self.projection}"
        usually_early = self.layout == "cifar" or (self.se and base.startswith("resnet"))
        if narrowed and self._strides_early() != usually_early:
            base += "-v1.5" if usually_early else "-v1"
        title, styled = Style.of(self).title(base)
        return re.sub(r"^se-(?=resnet\d)", "se", title), told | styled

    @classmethod
    def read_name(cls, name: str) -> dict[str, Any] | None:
        if match := _WIDE_NAME.fullmatch(name):
            se, prefix, depth, k, marked = match.groups()
            # 34 is also 6n+4, so a bare wrn-34-k is the CIFAR net.
            if marked or prefix == "wide_resnet" or int(depth) in IMAGENET_BLOCKS.keys() - {34}:
                widener = "inner_k" if int(depth) >= 50 else "k"
                return {"se": bool(se), "layout": "imagenet", "depth": depth, widener: k}
        if not (match := _NAME.fullmatch(name)):
            return None
        depth, se, kind = int(match["depth"]), bool(match["se"]), match["kind"]
        large = depth in IMAGENET_BLOCKS and not (match["small"] or match["block"])
        version = match["version"] or ("v1" if large and se and kind == "resnet" else "")
        return {
            "layout": "imagenet" if large else "cifar",
            "block": match["block"] or _usual_block(depth),
            "depth": depth,
            "stride_on": {"v1": "first", "v1.5": "3x3"}.get(version),
            "shortcut": "none" if kind == "plain" else "identity",
            "projection": match["projection"],
            "activation": "full_pre" if kind == "preact" else "original",
            "se": se,
        }
