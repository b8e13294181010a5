"""Progressive resizing: a run starts on shrunken images, which cost less, and ends on whole ones."""

import torch
from torch import Tensor
from torch.nn import functional as F

from archlab.nets import Dims
from archlab.nets.classifier import Classifier
from archlab.trainers.recipe import Side


class Resizer:
    """A net that reads only its own size gets the small images enlarged again, so that all nets see the same."""

    def __init__(self, model: Classifier, dims: Dims, sizes: set[Side], device: torch.device) -> None:
        self.whole = dims.shape[1:]
        self.readable = {size for size in sizes - {self.whole} if _reads(model, dims.shape[0], size, device)}

    def __call__(self, images: Tensor, size: Side) -> Tensor:
        if size == self.whole:
            return images
        # Without antialiasing, which would leave out the fine detail that the last steps must handle.
        small = F.interpolate(images, size, mode="bilinear")
        return small if size in self.readable else F.interpolate(small, self.whole, mode="bilinear")


def _reads(model: Classifier, channels: int, size: Side, device: torch.device) -> bool:
    images = torch.zeros(2, channels, *size, device=device).to(memory_format=model.memory_format)
    labels = torch.zeros(2, dtype=torch.long, device=device)
    model.eval()
    try:
        with torch.no_grad(), torch.random.fork_rng([device] if device.type == "cuda" else []):
            model(images, labels)
    except Exception:  # a user's module may raise anything
        return False
    finally:
        model.train()
    return True
