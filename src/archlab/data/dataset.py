"""From a spec to a data set that is ready to train on, or to an account of it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from archlab.data import notes
from archlab.data.cache import digest
from archlab.data.geometry import Shape, shapes
from archlab.data.sources import open_source, outline_of
from archlab.data.sources.base import Progress
from archlab.data.spec import DataSpec
from archlab.data.splits import SPLITS, split
from archlab.data.store import open_array, open_store


@dataclass(frozen=True, eq=False)
class Dataset:
    """Cached images and their split. It pickles without pixels: each process maps them from `folder`."""

    folder: Path
    train: np.ndarray = field(repr=False)
    val: np.ndarray = field(repr=False)
    test: np.ndarray = field(repr=False)
    classes: tuple[str, ...]
    shape: Shape
    mean: tuple[float, ...]
    std: tuple[float, ...]
    flip: bool
    fingerprint: str
    notes: tuple[str, ...]

    @property
    def images(self) -> np.memmap:
        """N x H x W x C of uint8, at the cached size, read-only."""
        return open_array(self.folder, "images")

    @property
    def labels(self) -> np.ndarray:
        return np.array(open_array(self.folder, "labels"))

    @property
    def split(self) -> dict[str, Any]:
        """Each split's rows, and the digest of the images that they count in."""
        return {"images": self.folder.name} | {name: getattr(self, name) for name in SPLITS}


def _silent(message: str) -> None:
    """Report no progress."""


def peek(spec: DataSpec) -> tuple[Shape, int]:
    """The network's input shape and the number of classes, without decoding or downloading anything."""
    outline = outline_of(spec)
    return shapes(outline, spec.image_size, spec.cache_size)[0], outline.classes


def count(spec: DataSpec) -> dict[str, int]:
    """The images in each of the source's own splits, without decoding them."""
    origins = open_source(spec, _silent).read().origins
    return dict(zip(SPLITS, np.bincount(origins, minlength=len(SPLITS)).tolist(), strict=True))


def prepare(spec: DataSpec, progress: Progress = _silent, stored: Mapping[str, Any] | None = None) -> Dataset:
    """Decode the source unless it is cached, and split it. A `stored` split holds, if it is of these very images."""
    source = open_source(spec, progress)
    shape, cached = shapes(source.outline, spec.image_size, spec.cache_size)
    store = open_store(source, cached, progress)
    if stored and stored["images"] == store.name:
        train, val, test = (stored[name] for name in SPLITS)
    else:
        train, val, test = split(spec, store.array("labels"), store.array("origins"), store.array("groups"))
    mean, std = _statistics(store.array("moments")[train], pixels=len(train) * cached[1] * cached[2])
    return Dataset(
        folder=store.folder,
        train=train,
        val=val,
        test=test,
        classes=tuple(store.classes),
        shape=shape,
        mean=mean,
        std=std,
        flip=spec.flips,
        fingerprint=digest(store.name, shape, train, val, test),
        notes=(
            *notes.on_source(source, store),
            *notes.on_size(spec, source.outline, shape),
            *notes.on_validation(spec, store, len(val)),
            *notes.on_balance(store, train),
            *notes.on_classes(store, (train, val, test)),
        ),
    )


def audit(source: str | Path | DataSpec, progress: Progress = _silent) -> dict[str, Any]:
    """What a source holds, by its own splits, and what is wrong with it. The result is ready for JSON."""
    spec = source if isinstance(source, DataSpec) else DataSpec.parse({"source": source})
    opened = open_source(spec, progress)
    shape, cached = shapes(opened.outline, spec.image_size, spec.cache_size)
    store = open_store(opened, cached, progress)
    labels, origins = store.array("labels"), store.array("origins")
    indices = [np.flatnonzero(origins == origin) for origin in range(len(SPLITS))]
    counts = [np.bincount(labels[rows], minlength=len(store.classes)).tolist() for rows in indices]
    return {
        "source": spec.source,
        "shape": list(shape),
        "classes": store.classes,
        "counts": {
            name: dict(zip(store.classes, row, strict=True))
            for name, row in zip(SPLITS, counts, strict=True)
            if any(row)
        },
        "skipped": [*store.unreadable, *opened.skipped],
        "copies": int(np.count_nonzero(store.array("groups") != np.arange(len(labels)))),
        "copies_across_splits": store.copies_across_splits,
        "conflicting_labels": store.conflicting_labels,
        "notes": [
            *notes.on_source(opened, store),
            *notes.on_size(spec, opened.outline, shape),
            *notes.on_balance(store, indices[0]),
            *notes.on_classes(store, indices),
        ],
    }


def _statistics(moments: np.ndarray, pixels: int) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Each channel's mean and deviation on a 0..1 scale. A constant channel gets a deviation of 1."""
    sums, squares = moments.sum(axis=0).tolist()  # Python's integers keep the variance exact
    spreads = (math.sqrt(pixels * square - total**2) for total, square in zip(sums, squares, strict=True))
    scale = 255 * pixels
    return tuple(total / scale for total in sums), tuple(spread / scale or 1.0 for spread in spreads)
