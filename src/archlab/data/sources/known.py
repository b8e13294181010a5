"""The data sets that are known by name."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from archlab.data.cache import digest, stamp
from archlab.data.geometry import Outline
from archlab.data.sources.base import Contents, Progress, Source
from archlab.data.sources.formats import Part, read_cifar, read_idx, read_svhn
from archlab.data.sources.published import Release, locate
from archlab.data.spec import DataSpec
from archlab.data.splits import TEST, TRAIN, Lottery
from archlab.errors import InputError

OUTLINES = {
    "cifar10": Outline(10, 3, 32, 32),
    "cifar100": Outline(100, 3, 32, 32),
    "svhn": Outline(10, 3, 32, 32),
    "mnist": Outline(10, 1, 28, 28),
    "fashion-mnist": Outline(10, 1, 28, 28),
    "digits": Outline(10, 1, 8, 8),
}

_CIFAR_PAGE = "https://www.cs.toronto.edu/~kriz/cifar.html"
_CIFAR10_FILES = (*(f"data_batch_{n}" for n in range(1, 6)), "test_batch", "batches.meta")
_IDX_FILES = tuple(
    f"{s}-{kind}-ubyte.gz" for s in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")
)
_RELEASES = {  # the training files come first
    "cifar10": Release(
        "CIFAR10", _CIFAR_PAGE, _CIFAR10_FILES, "cifar-10-batches-py", "cifar-10-python.tar.gz"
    ),
    "cifar100": Release(
        "CIFAR100", _CIFAR_PAGE, ("train", "test", "meta"), "cifar-100-python", "cifar-100-python.tar.gz"
    ),
    "svhn": Release("SVHN", "http://ufldl.stanford.edu/housenumbers/", ("train_32x32.mat", "test_32x32.mat")),
    "mnist": Release("MNIST", "https://ossci-datasets.s3.amazonaws.com/mnist/", _IDX_FILES, "MNIST/raw"),
    "fashion-mnist": Release(
        "FashionMNIST", "https://github.com/zalandoresearch/fashion-mnist", _IDX_FILES, "FashionMNIST/raw"
    ),
}
_SVHN_WITH_EXTRA = ("train_32x32.mat", "extra_32x32.mat", "test_32x32.mat")
_PUBLISHED_IMAGES = {
    "cifar10": 60_000,
    "cifar100": 60_000,
    "svhn": 99_289,
    "mnist": 70_000,
    "fashion-mnist": 70_000,
}
_SVHN_EXTRA_IMAGES = 531_131
# The two sets use the same file names, so only the content shows that a root holds the wrong one.
_FIRST_LABELS = {(5, 0, 4, 1, 9, 2, 1, 3, 1, 4): "mnist", (9, 0, 0, 3, 0, 2, 7, 2, 5, 5): "fashion-mnist"}
_DIGITS = tuple("0123456789")
_GARMENTS = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)


def open_known(spec: DataSpec, progress: Progress) -> Source:
    name = spec.source
    shadowed = spec.root is None and Path(name).is_dir()
    notes = [f"{name} is the known data set; for the folder of that name, write ./{name}"] if shadowed else []
    if name == "digits":
        return Source(name, OUTLINES[name], _digits, notes, published=True)
    release = replace(_RELEASES[name], files=_SVHN_WITH_EXTRA) if spec.extra else _RELEASES[name]
    files = locate(name, release, spec.root, progress)

    def read() -> Contents:
        try:
            return _contents(spec, *_read(name, files))
        except MemoryError:
            raise
        except Exception as error:  # gzip, tarfile, pickle and SciPy each have their own
            raise InputError(
                f"can't read {name} in {files[0].parent} ({error}); replace the files with {release.wanted}",
                "root" if spec.root else "source",
            ) from None

    return Source(digest(name, stamp(files)), OUTLINES[name], read, notes, published=True)


def _read(name: str, files: list[Path]) -> tuple[list[Part], Sequence[str]]:
    """The parts, of which the last is the test split, and the class names."""
    if name.startswith("cifar"):
        return read_cifar(files, _RELEASES[name].files)
    if name == "svhn":
        return [read_svhn(file) for file in files], _DIGITS
    parts = [(read_idx(images)[..., None], read_idx(labels)) for images, labels in (files[:2], files[2:])]
    if (actual := _FIRST_LABELS.get(tuple(parts[0][1][:10].tolist()), name)) != name:
        raise ValueError(f"these are the files of {actual}")
    return parts, _DIGITS if name == "mnist" else _GARMENTS


def _contents(spec: DataSpec, parts: list[Part], classes: Sequence[str]) -> Contents:
    outline = OUTLINES[spec.source]
    for images, labels in parts:
        if images.shape != (len(labels), outline.height, outline.width, outline.channels):
            raise ValueError(f"{len(labels):,} labels come with images of shape {images.shape}")
    labels = np.concatenate([labels for _, labels in parts]).astype(np.int64)
    if len(classes) != outline.classes or not 0 <= labels.min() <= labels.max() < len(classes):
        raise ValueError(f"the labels don't fit {outline.classes} classes")
    tested = len(parts[-1][1])
    origins = np.repeat([TRAIN, TEST], [len(labels) - tested, tested])
    published = _PUBLISHED_IMAGES[spec.source] + spec.extra * _SVHN_EXTRA_IMAGES
    note = f"These files hold {len(labels):,} images; the published {spec.source} has {published:,}"
    pictures = chain.from_iterable(images for images, _ in parts)
    return Contents(classes, labels, origins, pictures, notes=[note] if len(labels) != published else [])


def _digits() -> Contents:
    """scikit-learn's digits, with a fixed fifth of them as the test split."""
    from sklearn.datasets import load_digits

    values, labels = load_digits(return_X_y=True)
    images = np.rint(values * 255 / 16).astype(np.uint8)
    rows, groups = np.arange(len(labels)), np.unique(images, axis=0, return_inverse=True)[1].ravel()
    origins = np.where(
        np.isin(rows, Lottery(labels, groups).hold_out(rows, 0.2, 0, avoiding=rows[:0])), TEST, TRAIN
    )
    order = np.argsort(origins, kind="stable")
    return Contents(_DIGITS, labels[order], origins[order], images[order].reshape(-1, 8, 8, 1))
