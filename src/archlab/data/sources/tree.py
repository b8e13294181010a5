"""The files below some folders, and an account of those that are passed over."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from archlab.data.images import is_image_name
from archlab.data.sources.base import Skipped, words

IMAGE_FOLDERS = ("images", "imgs", "img", "jpegimages")
_MASK_WORDS = {
    "mask",
    "masks",
    "trimaps",
    "annotations",
    "labels",
    "segmentation",
    "segmentations",
    "gt",
    "truth",
}
_MASK_ENDING = re.compile(r"(?i)[-_]mask(_\d+)?\.\w+$")
_MASK = "a mask or annotation of the images beside it"
_SYSTEM_FOLDERS = ("__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "lost+found")


class Tree:
    def __init__(self, *roots: Path, without_masks: bool = False) -> None:
        self.images: dict[Path, list[str]] = {}  # directly inside each folder
        self.folders: dict[Path, list[Path]] = {}  # the same
        self.filled: set[Path] = set()  # the folders with images at any depth
        self.others: list[str] = []
        self.skipped: list[Skipped] = []
        self._without_masks = without_masks
        for root in roots:
            if root not in self.folders:
                self._walk(root, (), masks=False)

    def _walk(self, folder: Path, above: tuple[Path, ...], masks: bool) -> None:
        images, folders = self.images.setdefault(folder, []), self.folders.setdefault(folder, [])
        real = folder.resolve()
        if any(ancestor.is_relative_to(real) for ancestor in above):
            self.skip([str(folder)], "a link to a folder above it")
            return
        with os.scandir(folder) as listing:
            for child in sorted(listing, key=lambda child: child.name):
                if child.name.startswith(".") or child.name in _SYSTEM_FOLDERS:
                    self.skip([child.path], "hidden or system clutter")
                elif child.is_dir() and Path(child, "study.json").exists():
                    self.skip([child.path], "a study's own folder")
                elif child.is_dir():
                    folders.append(Path(child.path))
                elif not is_image_name(child.name):
                    self.others.append(child.path)
                elif masks:
                    self.skip([child.path], _MASK)
                else:
                    images.append(child.path)
        if self._without_masks and (marked := [path for path in images if "mask" in path[-16:].lower()]):
            stems = {path.rpartition(".")[0] for path in images}
            twins = {path for path in marked if _MASK_ENDING.sub("", path) in stems}
            self.skip(sorted(twins), _MASK)
            images[:] = [path for path in images if path not in twins]
        beside_images = self._without_masks and any(f.name.lower() in IMAGE_FOLDERS for f in folders)
        for inner in folders:
            holds_masks = beside_images and bool(_MASK_WORDS.intersection(words(inner.name)))
            self._walk(inner, (*above, real), masks or holds_masks)
        if images or self.children(folder):
            self.filled.add(folder)

    def children(self, folder: Path) -> list[Path]:
        """The folders in it that hold images."""
        return [inner for inner in self.folders[folder] if inner in self.filled]

    def below(self, folder: Path) -> list[str]:
        return self.images[folder] + [image for inner in self.children(folder) for image in self.below(inner)]

    @cached_property
    def by_path(self) -> dict[str, str]:
        """Each image by its path, with and without its suffix."""
        paths = [path for images in self.images.values() for path in images]
        return {path.rpartition(".")[0]: path for path in paths} | {path: path for path in paths}

    @cached_property
    def by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for key, path in self.by_path.items():
            found[key.rpartition("/")[2]].append(path)
        return dict(found)

    def names_image(self, cell: str) -> bool:
        return is_image_name(cell) or cell.replace("\\", "/").rpartition("/")[2] in self.by_name

    def skip(self, paths: Iterable[str], reason: str) -> None:
        self.skipped += [Skipped(path=path, reason=reason) for path in paths]

    def notes(self) -> list[str]:
        counts = Counter(item["reason"] for item in self.skipped)
        examples = {item["reason"]: item["path"] for item in reversed(self.skipped)}
        return [f"Skipped as {reason} ({n:,}), such as {examples[reason]}" for reason, n in counts.items()]
