"""What training needs to know of a data set."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from archlab.nets import Dims

if TYPE_CHECKING:
    from archlab.data import Dataset

TrainingData: TypeAlias = "Dataset | InMemory"


@dataclass(frozen=True)
class InMemory:
    """The part of a `Dataset` that training reads."""

    images: np.ndarray
    labels: np.ndarray
    train: np.ndarray
    classes: tuple[str, ...]
    shape: tuple[int, int, int]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    flip: bool
    fingerprint: str


def noise(dims: Dims, count: int) -> InMemory:
    """Random images, for timing a step without a data set."""
    channels, height, width = dims.shape
    rng = np.random.default_rng(0)
    return InMemory(
        images=rng.integers(0, 256, (count, height, width, channels), dtype=np.uint8),
        labels=rng.integers(0, dims.classes, count),
        train=np.arange(count),
        classes=tuple(map(str, range(dims.classes))),
        shape=dims.shape,
        mean=(0.5,) * channels,
        std=(0.29,) * channels,
        flip=True,
        fingerprint=f"noise {dims} {count}",
    )
