"""What training needs to know of a data set."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from archlab.nets import Task


class Source(Protocol):
    """The part of `archlab.data.Dataset` that training reads."""

    @property
    def images(self) -> np.ndarray: ...
    @property
    def labels(self) -> np.ndarray: ...
    @property
    def train(self) -> np.ndarray: ...
    @property
    def classes(self) -> tuple[str, ...]: ...
    @property
    def shape(self) -> tuple[int, int, int]: ...
    @property
    def mean(self) -> tuple[float, ...]: ...
    @property
    def std(self) -> tuple[float, ...]: ...
    @property
    def flip(self) -> bool: ...
    @property
    def fingerprint(self) -> str: ...


@dataclass(frozen=True)
class InMemory:
    images: np.ndarray
    labels: np.ndarray
    train: np.ndarray
    classes: tuple[str, ...]
    shape: tuple[int, int, int]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    flip: bool
    fingerprint: str


def noise(task: Task, count: int) -> InMemory:
    """Random images, for timing a step without a data set."""
    channels, height, width = task.shape
    rng = np.random.default_rng(0)
    return InMemory(
        images=rng.integers(0, 256, (count, height, width, channels), dtype=np.uint8),
        labels=rng.integers(0, task.classes, count),
        train=np.arange(count),
        classes=tuple(map(str, range(task.classes))),
        shape=task.shape,
        mean=(0.5,) * channels,
        std=(0.29,) * channels,
        flip=True,
        fingerprint=f"noise {task} {count}",
    )
