"""An image folder: CLASS/image, or SPLIT/CLASS/image."""

import os
import unicodedata
from collections import Counter
from pathlib import Path

from archlab.data.images import is_image_name
from archlab.data.sources.base import Progress, Skipped, Source, some, split_named
from archlab.data.sources.files import ImageFile, from_files
from archlab.data.splits import SPLITS, TRAIN
from archlab.errors import InputError

_SYSTEM_FOLDERS = ("__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "lost+found")
_LAYOUT = "arrange the images as CLASS/image or train/CLASS/image, or list them in a CSV file"


def open_folder(root: Path, progress: Progress) -> Source:
    walk = _Walk()
    splits = _split_folders(root)
    if splits:
        files, folders = walk.children(root)
        others = [folder for folder in folders if folder not in splits.values()]
        strays = [image for folder in others for image in walk.images(folder)]
        if strays and len(splits) == 1:
            raise InputError(
                f"{splits[TRAIN]} could be a split or a class, since images such as {strays[0]} lie beside "
                f"it; point source at it if it is the training split, or else {_LAYOUT}",
                "source",
            )
        walk.skip(files + strays, "outside the split folders")

    entries: list[ImageFile] = []
    seen: set[str] = set()
    for origin, parent in (splits or {TRAIN: root}).items():
        files, folders = walk.children(parent)
        walk.skip(files, "outside any class folder")
        for folder in folders:
            label = unicodedata.normalize("NFC", folder.name)  # macOS writes accents decomposed
            seen.add(label)
            entries += [ImageFile(origin, label, image) for image in walk.images(folder)]

    filled = {entry.label for entry in entries}
    if len(filled) < 2:
        found = f"only one class, {min(filled)!r}" if filled else "no images in class folders"
        inner = [folder for folder in folders if len(_Walk().children(folder)[1]) > 1]
        fix = f"did you mean {inner[0]}? If not," if inner else "point source at the folder of classes, or"
        raise InputError(f"{root} has {found}; {fix} {_LAYOUT}", "source")
    notes = walk.notes()
    if empty := sorted(seen - filled):
        notes.append(f"Empty classes, left out ({len(empty):,}): {some(empty)}")
    return from_files(root, entries, progress, notes, walk.skipped)


def images_below(folder: Path) -> list[str]:
    return _Walk().images(folder)


def _split_folders(root: Path) -> dict[int, Path]:
    """The split folders, if that is the layout. A folder `train` of images alone may be a class."""
    folders = _Walk().children(root)[1]
    named = [(origin, folder) for folder in folders if (origin := split_named(folder.name)) is not None]
    splits = dict(named)
    only_splits = len(splits) == len(folders) and TRAIN in splits
    if not only_splits and not any(_Walk().children(folder)[1] for _, folder in named):
        return {}
    for origin, folder in named:
        if folder != splits[origin]:
            raise InputError(
                f"both {folder} and {splits[origin]} look like the {SPLITS[origin]} split; move one away",
                "source",
            )
    if TRAIN not in splits:
        raise InputError(
            f"{named[0][1]} looks like a split, but there is no train folder; {_LAYOUT}", "source"
        )
    return splits


class _Walk:
    """Lists folders, and keeps account of what it passes over."""

    def __init__(self) -> None:
        self.skipped: list[Skipped] = []

    def skip(self, paths: list[str], reason: str) -> None:
        self.skipped += [Skipped(path=path, reason=reason) for path in paths]

    def children(self, folder: Path) -> tuple[list[str], list[Path]]:
        """The images and the folders directly inside."""
        images, folders = [], []
        with os.scandir(folder) as listing:
            for child in sorted(listing, key=lambda child: child.name):
                if child.name.startswith(".") or child.name in _SYSTEM_FOLDERS:
                    self.skip([child.path], "hidden or system clutter")
                elif child.is_dir():
                    folders.append(Path(child.path))
                elif is_image_name(child.name):
                    images.append(child.path)
                else:
                    self.skip([child.path], "not named like an image")
        return images, folders

    def images(self, folder: Path, above: tuple[Path, ...] = ()) -> list[str]:
        """The images at any depth."""
        real = folder.resolve()
        if any(ancestor.is_relative_to(real) for ancestor in above):
            self.skip([str(folder)], "a link to a folder above it")
            return []
        images, folders = self.children(folder)
        return images + [image for child in folders for image in self.images(child, (*above, real))]

    def notes(self) -> list[str]:
        counts = Counter(item["reason"] for item in self.skipped)
        examples = {item["reason"]: item["path"] for item in reversed(self.skipped)}
        return [f"Skipped as {reason} ({n:,}), such as {examples[reason]}" for reason, n in counts.items()]
