"""One split and one label for each image, from several tables and the folders. They must agree."""

import re

from archlab.data.sources.base import WHOLE, ImageFile, some
from archlab.data.sources.columns import Listing
from archlab.data.sources.folder import are_shards
from archlab.data.splits import SPLITS, TEST, TRAIN
from archlab.errors import InputError

Labels = dict[str, str]  # by path

MOST_SHARED = 0.05  # of the test images in training lists too; more means that the lists are of several folds
_CHOOSE = "name the ones to read, as in `splits: {train: FILE, test: FILE}`"


def origins(listings: list[Listing]) -> dict[str, int]:
    """An image in several lists, such as trainval and val, belongs to the later split."""
    members: list[set[str]] = [set() for _ in SPLITS]
    for image in (image for listed in listings for image in listed.images):
        if image.origin is not None:
            members[image.origin].add(image.path)
    if len(listings) > 3 and len(members[TEST] & members[TRAIN]) > MOST_SHARED * len(members[TEST]):
        files = some([listed.file.name for listed in listings])
        raise InputError(f"the lists {files} put many images in both training and test; {_CHOOSE}", "source")
    return {path: origin for origin, paths in enumerate(members) for path in paths}


def labels(listings: list[Listing], by_folder: dict[str, ImageFile], chosen: bool) -> tuple[Labels, bool]:
    """Each image's label, and whether tables gave any. Tables that the user has `chosen` overrule the folders."""
    listed: Labels = {}
    for each in listings:
        own: Labels = {}
        for image in each.images:
            if image.label and own.setdefault(image.path, image.label) != image.label:
                both = f"both {own[image.path]!r} and {image.label!r}"
                raise InputError(
                    f"{each.file} labels {image.path} as {both}; an image has one class", "source"
                )
        if (agreed := _agreed(listed, own)) is None:
            files = some([other.file.name for other in listings])
            raise InputError(f"{files} give the same images different labels; {_CHOOSE}", "source")
        listed = agreed
    folders = {path: image.label for path, image in by_folder.items() if image.label}
    names = set(folders.values())
    corrects = set(listed.values()) <= names  # the table uses the folders' own names
    agreed = None if corrects and not _numbers(listed) else _agreed(listed, folders)
    if agreed is not None or corrects:
        return agreed or folders | listed, bool(listed)
    if not (chosen or are_shards(names)):
        files = some([each.file.name for each in listings if each.images[0].label], 3)
        raise InputError(
            f"{files} labels the images as {some(sorted(set(listed.values())), 4)}, and their folders as "
            f"{some(sorted(names), 4)}; write `label: COLUMN` to follow the table, or `label: folder`",
            "source",
        )
    return listed, True


def _agreed(first: Labels, second: Labels) -> Labels | None:
    """Both as one, if they group the images that they share alike. Names take the place of numbers."""
    pairs = {(first[path], second[path]) for path in first.keys() & second.keys()}
    if not len(pairs) == len(dict(pairs)) == len({b for _, b in pairs}):
        return None
    kept, other = (second, first) if _numbers(first) else (first, second)
    renamed = dict(pairs) if other is first else {b: a for a, b in pairs}
    return {path: renamed.get(label, label) for path, label in other.items()} | kept


def _numbers(labels: Labels) -> bool:
    return all(re.fullmatch(WHOLE, label) for label in set(labels.values()))
