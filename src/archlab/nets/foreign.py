"""Wraps modules that were written elsewhere: torchvision's, and the user's own."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.parameter import is_lazy

from archlab.nets.classifier import Classifier
from archlab.nets.network import Dims, FamilyError


class Foreign(Classifier):
    """Stays in the default memory layout, in which `view` works and every conv's gradient is right."""

    def __init__(self, body: object, dims: Dims) -> None:
        if not isinstance(body, nn.Module):
            raise FamilyError(f"it returned {type(body).__name__}, not an nn.Module")
        super().__init__(body, torch.contiguous_format)
        self.classes = dims.classes
        if any(map(is_lazy, [*body.parameters(), *body.buffers()])):
            modes = {module: module.training for module in self.modules()}
            with torch.no_grad():
                self.eval()(torch.zeros(2, *dims.shape))
            for module, training in modes.items():
                module.training = training

    def scores(self, x: Tensor) -> Tensor:
        """Of several outputs, the one of the right shape. In training, any further ones are side heads."""
        # A grey batch can pass for contiguous with channels-last strides, which convs would then follow.
        given = self.body(x.flatten(1).unflatten(1, x.shape[1:]))
        named = given.get("logits") if isinstance(given, Mapping) else getattr(given, "logits", None)
        outputs = given if named is None else named
        outputs = list(outputs.values()) if isinstance(outputs, Mapping) else outputs
        tensors = [
            t for t in (outputs if isinstance(outputs, tuple | list) else [outputs]) if isinstance(t, Tensor)
        ]
        squeezed = [t[None] for t in tensors if t.shape == (self.classes,) and x.shape[0] == 1]
        fitting = [t for t in tensors if t.shape == (x.shape[0], self.classes)] or squeezed
        if len(fitting) > 1 and not self.training:
            raise FamilyError(
                f"its module returns {len(fitting)} outputs that could be the scores; return one"
            )
        if not fitting:
            got = " and ".join(f"shape {tuple(t.shape)}" for t in tensors) or type(given).__name__
            raise FamilyError(f"its module returns {got}, not scores of shape {(len(x), self.classes)}")
        return fitting[0]


class ForRGB(Foreign):
    """Feeds a net for RGB images: grey is repeated, and other channel counts go through a 1x1 conv."""

    def __init__(self, body: nn.Module, dims: Dims, side: int | None) -> None:
        super().__init__(body, dims)
        channels = dims.shape[0]
        self.to_rgb = nn.Identity() if channels in (1, 3) else nn.Conv2d(channels, 3, 1, bias=False)
        self.side = side

    def scores(self, x: Tensor) -> Tensor:
        x = self.to_rgb(x)
        if self.side:
            x = F.interpolate(x, (self.side, self.side), mode="bilinear")
        return super().scores(x.expand(-1, 3, -1, -1))
