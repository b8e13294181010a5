"""What the training loop sees of any network."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from archlab.nets.network import Init


class Classifier(nn.Module):
    """Turns a batch of images into class scores. A family with a loss of its own overrides `loss`."""

    def __init__(self, body: nn.Module, memory_format: torch.memory_format = torch.channels_last) -> None:
        super().__init__()
        self.body = body
        self.memory_format = memory_format

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x)

    def probabilities(self, scores: Tensor) -> Tensor:
        return scores.softmax(1)

    def loss(self, x: Tensor, y: Tensor, *, label_smoothing: float, progress: float) -> tuple[Tensor, Tensor]:
        """The batch's mean loss and its scores. `progress` runs from 0 to 1 over training."""
        scores = self(x)
        return F.cross_entropy(scores, y, label_smoothing=label_smoothing), scores


def initialise(body: nn.Module, init: Init) -> None:
    """He-normal convs and a zero bias in the last linear layer; or PyTorch's own defaults."""
    if init == "pytorch":
        return
    for conv in body.modules():
        if isinstance(conv, nn.Conv2d):
            nn.init.kaiming_normal_(conv.weight, mode="fan_in" if init == "he_fan_in" else "fan_out")
    *_, last = (layer for layer in body.modules() if isinstance(layer, nn.Linear))
    nn.init.zeros_(last.bias)
