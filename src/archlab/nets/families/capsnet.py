"""CapsNet (Sabour, Frosst and Hinton, 2017). Its modules are in `capsules`."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from archlab.config.schema import Float, Int
from archlab.errors import InputError
from archlab.nets import knobs
from archlab.nets.network import Dims, Init, OnlyIf
from archlab.nets.traced import Traced

if TYPE_CHECKING:
    from archlab.nets.classifier import Classifier

Dimensions = Annotated[Int, Field(ge=2, le=256)]


class CapsNet(Traced):
    """CapsNet: two convs, then one capsule per class, reached by routing by agreement."""

    family = "capsnet"
    ignores = ("init", "label_smoothing")

    channels: knobs.Channels = 256
    """The first conv's width."""
    kernel: Annotated[Int, Field(ge=1, le=knobs.MAX_KERNEL)] | None = None
    """The size of both unpadded convs: 9, or the largest that fits an image under 17 pixels."""
    stem_stride: knobs.StemStride = None
    """The first conv's stride; 1 by default."""
    primary_capsules: knobs.Channels = 32
    """Primary capsules at each position."""
    primary_dim: Dimensions = 8
    """The length of a primary capsule."""
    class_dim: Dimensions = 16
    """The length of a class's capsule."""
    routings: Annotated[Int, Field(ge=1, le=100)] = 3
    """Rounds of routing."""
    decoder: bool = True
    """Reconstruct the image from the true class's capsule, as a regulariser."""
    decoder_weight: Annotated[Float, Field(gt=0), OnlyIf(lambda knobs: knobs["decoder"])] = 0.0005
    """The weight of the reconstruction's summed squared error."""

    def kernel_for(self, dims: Dims) -> int:
        _, height, width = dims.shape
        stride = self.stem_stride or 1
        largest = (min(height, width) + stride) // (stride + 1)
        if self.kernel and self.kernel > largest:
            problem = f"two convs of size {self.kernel} don't fit {height}x{width} images"
            raise InputError(f"{problem}; use {largest} or less", "kernel")
        return self.kernel or min(9, largest)

    def build(self, dims: Dims, init: Init = "he_fan_out") -> "Classifier":
        from archlab.nets.families.capsules import CapsuleClassifier

        return CapsuleClassifier(self, dims)

    def identity(self, dims: Dims) -> Hashable:
        derived = {"kernel": self.kernel_for(dims), "stem_stride": self.stem_stride or 1}
        return Traced.identity(self.model_copy(update=derived), dims)

    def published_dims(self) -> Dims:
        return Dims((1, 28, 28), 10)
