"""Estimates the GPU memory that training takes, without a GPU."""

import torch
from torch import Tensor

from archlab.nets import Network, Task

CONTEXT_BYTES = 2**30  # CUDA's own, and cuDNN's workspace
COPIES_OF_WEIGHTS = 4  # the weights, their gradient, and up to two optimiser states
SLACK = 1.5  # gradients of activations, and the allocator's gaps


def training_bytes(network: Network, task: Task, batch_size: int) -> int:
    """Counts what a forward pass keeps for the backward one, at two bytes a value as under bf16."""

    def kept_values(images: int) -> int:
        kept: dict[int, Tensor] = {}
        with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.setdefault(id(t), t), lambda t: t):
            model(torch.empty(images, *task.shape, device="meta"))
        return sum(tensor.numel() for tensor in kept.values())

    with torch.device("meta"):
        model = network.build(task, "pytorch")
    activations = 2 * batch_size * (kept_values(3) - kept_values(2))
    return CONTEXT_BYTES + int(SLACK * (activations + 4 * COPIES_OF_WEIGHTS * network.size(task).params))
