"""NASNet-A (Zoph and others, 2018). Its modules are in `nasnet_cells`."""

import re
from collections.abc import Collection, Hashable
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from archlab.config.schema import Float, Int
from archlab.errors import InputError
from archlab.nets import knobs
from archlab.nets.network import Dims, Init
from archlab.nets.traced import Traced

if TYPE_CHECKING:
    from archlab.nets.classifier import Classifier

_FINAL_WIDTH = 24  # times `filters`: the last cell joins six states that are four times as wide
_IMAGENET_FORMS: dict[tuple[int, int], dict[str, Any]] = {
    (4, 44): {"layout": "imagenet"},
    (6, 168): {"layout": "imagenet", "stem": 96, "skip_reduction": True},
}


class NASNet(Traced):
    """NASNet-A: searched cells of separable convs and pools, each reading the two cells before it."""

    family = "nasnet"
    ignores = ()

    layout: Annotated[
        knobs.Layout, Field(description="`imagenet` has a strided stem and two more reduction cells.")
    ] = "cifar"
    cells: Annotated[Int, Field(ge=1, le=100)] = 6
    """Normal cells in each of the three stages."""
    filters: Annotated[knobs.Channels, Field(ge=2)] = 32
    """The width of the first stage's operations; it doubles at each reduction cell."""
    stem: knobs.Channels | None = None
    """The first conv's width: three times `filters` in the CIFAR layout, 32 for ImageNet."""
    stem_stride: Annotated[knobs.StemStride, knobs.IF_CIFAR] = None
    """How many times the stem of the CIFAR layout shrinks each side: 2 strides its conv, and 4 adds a max pool."""
    skip_reduction: bool = False
    """The cell after a reduction takes its older input from one cell further back."""
    drop_path: knobs.Rate = 0.4
    """The chance of dropping an operation in the last cell at the end of training."""
    auxiliary_weight: Annotated[Float, Field(ge=0, le=100)] = 0.0
    """The weight of the auxiliary head's loss (0.4 in the paper). At 0 there is no such head."""

    @property
    def stem_width(self) -> int:
        return self.stem or (3 * self.filters if self.layout == "cifar" else 32)

    def build(self, dims: Dims, init: Init = "he_fan_out") -> "Classifier":
        from archlab.nets.families.nasnet_cells import build

        if self.layout == "imagenet" and min(dims.shape[1:]) < 3:
            raise InputError("the ImageNet layout needs images of 3x3 or more; use cifar", "layout")
        return build(self, dims, init)

    def identity(self, dims: Dims) -> Hashable:
        derived = {"stem": self.stem_width, "stem_stride": self.stem_stride or 1}
        return Traced.identity(self.model_copy(update=derived), dims)

    def published_dims(self) -> Dims:
        large = self.layout == "imagenet" and (self.cells, self.filters) == (6, 168)
        return Dims((3, 331, 331), 1000) if large else super().published_dims()

    def _title(self) -> tuple[str, Collection[str]]:
        title = f"nasnet-a-{self.cells}@{_FINAL_WIDTH * self.filters}"
        form = _IMAGENET_FORMS.get((self.cells, self.filters))
        if form and form.items() <= vars(self).items():
            return title, {"cells", "filters", *form}
        told = {"cells", "filters", "layout"}
        return title + f"-{self.layout}" * bool(form or self.layout != "cifar"), told

    @classmethod
    def read_name(cls, name: str) -> dict[str, Any] | None:
        if not (match := re.fullmatch(r"nasnet-a-(\d+)@(\d+)(?:-(cifar|imagenet))?", name)):
            return None
        cells, (filters, rest) = int(match[1]), divmod(int(match[2]), _FINAL_WIDTH)
        if rest:
            nearest = f"{filters * _FINAL_WIDTH} or {(filters + 1) * _FINAL_WIDTH}"
            raise InputError(
                f"a NASNet ends {_FINAL_WIDTH} times `filters` wide, not {match[2]}; use {nearest}"
            )
        form = {"layout": match[3]} if match[3] else _IMAGENET_FORMS.get((cells, filters), {})
        return {"cells": cells, "filters": filters, **form}
