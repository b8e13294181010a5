"""What every source provides, and the vocabulary that they share."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypedDict

import numpy as np

from archlab.data.geometry import Outline
from archlab.data.images import Picture
from archlab.data.splits import SPLITS, TEST, TRAIN, VAL
from archlab.errors import InputError

Progress = Callable[[str], None]

MAX_CLASSES = 100_000
WHOLE = r"-?\d{1,18}"
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev"), VAL),
    **dict.fromkeys(("test", "testing"), TEST),
}


class Skipped(TypedDict):
    path: str
    reason: str


@dataclass(frozen=True)
class Contents:
    """A source's images, in an order that doesn't depend on how the file system lists them."""

    classes: Sequence[str]
    labels: np.ndarray
    origins: np.ndarray  # each image's split in the source
    pictures: Iterable[Picture]
    white: int | None = None  # the scale of values of more than 8 bits
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Source:
    """A source that has been located. `read` is called only if nothing is cached under `stamp`."""

    stamp: str
    outline: Outline
    read: Callable[[], Contents]
    notes: Sequence[str] = ()
    skipped: Sequence[Skipped] = ()
    paths: Sequence[str] = ()  # of its files
    names: Sequence[str] = ()  # the same, from the source
    groups: Sequence[str] = ()  # each image's, if the source tells of any
    published: bool = False  # a benchmark, whose look-alikes are part of it

    def place(self, row: int) -> str:
        """How the user can find an image."""
        return self.paths[row] if self.paths else f"row {row}"


class ImageFile(NamedTuple):
    origin: int | None
    label: str | None
    path: str
    group: str = ""


def number_classes(names: Sequence[str], origins: np.ndarray, where: object) -> tuple[list[str], np.ndarray]:
    """One map from name to index for all splits: the sorted classes, and each image's label."""
    classes = sorted(set(names))
    if all(re.fullmatch(WHOLE, name) for name in classes):
        classes.sort(key=int)
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(
            f"{where} needs 2 to {MAX_CLASSES:,} classes and has {len(classes):,}: {some(classes)}", "source"
        )
    index = {name: label for label, name in enumerate(classes)}
    labels = np.array([index[name] for name in names])
    if TRAIN not in origins:
        raise InputError(f"{where} has no training images; add a train split", "source")
    for origin in (VAL, TEST):
        found = np.unique(labels[origins == origin])
        if len(found) and not np.isin(found, labels[origins == TRAIN]).any():
            raise InputError(
                f"{where}: no class of the {SPLITS[origin]} split ({some([classes[i] for i in found])}) "
                "has training images; name the classes alike in every split, or remove this split",
                "source",
            )
    return classes, labels


def words(name: str) -> list[str]:
    """The lower-case words of a name such as `x_train`, `Image Path` or `trainX`."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def split_named(name: str) -> int | None:
    """The split that a name such as `Validation` or `seg_train` mentions, if it mentions just one."""
    found = {SPLIT_WORDS[word] for word in words(name) if word in SPLIT_WORDS}
    return found.pop() if len(found) == 1 else None


def some(names: Sequence[str], limit: int = 8) -> str:
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest
