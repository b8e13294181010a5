"""The GPU memory that training takes: an estimate that needs no GPU, and a limit for a trial that shares one."""

import gc
from functools import partial

import torch
from torch import Tensor

from archlab.nets import Dims, Network
from archlab.nets.tracer import without_values
from archlab.trainers.devices import Device

CONTEXT_BYTES = 2**30  # what CUDA and its libraries take in each process, outside PyTorch's allocator
WORKSPACE_BYTES = 2**28  # cuDNN's
COPIES_OF_WEIGHTS = 8  # with their gradients, the optimiser's state, and the copies that check a graph
SLACK = 1.5  # gradients of activations, and the allocator's gaps


def training_bytes(network: Network, dims: Dims, batch_size: int, precision: str) -> int:
    """Counts what a forward pass keeps for the backward one."""
    values = batch_size * without_values(partial(_kept_per_image, network, dims))
    activations = values * (4 if precision == "fp32" else 2)
    return WORKSPACE_BYTES + int(SLACK * activations) + 4 * COPIES_OF_WEIGHTS * network.size(dims).params


def _kept_per_image(network: Network, dims: Dims) -> int:
    def kept_values(images: int) -> int:
        kept: dict[int, Tensor] = {}
        with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.setdefault(id(t), t), lambda t: t):
            model(torch.zeros(images, *dims.shape), torch.zeros(images, dtype=torch.long))
        return sum(tensor.numel() for tensor in kept.values())

    model = network.build(dims, "pytorch")
    return kept_values(3) - kept_values(2)


def confine(share: float, card: Device) -> None:
    """Free the last trial's memory, and hold this one to its share, so that the greedy trial is the one to fail."""
    gc.collect()
    torch.cuda.empty_cache()
    allowed = max(share / 2, share - CONTEXT_BYTES / card.memory) if share < 1 else 1.0
    torch.cuda.set_per_process_memory_fraction(allowed)
