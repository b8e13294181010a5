"""Turns uint8 pixels into network input, with statistics of the training part alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from archlab.errors import InputError
from archlab.trainers.dataset import TrainingData

MAX_ZCA_VALUES = 4096
ZCA_EPSILON = 0.1
BY_CHANNEL = ("mean_std", "unit")
UNIT = 1 / 255


@dataclass(frozen=True)
class Normalize:
    """`pixels * scale + offset`, on N x H x W x C batches. With `whiten`, each image is first standardised."""

    scale: Tensor
    offset: Tensor
    whiten: Tensor | None = None

    def __call__(self, pixels: Tensor) -> Tensor:
        if self.whiten is None:
            return pixels.float().mul_(self.scale).add_(self.offset)
        return ((_standardised(pixels) + self.offset) @ self.whiten).view(pixels.shape)

    def to(self, device: torch.device) -> "Normalize":
        whiten = None if self.whiten is None else self.whiten.to(device)
        return Normalize(self.scale.to(device), self.offset.to(device), whiten)


_fitted: dict[tuple[str, str], Normalize] = {}


def fit(kind: str, source: TrainingData) -> Normalize:
    """A worker keeps the last fit, since whitening takes longer than a small trial."""
    key = (kind, source.fingerprint)
    if key not in _fitted:
        _fitted.clear()
        _fitted[key] = _fit(kind, source)
    return _fitted[key]


def by_channel(kind: str, mean: Sequence[float], std: Sequence[float], width: int) -> Normalize:
    if kind == "unit":
        return Normalize(torch.tensor(UNIT), torch.tensor(0.0))
    # A full row of constants lets the multiply run over long vectors instead of triples.
    means, deviations = (torch.tensor(values).repeat(width, 1) for values in (mean, std))
    return Normalize(torch.tensor(UNIT) / deviations, -means / deviations)


def _fit(kind: str, source: TrainingData) -> Normalize:
    if kind in BY_CHANNEL:
        return by_channel(kind, source.mean, source.std, width=source.images.shape[2])
    unit, count = torch.tensor(UNIT), len(source.train)
    if kind == "pixel_mean":
        total = sum((chunk.sum(0) for chunk in _chunks(source)), torch.tensor(0))
        return Normalize(unit, (total.double() / (-255 * count)).float())
    values = source.images[0].size
    if values > MAX_ZCA_VALUES:
        raise InputError(f"ZCA is limited to {MAX_ZCA_VALUES} values an image, and these have {values}")
    first, second = torch.zeros(values).double(), torch.zeros(values, values).double()
    for chunk in map(_standardised, _chunks(source)):
        first += chunk.sum(0)
        second += chunk.T @ chunk
    centre = first / count
    variances, axes = torch.linalg.eigh(second / count - centre.outer(centre))
    return Normalize(unit, -centre.float(), (axes * (variances + ZCA_EPSILON).rsqrt() @ axes.T).float())


def _standardised(pixels: Tensor) -> Tensor:
    flat = pixels.flatten(1).float()
    deviation, mean = torch.std_mean(flat, dim=1, keepdim=True)
    return (flat - mean) / deviation.clamp(min=1e-3)


def _chunks(source: TrainingData) -> Iterator[Tensor]:
    images = source.images
    pieces = 1 + len(source.train) * images[0].size // 2**23
    return (torch.from_numpy(images[rows]) for rows in np.array_split(source.train, pieces))
