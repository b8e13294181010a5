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
from archlab.data.leaks import Screened
from archlab.data.sources import open_source, outline_of
from archlab.data.sources.base import Progress, Source, some
from archlab.data.spec import DataSpec
from archlab.data.splits import SPLITS
from archlab.data.store import Store, names_in, open_array, open_store
from archlab.errors import InputError

MOST_LOST, FEW_FILES = 0.05, 3  # more unreadable files than both are a fault of the whole source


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
    white: int | None  # the value that is 255 in the cache, where the source has more than 8 bits
    content: str  # a digest of the images and labels
    fingerprint: str  # and of the split too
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
        return {"images": self.content} | {name: getattr(self, name) for name in SPLITS}

    def listing(self) -> dict[str, Any]:
        """The path, label and split of each image, as columns."""
        splits = np.full(len(self.labels), "unused")
        for name in SPLITS:
            splits[getattr(self, name)] = name
        return {"path": names_in(self.folder), "label": np.array(self.classes)[self.labels], "split": splits}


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
    store = open_store(source, cached, spec.edition, progress)
    screened = Screened.of(spec, source, store)
    if stored and stored["images"] == store.content:
        train, val, test = (stored[name] for name in SPLITS)
    else:
        _check_losses(spec, store)
        train, val, test = screened.split(spec)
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
        white=store.white,
        content=store.content,
        fingerprint=digest(store.content, shape, train, val, test),
        notes=(
            *notes.on_source(source, store),
            *notes.on_copies(source, store, screened),
            *notes.on_size(spec, source.outline, shape),
            *notes.on_validation(spec, screened.origins, len(val)),
            *notes.on_balance(store, train),
            *notes.on_classes(store, (train, val, test)),
        ),
    )


def audit(source: str | Path | DataSpec, progress: Progress = _silent) -> dict[str, Any]:
    """What a source holds, by its own splits, and what is wrong with it. The result is ready for JSON."""
    spec = source if isinstance(source, DataSpec) else DataSpec.parse({"source": source})
    opened = open_source(spec, progress)
    shape, cached = shapes(opened.outline, spec.image_size, spec.cache_size)
    store = open_store(opened, cached, spec.edition, progress)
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
        "copies": int(np.count_nonzero(store.array("copies") != np.arange(len(labels)))),
        "copies_across_splits": _differing(opened, store, store.array("copies"), origins),
        "conflicting_labels": _differing(opened, store, store.array("identical"), labels),
        "notes": [
            *notes.on_source(opened, store),
            *notes.on_copies(opened, store, Screened.of(spec, opened, store)),
            *notes.on_size(spec, opened.outline, shape),
            *notes.on_balance(store, indices[0]),
            *notes.on_classes(store, indices),
        ],
    }


def _differing(source: Source, store: Store, groups: np.ndarray, values: np.ndarray) -> list[list[str]]:
    """The images of each group in which the values differ."""
    found: dict[int, list[str]] = {}
    rows = store.array("rows")
    for row in np.flatnonzero(np.isin(groups, groups[values != values[groups]])):
        found.setdefault(groups[row], []).append(source.place(rows[row]))
    return list(found.values())


def _check_losses(spec: DataSpec, store: Store) -> None:
    lost, total = len(store.unreadable), len(store.unreadable) + len(store.array("labels"))
    if spec.edition > 1 and lost > max(FEW_FILES, MOST_LOST * total):
        files = [f"{file['path']} ({file['reason']})" for file in store.unreadable]
        raise InputError(
            f"{lost:,} of {total:,} images can't be read, which is over {MOST_LOST:.0%}: {some(files, 3)}. "
            "Mend or remove them; `archlab data --json` lists them all",
            "source",
        )


def _statistics(moments: np.ndarray, pixels: int) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Each channel's mean and deviation on a 0..1 scale. A constant channel gets a deviation of 1."""
    sums, squares = moments.sum(axis=0).tolist()  # Python's integers keep the variance exact
    spreads = (math.sqrt(pixels * square - total**2) for total, square in zip(sums, squares, strict=True))
    scale = 255 * pixels
    return tuple(total / scale for total in sums), tuple(spread / scale or 1.0 for spread in spreads)
