"""What the training loop sees of any network."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn


class Outputs(NamedTuple):
    """What a module gives its task's loss."""

    scores: Tensor
    auxiliary: Sequence[tuple[float, Tensor]] = ()  # the scores of side heads, each with its weight
    penalties: Sequence[Tensor] = ()  # a family's own terms


class Classifier(nn.Module):
    """Turns a batch of images into class scores. A family that trains on more overrides `outputs`."""

    gives_lengths = False  # from 0 to 1, in place of logits

    def __init__(self, body: nn.Module, memory_format: torch.memory_format = torch.channels_last) -> None:
        super().__init__()
        self.body = body
        self.memory_format = memory_format
        self.frozen: list[nn.Module] = []  # parts that stay in evaluation mode

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for part in self.frozen:
            part.eval()
        return self

    def forward(self, x: Tensor, labels: Tensor | None = None, progress: float = 0) -> Any:
        """The scores; or with labels, the `Outputs` for training."""
        return self.scores(x) if labels is None else self.outputs(x, labels, progress)

    def scores(self, x: Tensor) -> Tensor:
        return self.body(x)

    def outputs(self, x: Tensor, labels: Tensor, progress: float) -> Outputs:
        return Outputs(self.scores(x))


def initialise(body: nn.Module, init: str) -> None:
    """He-normal convs and a zero bias in the last linear layer; or PyTorch's own defaults."""
    if init == "pytorch":
        return
    for conv in body.modules():
        if isinstance(conv, nn.Conv2d):
            nn.init.kaiming_normal_(conv.weight, mode="fan_in" if init == "he_fan_in" else "fan_out")
    *_, last = (layer for layer in body.modules() if isinstance(layer, nn.Linear))
    nn.init.zeros_(last.bias)
