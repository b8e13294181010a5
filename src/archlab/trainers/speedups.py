"""Faster CPU forms of standard layers, for training only. Weights, and so exports and latency, are untouched."""

import copy
from typing import TypeVar

import torch
from torch import Tensor, nn

from archlab.trainers import winograd
from archlab.trainers.devices import Precision

Model = TypeVar("Model", bound=nn.Module)


class Conv3x3(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        if self.training and x.dtype == torch.float32 and winograd.pays(x, self.weight):
            return winograd.conv3x3(x, self.weight)
        return super().forward(x)


class Dropout(nn.Dropout):
    """Cuts each 64-bit random number into four, since drawing them is most of dropout's cost."""

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and x.dim() == 4):
            return super().forward(x)
        dropped = min(max(round(self.p * 2**16), 1), 2**16 - 1)
        last = dropped - 2**15 - 1  # of the numbers that drop
        bits = torch.empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
        # Clamping whole numbers gives 0 or 1 with vector instructions, which a comparison's bools don't.
        mask = bits[: x.numel()].clamp_(last, last + 1).sub_(last).to(x.dtype).mul_(2**16 / (2**16 - dropped))
        return x * mask.view(x.permute(0, 2, 3, 1).shape).permute(0, 3, 1, 2)


def apply(model: nn.Module, precision: Precision) -> None:
    """Winograd needs the digits of float32, and is slower than a native half precision."""
    for module in model.modules():
        if type(module) is nn.Dropout:
            module.__class__ = Dropout
        elif precision == "fp32" and type(module) is nn.Conv2d and _is_plain_3x3(module):
            module.__class__ = Conv3x3


def plain_copy(model: Model) -> Model:
    """With torch's own layers again."""
    model = copy.deepcopy(model)
    for module in model.modules():
        module.__class__ = {Dropout: nn.Dropout, Conv3x3: nn.Conv2d}.get(type(module), type(module))
    return model


def _is_plain_3x3(conv: nn.Conv2d) -> bool:
    geometry = (conv.kernel_size, conv.stride, conv.padding, conv.dilation, conv.groups)
    return geometry == ((3, 3), (1, 1), (1, 1), (1, 1), 1) and conv.bias is None
