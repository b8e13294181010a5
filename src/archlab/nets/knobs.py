"""Knobs that several families share, and the rules that turn them into layers."""

from collections.abc import Mapping
from typing import Annotated, Literal, TypeVar

from pydantic import BeforeValidator, Field

from archlab.config.schema import Float, Int, not_bool
from archlab.errors import InputError
from archlab.nets.network import OnlyIf

T = TypeVar("T")

MAX_DEPTH = 10_000
MAX_CHANNELS = 4096
MAX_KERNEL = 63
NUMBER = r"\d+(?:\.\d+)?"


def _lower(value: object) -> object:
    return str(value).lower() if value is None or isinstance(value, str) else value


ANY_CASE = BeforeValidator(_lower)
IF_CIFAR = OnlyIf(lambda knobs: knobs["layout"] == "cifar")

Depth = Annotated[Int, Field(ge=1, le=MAX_DEPTH)]
Channels = Annotated[Int, Field(ge=1, le=MAX_CHANNELS)]
Multiplier = Annotated[Float, Field(gt=0, le=256)]
Rate = Annotated[Float, Field(ge=0, lt=1)]

Layout = Annotated[
    Literal["cifar", "imagenet"],
    ANY_CASE,
    Field(description="Three stages for small images, or a stride-4 stem and four stages for large ones."),
]
StemStride = Annotated[
    Annotated[Literal[1, 2, 4], BeforeValidator(not_bool)] | None,
    Field(
        description="How many times the stem shrinks each side: 2 strides its conv, and 4 adds a max pool. "
        "1 in the CIFAR layout, and 4 for ImageNet."
    ),
]
Placement = Annotated[
    Literal["none", "between", "before", "after", "head"],
    ANY_CASE,
    Field(description="Where dropout goes: between, before or after a block's convs, or in the head."),
]
DropoutRate = Annotated[
    Rate,
    OnlyIf(lambda knobs: knobs["dropout"] != "none"),
    Field(description="The share of activations that dropout zeroes."),
]
Excitation = Annotated[bool, Field(description="Squeeze-and-excitation at the end of each branch.")]
Reduction = Annotated[
    Channels,
    OnlyIf(lambda knobs: knobs["se"]),
    Field(description="How many times narrower the hidden layer of squeeze-and-excitation is."),
]
StochasticDepth = Annotated[
    Rate, Field(description="The chance of dropping the last block's branch; it rises linearly from 0.")
]


def scaled(channels: int, k: float) -> int:
    """A multiplied width: the nearest integer, and at least 1."""
    return max(1, int(channels * k + 0.5))


def repeats(depth: int, step: int, extra: int, subject: str) -> int:
    """Solve depth = step * n + extra for n."""
    n, rest = divmod(depth - extra, step)
    if n >= 1 and not rest:
        return n
    nearest = " or ".join(str(step * i + extra) for i in (n, n + 1) if i >= 1) or step + extra
    raise InputError(
        f"{subject} has depth {step}n+{extra}, so {depth} can't be built; use {nearest}", "depth"
    )


def published(depth: int, table: Mapping[int, T], subject: str) -> T:
    """Look up a depth in a family that has a fixed list of them."""
    if depth not in table:
        depths = ", ".join(map(str, table))
        raise InputError(f"{subject} of depth {depth} can't be built; use one of {depths}", "depth")
    return table[depth]
