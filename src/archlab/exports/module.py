"""A trained network with its preprocessing, as one torch module."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from archlab import tasks
from archlab.nets import Dims, Network
from archlab.nets.classifier import Classifier
from archlab.trainers import augment
from archlab.trainers.normalize import Normalize

NETWORK, NORMALIZE = "network.", "normalize_"


class Pipeline(nn.Module):
    """From N x H x W x C uint8 pixels, at the size that the study cached them, to each class's probability."""

    def __init__(self, network: Classifier, normalizer: Mapping[str, Tensor], size: tuple[int, int]) -> None:
        super().__init__()
        self.network, self.parts, self.size, self.task = network, list(normalizer), size, tasks.named()
        for name, tensor in normalizer.items():
            self.register_buffer(name, tensor)

    def forward(self, pixels: Tensor) -> Tensor:
        normalize = Normalize(**{name.removeprefix(NORMALIZE): self.get_buffer(name) for name in self.parts})
        images = augment.centre(normalize(pixels), self.size).permute(0, 3, 1, 2)
        return self.task.predictions(self.network, images)

    @torch.no_grad()
    def run(self, pixels: np.ndarray) -> np.ndarray:
        return self(torch.from_numpy(pixels)).numpy()


def load(network: Network, dims: Dims, tensors: Mapping[str, Tensor]) -> Pipeline:
    """Build the module, and then give it an export's weights."""
    with torch.random.fork_rng([]):
        module = network.build(dims, "pytorch")
    pipeline = Pipeline(module, {k: v for k, v in tensors.items() if k.startswith(NORMALIZE)}, dims.shape[1:])
    pipeline.load_state_dict(tensors)
    module.to(memory_format=module.memory_format)
    return pipeline.eval()
