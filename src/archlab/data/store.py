"""A source decoded at one shape: a folder of arrays, named by its content."""

import hashlib
import json
import math
import os
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from archlab.data import copies
from archlab.data.cache import cache_dir, check_room, digest, key_of, publish, remembered
from archlab.data.geometry import Shape
from archlab.data.images import Picture, load_image, reason
from archlab.data.parallel import attempt_each
from archlab.data.sources.base import Contents, Progress, Skipped, Source
from archlab.data.splits import TRAIN
from archlab.errors import InputError

_ARRAYS = ("images", "labels", "origins", "rows", "keys", "identical", "copies", "moments")
_BATCH_BYTES = 2**20
_THREADED_PIXELS = 96 * 96  # for smaller images, threads only contend for the GIL
_PROGRESS_SECONDS = 5

Decode = Callable[[Picture], np.ndarray]


@dataclass(frozen=True)
class Store:
    """The record of one decoding. Its arrays have a row for each readable image.

    `origins` is the image's split in the source, `rows` its place there, and `keys` a hash of its original.
    `identical` is the first row with the same pixels, and `copies` the first that is the same picture.
    `moments` holds each channel's sum and sum of squares.
    """

    name: str
    content: str  # a digest of the pixels, labels and origins alone
    classes: list[str]
    white: int | None
    unreadable: list[Skipped]
    notes: list[str]

    @property
    def folder(self) -> Path:
        return cache_dir() / self.name

    def array(self, name: str) -> np.ndarray:
        return np.asarray(open_array(self.folder, name))


def open_array(folder: Path, name: str) -> np.memmap:
    return np.load(folder / f"{name}.npy", mmap_mode="r", allow_pickle=False)


def names_in(folder: Path) -> list[str]:
    """Each image's path from the source, or its row number there."""
    return json.loads((folder / "names.json").read_bytes())


def open_store(source: Source, shape: Shape, edition: int, progress: Progress) -> Store:
    def build(scratch: Path) -> dict[str, Any]:
        return asdict(_build(source, shape, edition, scratch, progress))

    def holds(record: dict[str, Any]) -> bool:
        """Nothing is damaged, and what could not be read still can't."""
        try:
            store = Store(**record)
            intact = len({len(names_in(store.folder)), *(len(store.array(name)) for name in _ARRAYS)}) == 1
        except (OSError, ValueError, EOFError):
            return False
        decode = partial(load_image, shape=shape, white=store.white, edition=edition)
        results = attempt_each(decode, [file["path"] for file in store.unreadable], 16)
        return intact and all(isinstance(result, InputError) for result in list(results))

    return Store(**remembered(("store", source.stamp, shape, edition), build, holds))


def _build(source: Source, shape: Shape, edition: int, scratch: Path, progress: Progress) -> Store:
    contents = source.read()
    threaded = max(source.outline.height * source.outline.width, shape[1] * shape[2]) > _THREADED_PIXELS
    what, fix = (
        f"{len(contents.labels):,} images of {shape[1]}x{shape[2]}",
        "use a smaller image_size or cache_size, or ",
    )
    check_room(len(contents.labels) * math.prod(shape), what, fix, "image_size")
    decode = partial(load_image, shape=shape, white=contents.white, edition=edition)
    with (scratch / "images.npy").open("wb") as file:
        arrays, errors = _write_images(contents, decode, shape, file, threaded, progress)
    rows = np.delete(np.arange(len(contents.labels)), list(errors))
    hashes, labels, origins = arrays.pop("hashes"), contents.labels[rows], contents.origins[rows]
    if len(np.unique(labels[origins == TRAIN])) < 2:
        cause = f" ({len(errors):,} can't be read, such as {next(iter(errors.values()))})" if errors else ""
        raise InputError(f"training needs readable images of at least two classes{cause}", "source")

    identical = alike = copies.firsts(hashes)
    if edition > 1 and not source.published:
        alike = copies.near_copies(np.asarray(open_array(scratch, "images")), labels, identical)
    arrays |= {"labels": labels, "origins": origins, "rows": rows, "identical": identical, "copies": alike}
    for name, array in arrays.items():
        np.save(scratch / f"{name}.npy", array.astype(np.int64))
    names = [source.names[row] if source.names else str(row) for row in rows.tolist()]
    names = [
        name.encode(errors="backslashreplace").decode() for name in names
    ]  # a file's name may be any bytes
    (scratch / "names.json").write_text(json.dumps(names))
    content = digest(shape, hashes, contents.classes, labels.tolist(), origins.tolist())
    paths = {source.paths[row]: message for row, message in errors.items()}
    store = Store(
        name=digest(content, arrays["keys"], alike, rows, names),
        content=content,
        classes=list(contents.classes),
        white=contents.white if contents.white != 1 else None,
        unreadable=[
            Skipped(path=path, reason=text.removeprefix(f"{path}: ")) for path, text in paths.items()
        ],
        notes=list(contents.notes),
    )
    publish(scratch, store.folder)
    return store


def _read(decode: Decode, picture: Picture) -> tuple[np.ndarray, int]:
    """The pixels and the key. A fault of the file system may pass, so it gets a second try."""

    def once() -> tuple[np.ndarray, int]:
        try:
            original = (
                picture.tobytes() if isinstance(picture, np.ndarray) else Path(str(picture)).read_bytes()
            )
        except (OSError, ValueError) as error:
            raise InputError(f"{picture}: {reason(error)}") from error
        return decode(picture), key_of(original)

    try:
        return once()
    except InputError as error:
        if not getattr(error.__cause__, "errno", None):
            raise
    return once()


def _write_images(
    contents: Contents, decode: Decode, shape: Shape, file: BinaryIO, threaded: bool, progress: Progress
) -> tuple[dict[str, np.ndarray], dict[int, str]]:
    """Stream the images into an .npy file. Returns their hashes, keys and moments, and the errors by row."""
    channels, height, width = shape
    total = len(contents.labels)
    hashes, keys = np.empty(total, "S16"), np.empty(total, np.int64)
    moments = np.empty((total, 2, channels), np.int64)
    errors: dict[int, str] = {}

    def write_header(count: int) -> None:  # NumPy pads it so that the count can change in place
        header = {"descr": "|u1", "fortran_order": False, "shape": (count, height, width, channels)}
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header)

    write_header(total)
    progress(f"Caching {total:,} images at {height}x{width}")
    reported = time.monotonic()
    batch_size = min(64, 1 + _BATCH_BYTES // math.prod(shape))
    results = attempt_each(partial(_read, decode), contents.pictures, batch_size, threaded)
    for row, result in zip(range(total), results, strict=True):
        if isinstance(result, InputError):
            errors[row] = result.message
            continue
        pixels, keys[row] = result
        file.write(data := pixels.tobytes())
        hashes[row] = hashlib.sha256(data).digest()[:16]
        values = pixels.reshape(-1, channels).T.astype(np.int64, order="C")
        moments[row] = values.sum(axis=1), np.vecdot(values, values)
        if time.monotonic() - reported > _PROGRESS_SECONDS:
            progress(f"Cached {row + 1:,} of {total:,} images")
            reported = time.monotonic()
    write_header(total - len(errors))
    file.flush()
    os.fsync(file.fileno())
    arrays = {"hashes": hashes, "keys": keys, "moments": moments}
    return {name: np.delete(array, list(errors), axis=0) for name, array in arrays.items()}, errors
