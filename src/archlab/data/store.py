"""A source decoded at one shape: a folder of arrays, named by its content."""

import hashlib
import math
import os
import shutil
import time
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from archlab.data.cache import cache_dir, digest, remembered
from archlab.data.geometry import Shape
from archlab.data.images import load_image
from archlab.data.parallel import attempt_each
from archlab.data.sources.base import Contents, Progress, Skipped, Source
from archlab.data.splits import TRAIN
from archlab.errors import InputError

_ARRAYS = ("images", "labels", "origins", "groups", "moments")
_BATCH_BYTES = 2**20
_THREADED_PIXELS = 96 * 96  # for smaller images, threads only contend for the GIL
_PROGRESS_SECONDS = 5


@dataclass(frozen=True)
class Store:
    """The record of one decoding. Its arrays have a row for each readable image.

    `origins` is the image's split in the source, `groups` is the first row with the same pixels,
    and `moments` holds each channel's sum and sum of squares.
    """

    name: str
    classes: list[str]
    unreadable: list[Skipped]
    copies_across_splits: list[list[str]]
    conflicting_labels: list[list[str]]
    notes: list[str]

    @property
    def folder(self) -> Path:
        return cache_dir() / self.name

    def array(self, name: str) -> np.ndarray:
        return np.asarray(open_array(self.folder, name))


def open_array(folder: Path, name: str) -> np.memmap:
    return np.load(folder / f"{name}.npy", mmap_mode="r", allow_pickle=False)


def open_store(source: Source, shape: Shape, progress: Progress) -> Store:
    def build(scratch: Path) -> dict[str, Any]:
        return asdict(_build(source, shape, scratch, progress))

    return Store(**remembered(("store", source.stamp, shape), build, _intact))


def _intact(record: dict[str, Any]) -> bool:
    try:
        return len({len(Store(**record).array(name)) for name in _ARRAYS}) == 1
    except (OSError, ValueError, EOFError):
        return False


def _build(source: Source, shape: Shape, scratch: Path, progress: Progress) -> Store:
    contents = source.read()
    threaded = max(source.outline.height * source.outline.width, shape[1] * shape[2]) > _THREADED_PIXELS
    _check_room(len(contents.labels), shape, scratch)
    with (scratch / "images.npy").open("wb") as file:
        hashes, moments, errors = _write_images(contents, shape, file, threaded, progress)
    kept = np.delete(np.arange(len(contents.labels)), list(errors))
    labels, origins = contents.labels[kept], contents.origins[kept]
    if len(np.unique(labels[origins == TRAIN])) < 2:
        cause = f" ({len(errors):,} can't be read, such as {next(iter(errors.values()))})" if errors else ""
        raise InputError(f"training needs readable images of at least two classes{cause}", "source")

    _, firsts, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    groups = firsts[inverse]
    for name, array in {"labels": labels, "origins": origins, "groups": groups, "moments": moments}.items():
        np.save(scratch / f"{name}.npy", array.astype(np.int64))

    def copies_differing_in(values: np.ndarray) -> list[list[str]]:
        found: dict[int, list[str]] = {}
        for row in np.flatnonzero(np.isin(groups, groups[values != values[groups]])):
            found.setdefault(groups[row], []).append(contents.name(kept[row]))
        return list(found.values())

    paths = {contents.name(row): message for row, message in errors.items()}
    store = Store(
        name=digest(shape, hashes, contents.classes, labels.tolist(), origins.tolist()),
        classes=list(contents.classes),
        unreadable=[
            Skipped(path=path, reason=text.removeprefix(f"{path}: ")) for path, text in paths.items()
        ],
        copies_across_splits=copies_differing_in(origins),
        conflicting_labels=copies_differing_in(labels),
        notes=list(contents.notes),
    )
    _publish(scratch, store.folder)
    return store


def _publish(scratch: Path, folder: Path) -> None:
    try:
        scratch.rename(folder)
    except OSError:  # the same content is there already, but it may be damaged
        for file in scratch.iterdir():
            file.replace(folder / file.name)


def _check_room(count: int, shape: Shape, scratch: Path) -> None:
    needed, free = count * math.prod(shape), shutil.disk_usage(scratch).free
    if needed > free:
        raise InputError(
            f"{count:,} images of {shape[1]}x{shape[2]} need {needed / 1e9:,.1f} GB and {cache_dir()} has "
            f"{free / 1e9:,.1f} GB free; use a smaller image_size or cache_size, "
            "or set ARCHLAB_CACHE to a folder on a larger disk",
            "image_size",
        )


def _write_images(
    contents: Contents, shape: Shape, file: BinaryIO, threaded: bool, progress: Progress
) -> tuple[np.ndarray, np.ndarray, dict[int, str]]:
    """Stream the images into an .npy file. Returns their hashes and moments, and the errors by row."""
    channels, height, width = shape
    total = len(contents.labels)
    hashes, moments = np.empty(total, "S16"), np.empty((total, 2, channels), np.int64)
    errors: dict[int, str] = {}

    def write_header(count: int) -> None:  # NumPy pads it so that the count can change in place
        header = {"descr": "|u1", "fortran_order": False, "shape": (count, height, width, channels)}
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header)

    write_header(total)
    progress(f"Caching {total:,} images at {height}x{width}")
    reported = time.monotonic()
    batch_size = min(64, 1 + _BATCH_BYTES // math.prod(shape))
    results = attempt_each(partial(load_image, shape=shape), contents.pictures, batch_size, threaded)
    for row, result in zip(range(total), results, strict=True):
        if isinstance(result, InputError):
            errors[row] = result.message
            continue
        data = result.tobytes()
        file.write(data)
        hashes[row] = hashlib.sha256(data).digest()[:16]
        values = result.reshape(-1, channels).T.astype(np.int64, order="C")
        moments[row] = values.sum(axis=1), np.vecdot(values, values)
        if time.monotonic() - reported > _PROGRESS_SECONDS:
            progress(f"Cached {row + 1:,} of {total:,} images")
            reported = time.monotonic()
    write_header(total - len(errors))
    file.flush()
    os.fsync(file.fileno())
    return np.delete(hashes, list(errors)), np.delete(moments, list(errors), axis=0), errors
