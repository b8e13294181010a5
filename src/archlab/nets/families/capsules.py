"""The torch modules of CapsNet. A capsule is a vector along the last axis."""

from collections import OrderedDict
from math import prod
from typing import Any

import torch
from torch import Tensor, nn
from torch.linalg import vector_norm
from torch.nn import functional as F

from archlab.nets.classifier import Classifier, Outputs
from archlab.nets.network import Dims


def squash(capsules: Tensor) -> Tensor:
    """Keep each direction, and map a length r to r^2 / (1 + r^2)."""
    length = vector_norm(capsules, dim=-1, keepdim=True)
    return capsules * (length / (1 + length**2))


def route(votes: Tensor, rounds: int) -> Tensor:
    """(batch, inputs, classes, dim) votes to (batch, classes, dim) capsules.

    Each input shares itself out over the classes, in favour of those that agree with its votes.
    """
    agreement = torch.zeros_like(votes[..., :1])
    for left in reversed(range(rounds)):
        capsules = squash((agreement.softmax(dim=2) * votes).sum(1))
        if left:
            agreement = agreement + (votes * capsules[:, None]).sum(-1, keepdim=True)
    return capsules


def _conv(channels: int, width: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    conv = nn.Conv2d(channels, width, kernel, stride)
    nn.init.kaiming_normal_(conv.weight)
    return conv


class PrimaryCapsules(nn.Module):
    """Each capsule is `dim` channels of one position."""

    def __init__(self, channels: int, capsules: int, dim: int, kernel: int) -> None:
        super().__init__()
        self.conv = _conv(channels, capsules * dim, kernel, stride=2)
        self.dim = dim

    def forward(self, x: Tensor) -> Tensor:
        return squash(self.conv(x).permute(0, 2, 3, 1).reshape(x.shape[0], -1, self.dim))


class ClassCapsules(nn.Module):
    def __init__(self, inputs: int, input_dim: int, classes: int, dim: int, rounds: int) -> None:
        super().__init__()
        # Squash has no gradient near zero, so the first sum of votes is given a length of about 1/2.
        deviation = 0.5 * classes / (inputs * dim) ** 0.5
        self.weight = nn.Parameter(deviation * torch.randn(inputs, input_dim, classes * dim))
        self.classes, self.rounds = classes, rounds

    def forward(self, x: Tensor) -> Tensor:
        votes = torch.bmm(x.transpose(0, 1), self.weight).transpose(0, 1).unflatten(2, (self.classes, -1))
        return route(votes.to(self.weight.dtype), self.rounds)  # full precision under autocast


class CapsuleClassifier(Classifier):
    """The scores are the lengths of the class capsules, between 0 and 1. `net` has the family's knobs."""

    gives_lengths = True

    def __init__(self, net: Any, dims: Dims) -> None:
        kernel, (channels, *sides) = net.kernel_for(dims), dims.shape
        stride = net.stem_stride or 1
        stem_sides = ((side - kernel) // stride + 1 for side in sides)
        inputs = net.primary_capsules * prod((side - kernel) // 2 + 1 for side in stem_sides)
        parts = OrderedDict[str, nn.Module](
            stem=nn.Sequential(_conv(channels, net.channels, kernel, stride), nn.ReLU(inplace=True)),
            primary=PrimaryCapsules(net.channels, net.primary_capsules, net.primary_dim, kernel),
            classes=ClassCapsules(inputs, net.primary_dim, dims.classes, net.class_dim, net.routings),
        )
        if net.decoder:
            parts["decoder"] = nn.Sequential(
                nn.Linear(dims.classes * net.class_dim, 512),
                nn.ReLU(inplace=True),
                nn.Linear(512, 1024),
                nn.ReLU(inplace=True),
                nn.Linear(1024, prod(dims.shape)),
                nn.Sigmoid(),
            )
        # A 1x1 kernel would meet oneDNN's bug in strided channels-last convs.
        super().__init__(nn.Sequential(parts), torch.channels_last if kernel > 1 else torch.contiguous_format)
        self.decoder_weight = net.decoder_weight if net.decoder else 0.0

    def capsules(self, x: Tensor) -> Tensor:
        for name in "stem", "primary", "classes":
            x = self.body.get_submodule(name)(x)
        return x

    def scores(self, x: Tensor) -> Tensor:
        return vector_norm(self.capsules(x), dim=-1)

    def outputs(self, x: Tensor, labels: Tensor, progress: float) -> Outputs:
        capsules = self.capsules(x)
        lengths = vector_norm(capsules, dim=-1)
        if not self.decoder_weight:
            return Outputs(lengths)
        present = torch.zeros_like(lengths).scatter_(1, labels[:, None], 1.0)
        drawn = self.body.get_submodule("decoder")((capsules * present[..., None]).flatten(1))
        error = F.mse_loss(drawn, _unit_range(x.flatten(1)), reduction="sum") / len(x)
        return Outputs(lengths, penalties=[self.decoder_weight * error])


def _unit_range(pixels: Tensor) -> Tensor:
    """Stretch each normalised image over 0 to 1, the range of the decoder's sigmoid."""
    low, high = pixels.amin(1, keepdim=True), pixels.amax(1, keepdim=True)
    return (pixels - low) / (high - low).clamp_min(1e-6)
