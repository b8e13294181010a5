"""Feeds a training run. An epoch's order and augmentation follow from the seed and the epoch alone."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from archlab.trainers import augment, devices, normalize
from archlab.trainers.dataset import TrainingData
from archlab.trainers.recipe import Recipe

Batch = tuple[Tensor, Tensor]

RESIDENT_SHARE = 1 / 16  # of a GPU's memory: several trials may share the card
PREFETCHED = 4  # batches of a data set that is larger

_resident: dict[tuple[str, torch.device], Tensor] = {}


class Batches:
    def __init__(
        self,
        source: TrainingData,
        targets: Tensor,
        recipe: Recipe,
        seed: int,
        device: torch.device,
        layout: torch.memory_format,
    ) -> None:
        self.source, self.recipe, self.seed, self.device, self.layout = source, recipe, seed, device, layout
        self.size = recipe.batch_for(len(source.train))
        self.per_epoch = len(source.train) // self.size
        self.normalize = normalize.fit(recipe.normalize, source).to(device)
        self.images = np.asarray(source.images)
        self.resident = _on_device(source, device)
        self.targets = targets.to(device)

    def training(self, epoch: int, start: int = 0) -> Iterator[Batch]:
        """One epoch's batches, from batch `start` on."""
        count = len(self.source.train)
        rng = np.random.default_rng([self.seed, epoch + 1])
        order = rng.permutation(count)
        draws = torch.from_numpy(rng.random((count, 4), dtype=np.float32)).to(self.device)
        flips = torch.from_numpy(self._flips(epoch, rng)[order]).to(self.device)
        rows = self.source.train[order[: self.per_epoch * self.size]]
        for part, images, targets in self._read(rows, start):
            yield self._laid_out(self._augmented(images, draws[part], flips[part])), targets

    def evaluation(self, rows: np.ndarray) -> Iterator[Batch]:
        for _, images, targets in self._read(rows):
            yield self._laid_out(augment.centre(images, self.source.shape[1:])), targets

    def _read(self, rows: np.ndarray, start: int = 0) -> Iterator[tuple[slice, Tensor, Tensor]]:
        index = torch.tensor(rows, device=self.device)
        parts = [slice(first, first + self.size) for first in range(start * self.size, len(rows), self.size)]
        if self.resident is not None:
            batches: Iterator[Tensor] = (self.resident[index[part]] for part in parts)
        elif self.device.type == "cpu":
            batches = (torch.from_numpy(self.images[rows[part]]) for part in parts)
        else:
            batches = prefetched(self.images, [rows[part] for part in parts], self.device)
        for part, pixels in zip(parts, batches, strict=True):
            yield part, self.normalize(pixels), self.targets[index[part]]

    def _flips(self, epoch: int, rng: np.random.Generator) -> np.ndarray:
        count = len(self.source.train)
        if not self.source.flip or self.recipe.mirror == "never":
            return np.zeros(count, dtype=bool)
        if self.recipe.mirror == "random":
            return rng.random(count) < 0.5
        return (np.random.default_rng([self.seed, 0]).random(count) < 0.5) ^ bool(epoch % 2)

    def _augmented(self, images: Tensor, draws: Tensor, flips: Tensor) -> Tensor:
        size = self.source.shape[1:]
        if self.recipe.crop == "resized":
            return augment.resized(images, size, draws, flips)
        if self.recipe.crop == "none":
            return augment.mirrored(augment.centre(images, size), flips)
        # Images cached larger than the input have room to shift without padding.
        pad = round(self.recipe.shift * min(size)) if images.shape[1:3] == size else 0
        return augment.shifted(images, size, pad, self.recipe.padding == "reflect", draws, flips)

    def _laid_out(self, images: Tensor) -> Tensor:
        # `to` rather than `contiguous`: with one channel, only the strides tell the layouts apart.
        return images.permute(0, 3, 1, 2).to(memory_format=self.layout)


def prefetched(images: np.ndarray, batches: Sequence[np.ndarray], device: torch.device) -> Iterator[Tensor]:
    """A thread reads the next batches into pinned memory, from which a copy need not wait for the device."""

    def pinned(rows: np.ndarray) -> Tensor:
        return torch.from_numpy(images[rows]).pin_memory()

    with ThreadPoolExecutor(1, "prefetch") as reader:
        ahead = deque(reader.submit(pinned, rows) for rows in batches[:PREFETCHED])
        for rows in [*batches[PREFETCHED:], *[None] * len(ahead)]:
            ahead += [] if rows is None else [reader.submit(pinned, rows)]
            yield ahead.popleft().result().to(device, non_blocking=True)


def fits_on(card_bytes: int, source: TrainingData) -> bool:
    return source.images.nbytes <= RESIDENT_SHARE * card_bytes


def _on_device(source: TrainingData, device: torch.device) -> Tensor | None:
    """The whole data set on the GPU if it is small enough, kept from one trial to the next."""
    if device.type == "cpu" or not fits_on(devices.local(device.type).memory, source):
        return None
    key = (source.fingerprint, device)
    if key not in _resident:
        _resident.clear()
        _resident[key] = torch.tensor(np.asarray(source.images), device=device)
    return _resident[key]
