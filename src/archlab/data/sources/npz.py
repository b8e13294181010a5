"""An .npz file of image and label arrays. Images are streamed from it, so it may be larger than RAM."""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile

import numpy as np

from archlab.data import arrays, scale
from archlab.data.cache import stamp
from archlab.data.geometry import Outline, Shape
from archlab.data.sources.base import (
    SPLIT_WORDS,
    Contents,
    Progress,
    Source,
    number_classes,
    some,
    split_named,
    words,
)
from archlab.data.spec import DataSpec
from archlab.data.splits import SPLITS, TRAIN
from archlab.errors import InputError

_ROLES = {
    **dict.fromkeys(("x", "images", "image", "imgs", "data", "inputs"), "images"),
    **dict.fromkeys(("y", "labels", "label", "targets", "target"), "labels"),
}
_POSITIONAL = {"arr_0": "x", "arr_1": "y"}  # np.savez(file, images, labels)
_CLASS_NAMES = ("classes", "class_names", "label_names", "target_names")
_CHUNK_BYTES = 2**22


@dataclass(frozen=True)
class _Images:
    """One array of images in the file."""

    file: Path
    key: str
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def image_shape(self) -> Shape:
        return arrays.layout(self.key, self.shape)[1]

    def chunks(self) -> Iterator[np.ndarray]:
        size = math.prod(self.shape[1:]) * self.dtype.itemsize
        with _explained(self.file), ZipFile(self.file) as archive, archive.open(f"{self.key}.npy") as stream:
            if _header(stream)[1]:  # in Fortran order no image is contiguous
                yield np.frombuffer(stream.read(), self.dtype).reshape(self.shape, order="F")
            while data := stream.read(size * (1 + _CHUNK_BYTES // size)):
                yield np.frombuffer(data, self.dtype).reshape(-1, *self.shape[1:])

    def pictures(self, white: int | None) -> Iterator[np.ndarray]:
        batches = (scale.eight_bit(chunk, white or 255) for chunk in self.chunks())
        return (image for batch in batches for image in arrays.channels_last(batch))


def open_npz(file: Path, spec: DataSpec, progress: Progress) -> Source:
    key = stamp([file])
    with _explained(file), ZipFile(file) as archive, np.load(file, allow_pickle=False) as stored:
        pairs = _pairs(stored.files)
        parts = [_images(file, archive, pair["images"]) for pair in pairs.values()]
        if len({part.image_shape for part in parts}) > 1:
            found = some([f"{part.key} is {part.shape}" for part in parts])
            raise ValueError(f"the splits' images differ in shape ({found}); save them alike")
        channels, height, width = parts[0].image_shape
        names_key = next((key for key in _CLASS_NAMES if key in stored), None)
        class_names = stored[names_key].astype(str).ravel() if names_key else None
        names = [
            name
            for part, pair in zip(parts, pairs.values(), strict=True)
            for name in _labels(pair["labels"], stored[pair["labels"]], part, class_names)
        ]
        used = {names_key, *(key for pair in pairs.values() for key in pair.values())}
        unused = [key for key in stored.files if key not in used]
    origins = np.repeat(list(pairs), [part.shape[0] for part in parts])
    classes, labels = number_classes(names, origins, file)

    def read() -> Contents:
        progress(f"Reading {file.name}")
        with _explained(file):
            white = _white(parts, spec.edition)
        pictures = (image for part in parts for image in part.pictures(white))
        return Contents(classes, labels, origins, pictures, white)

    notes = [f"Arrays that are not used: {some(unused)}"] if unused else []
    return Source(key, Outline(len(classes), channels, height, width), read, notes)


@contextmanager
def _explained(file: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (BadZipFile, zlib.error, EOFError, KeyError) as error:
        raise InputError(
            f"{file} is not a whole .npz ({error}); save it with numpy.savez", "source"
        ) from None
    except ValueError as error:
        pickled = "it holds Python objects, which are unsafe to load; save arrays of numbers or strings"
        raise InputError(f"{file}: {pickled if 'allow_pickle' in str(error) else error}", "source") from None


def _pairs(keys: list[str]) -> dict[int, dict[str, str]]:
    """The keys of each split's images and labels."""
    pairs: dict[int, dict[str, str]] = {}
    for key in keys:
        name = _POSITIONAL.get(key, key) if len(keys) == 2 else key
        if role := _ROLES.get("".join(word for word in words(name) if word not in SPLIT_WORDS)):
            origin = split_named(name) or TRAIN
            if (other := pairs.setdefault(origin, {}).setdefault(role, key)) != key:
                raise ValueError(f"both {other} and {key} could be the {SPLITS[origin]} {role}; keep one")
    if not pairs or any(len(pair) < 2 for pair in pairs.values()):
        raise ValueError(
            f"can't pair images with labels among the arrays {some(keys)}; "
            "name them x and y, or x_train, y_train, x_test and y_test"
        )
    return dict(sorted(pairs.items()))


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    if np.lib.format.read_magic(stream) == (1, 0):
        return np.lib.format.read_array_header_1_0(stream)
    return np.lib.format.read_array_header_2_0(stream)


def _images(file: Path, archive: ZipFile, key: str) -> _Images:
    with archive.open(f"{key}.npy") as stream:
        shape, _, dtype = _header(stream)
    if dtype.kind not in "buif":
        raise ValueError(f"{key} holds {dtype} values; save images of one size as an array of uint8")
    return _Images(file, key, shape, dtype)


def _labels(key: str, values: np.ndarray, images: _Images, class_names: np.ndarray | None) -> list[str]:
    """Each image's class name, from numbers, strings or one-hot rows."""
    count = images.shape[0]
    if (
        values.ndim == 2
        and values.shape[1] > 1
        and np.isin(values, (0, 1)).all()
        and (values.sum(1) == 1).all()
    ):
        values = values.argmax(axis=1)
    if values.shape not in ((count,), (count, 1)):
        raise ValueError(
            f"{key} has shape {values.shape}; give one label for each of {count:,} in {images.key}"
        )
    values = values.ravel()
    if values.dtype.kind == "f":
        if len(odd := np.flatnonzero(~np.isfinite(values) | (values != np.rint(values)))):
            raise ValueError(f"{key}[{odd[0]}] is {values[odd[0]]}; use whole numbers or names as labels")
        values = values.astype(np.int64)
    if class_names is not None and values.dtype.kind in "iu":
        if len(odd := np.flatnonzero((values < 0) | (values >= len(class_names)))):
            raise ValueError(f"{key}[{odd[0]}] is {values[odd[0]]}, but {len(class_names)} classes are named")
        values = class_names[values]
    return values.astype(str).tolist()


def _white(parts: list[_Images], edition: int) -> int | None:
    if all(part.dtype == np.uint8 for part in parts):
        return None
    spans = {part.key: scale.Span.of(part.chunks()) for part in parts if part.shape[0]}
    white = scale.white_of(spans)
    return scale.SIXTEEN_BITS if edition == 1 and white > 255 else white
