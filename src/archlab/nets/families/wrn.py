"""Wide residual networks (Zagoruyko and Komodakis, 2016)."""

import re
from collections.abc import Collection
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from archlab.config.schema import Int
from archlab.errors import InputError
from archlab.nets import knobs
from archlab.nets.blocks import Blocks, Stem, Style
from archlab.nets.knobs import MAX_KERNEL, NUMBER, repeats, scaled
from archlab.nets.layered import Layered
from archlab.nets.layers import Conv, Part
from archlab.nets.network import OnlyIf, brief

BASIC = "B(3,3)"
MAX_CONVS = 32


def _normal_block(value: object) -> str:
    text = re.sub(r"\s", "", str(value)).upper()
    match = re.fullmatch(r"B?\(([\d,]+)\)|\[([\d,]+)\]|([\d,]+)", text)
    sizes = match[match.lastindex or 0].split(",") if match else [""]
    if not all(sizes):
        raise InputError(f'{value!r:.80} is not a block; list its kernel sizes, as in "B(3,1,3)"')
    if len(sizes) > MAX_CONVS:
        raise InputError(f"a block has at most {MAX_CONVS} convs, not {len(sizes)}")
    for size in sizes:
        if float(size) > MAX_KERNEL or int(size) % 2 == 0:
            raise InputError(
                f"{value!r:.80} has a kernel of {size:.20}; use odd sizes from 1 to {MAX_KERNEL}"
            )
    return f"B({','.join(str(int(size)) for size in sizes)})"


class WRN(Layered):
    """Wide residual network: three stages of pre-activation blocks."""

    family = "wrn"

    block: Annotated[str, BeforeValidator(_normal_block)] = BASIC
    """The kernel sizes of a block's convs."""
    l: Annotated[Int, Field(ge=1, le=MAX_CONVS), OnlyIf(lambda knobs: knobs["block"] == BASIC)] = 2
    """The deepening factor: how many 3x3 convs the basic block has."""
    blocks: Annotated[Int, Field(ge=1, le=knobs.MAX_DEPTH // 3)] | None = None
    """Blocks per stage, in place of `depth`."""
    depth: Annotated[knobs.Depth, OnlyIf(lambda knobs: knobs["blocks"] is None)] = 16
    """3ln+4 for n blocks per stage of l 3x3 convs, and 6n+4 for any other block."""
    k: knobs.Multiplier = 1.0
    """The widening factor: the stages are 16k, 32k and 64k wide."""
    stem_stride: knobs.StemStride = None
    dropout: knobs.Placement = "none"
    dropout_rate: knobs.DropoutRate = 0.3
    se: knobs.Excitation = False
    se_reduction: knobs.Reduction = 16
    stochastic_depth: knobs.StochasticDepth = 0.0

    def _plan(self) -> tuple[list[int], int, int]:
        """The kernels, the blocks per stage, and what one more block per stage adds to `depth`."""
        kernels = [3] * self.l if self.block == BASIC else [int(size) for size in self.block[2:-1].split(",")]
        step = 3 * len(kernels) if set(kernels) == {3} else 6
        subject = f"a WRN with l={self.l}" if self.block == BASIC else f"a WRN with block {self.block}"
        return kernels, self.blocks or repeats(self.depth, step, 4, subject), step

    def parts(self, classes: int) -> list[Part]:
        (first, *later), times, _ = self._plan()
        stages = []
        for base, stride in (16, 1), (32, 2), (64, 2):
            width = scaled(base, self.k)
            stages.append(Blocks([Conv(width, first, stride), *(Conv(width, size) for size in later)], times))
        return Style.of(self, activation="full_pre").network(Stem.of(self, 16), stages, classes)

    def _title(self) -> tuple[str, Collection[str]]:
        kernels, times, step = self._plan()
        block = f"-{self.block}" if set(kernels) != {3} else f"-l{len(kernels)}" * (len(kernels) != 2)
        title, told = Style.of(self).title(f"wrn-{step * times + 4}-{brief(self.k)}{block}")
        return title, {*told, "block", "l", "blocks", "depth", "k"}

    @classmethod
    def read_name(cls, name: str) -> dict[str, Any] | None:
        if match := re.fullmatch(rf"(se-?)?wrn-(\d+)-({NUMBER})(?:-l(\d+)|-(b\(.*\)))?", name):
            se, depth, k, l, block = match.groups()
            return {"se": bool(se), "depth": depth, "k": k, "l": l or 2, "block": block or BASIC}
        return None
