"""The base of the families that are described as layers, and so are sized without torch."""

from abc import abstractmethod
from collections.abc import Hashable
from functools import lru_cache
from hashlib import blake2b
from typing import TYPE_CHECKING, Self

from pydantic import model_validator

from archlab.nets.layers import Chain, Part
from archlab.nets.network import Dims, Init, Network, Size, Stage

if TYPE_CHECKING:
    from archlab.nets.classifier import Classifier


class Layered(Network):
    @abstractmethod
    def _plan(self) -> object:
        """How often each stage repeats its block; an InputError if the knobs can't go together."""

    @model_validator(mode="after")
    def _can_exist(self) -> Self:
        self._plan()
        return self

    @abstractmethod
    def parts(self, classes: int) -> list[Part]:
        """The one description that gives the counts, the identity and the module."""

    def size(self, dims: Dims) -> Size:
        _, params, macs, convs = _whole(self, dims.classes).measure(dims.shape)
        return Size(params, macs, convs)

    def stages(self, dims: Dims) -> list[Stage]:
        stages, shape = [], dims.shape
        for name, layer, text in self.parts(dims.classes):
            shape, params, macs, _ = layer.measure(shape)
            stages.append(Stage(name, (dims.classes,) if name == "head" else shape, params, macs, text))
        return stages

    def identity(self, dims: Dims) -> Hashable:
        return blake2b(repr(_whole(self, dims.classes)).encode(), digest_size=16).digest()

    def build(self, dims: Dims, init: Init = "he_fan_out") -> "Classifier":
        from archlab.nets.builder import build

        return build(self.parts(dims.classes), dims.shape, init)


@lru_cache(maxsize=64)  # a candidate's size and identity are asked for together
def _whole(network: Layered, classes: int) -> Chain:
    return Chain(tuple(part.layer for part in network.parts(classes)))
