"""What the names of folders say of the images in them: CLASS/image, SPLIT/CLASS/image or CLASS/SPLIT/image."""

import json
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from archlab.data.sources.base import SPLIT_WORDS, ImageFile, some, split_named
from archlab.data.sources.tree import IMAGE_FOLDERS, Tree
from archlab.data.splits import SPLITS, TRAIN
from archlab.errors import InputError

LAYOUT = "arrange the images as CLASS/image or train/CLASS/image, or list them in a CSV file"
_NOT_CLASSES = (*IMAGE_FOLDERS, "masks", "annotations", "labels", "trimaps", "segmentations", "ground_truth")
_SHARD = r"(?i)(fold|part|shard|batch|chunk|split|set|images?|data)[-_ ]*\d+$"


class Folders:
    """`splits` gives each split folder's origin. By default they are found by their names."""

    def __init__(self, root: Path, tree: Tree, edition: int, splits: dict[Path, int] | None = None) -> None:
        self.root, self.tree, self.plain = root, tree, edition == 1
        top = self._inside(root)
        self.splits = self._split_folders(top) if splits is None else splits
        parents: dict[Path, int | None] = {self._inside(f, o): o for f, o in self.splits.items()}
        self.parents = parents or ({top: None} if splits is None else {})  # of the class folders
        self.classes = [c for parent in self.parents for c in tree.children(parent) if c not in self.splits]
        inner = [folder.name.lower() for c in self.classes for folder in tree.children(c)]
        direct = any(tree.images[folder] for folder in self.classes)
        self.split_by_class = not (self.plain or self.splits or direct) and set(inner) <= set(SPLIT_WORDS)

    def images(self) -> Iterator[ImageFile]:
        """Those in the split folders, if there are any."""
        for parent, origin in self.parents.items():
            yield from (ImageFile(origin, None, path) for path in self.tree.images[parent])
        for folder in self.classes:
            label = unicodedata.normalize("NFC", folder.name)  # macOS writes accents decomposed
            for inner in self.tree.children(folder) if self.split_by_class else [folder]:
                origin = split_named(inner.name) if self.split_by_class else self.parents[folder.parent]
                yield from (ImageFile(origin, label, path) for path in self.tree.below(inner))

    def empty_classes(self) -> list[str]:
        names = {folder.name for parent in self.parents for folder in self.tree.folders[parent]}
        return sorted(names - {folder.name for folder in (*self.classes, *self.splits)})

    def check_classes(self) -> None:
        """Refuse folders that are more likely to be something else."""
        names = sorted({folder.name for folder in self.classes})
        trained = [folder for folder in self.classes if self.parents[folder.parent] in (None, TRAIN)]
        inner = Counter(tuple(f.name for f in self.tree.children(folder)) for folder in trained)
        [(same, count)] = inner.most_common(1) or [((), 0)]
        if len(same) > 1 and count > max(1, len(trained) / 2) and not self.split_by_class:
            places: dict[str, list[str]] = {}
            for parent, origin in self.parents.items():
                places.setdefault(SPLITS[origin or TRAIN], []).append(
                    os.path.relpath(parent / "*", self.root)
                )
            raise InputError(
                f"{some(names, 3)} hold the same subfolders, {some(same, 3)}. If those subfolders are the classes, "
                f"write `splits: {json.dumps(places)}`; if the outer folders are, write `label: folder`",
                "source",
            )
        if any(name.lower() in _NOT_CLASSES for name in names) or all(re.search(_SHARD, n) for n in names):
            raise InputError(
                f"the folders {some(names, 4)} don't look like classes. If they are, write `label: folder`; "
                f"or else {LAYOUT}",
                "source",
            )

    def _inside(self, folder: Path, origin: int | None = None) -> Path:
        """Below any folders that only wrap the rest."""
        while (
            not self.plain and not self.tree.images[folder] and len(inner := self.tree.children(folder)) == 1
        ):
            [only] = inner
            beside_empty = any(not any(other.iterdir()) for other in self.tree.folders[folder])
            wraps = self.tree.children(only) and split_named(only.name) == origin and not beside_empty
            if not wraps and only.name.lower() not in IMAGE_FOLDERS:
                break
            folder = only
        return folder

    def _split_folders(self, top: Path) -> dict[Path, int]:
        """A folder `train` of images alone may be a class."""
        folders = self.tree.folders[top] if self.plain else self.tree.children(top)
        splits = {folder: origin for folder in folders if (origin := split_named(folder.name)) is not None}
        origins = set(splits.values())
        flat = TRAIN in origins and (len(origins) == len(folders) or (len(origins) > 1 and not self.plain))
        if not flat and not any(self.tree.folders[folder] for folder in splits):
            return {}
        firsts: dict[int, Path] = {}
        for folder, origin in splits.items():
            if (other := firsts.setdefault(origin, folder)) != folder:
                message = f"both {other} and {folder} look like the {SPLITS[origin]} split"
                raise InputError(f"{message}; name each split's folder under `splits`", "source")
        if TRAIN not in origins:
            raise InputError(
                f"{min(splits)} looks like a split, but there is no train folder; {LAYOUT}", "source"
            )
        if len(splits) == 1 and (
            strays := [folder for folder in self.tree.children(top) if folder not in splits]
        ):
            raise InputError(
                f"{firsts[TRAIN]} could be a split or a class, since {strays[0]} lies beside it; write "
                f"`splits: {{train: {os.path.relpath(firsts[TRAIN], self.root)}}}` if it is the split, "
                "or `splits: {train: .}` if it is a class",
                "source",
            )
        return splits


def are_shards(names: Collection[str]) -> bool:
    """Whether folders are only numbered, and so say nothing that a table could contradict."""
    numbered = len({re.sub(r"\d+", "", name) for name in names}) == 1
    return numbered or all(re.fullmatch(r"[0-9a-f]{1,2}", name) for name in names)
