"""A trained network with its preprocessing, as one torch module."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from archlab.nets import Network, Task
from archlab.trainers import augment
from archlab.trainers.normalize import Normalize

NETWORK, NORMALIZE = "network.", "normalize_"


class Pipeline(nn.Module):
    """From N x H x W x C uint8 pixels, at the size that the study cached them, to each class's probability."""

    def __init__(self, network: Network, task: Task, tensors: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.size = task.shape[1:]
        with torch.random.fork_rng([]):
            self.network = network.build(task, "pytorch")
        self.parts = [name for name in tensors if name.startswith(NORMALIZE)]
        for name in self.parts:
            self.register_buffer(name, tensors[name])
        self.load_state_dict(tensors)
        self.network.to(memory_format=self.network.memory_format)
        self.eval()

    def forward(self, pixels: Tensor) -> Tensor:
        normalize = Normalize(**{name.removeprefix(NORMALIZE): self.get_buffer(name) for name in self.parts})
        images = augment.centre(normalize(pixels), self.size).permute(0, 3, 1, 2)
        return self.network.probabilities(self.network(images))

    @torch.no_grad()
    def run(self, pixels: np.ndarray) -> np.ndarray:
        return self(torch.from_numpy(pixels)).numpy()
