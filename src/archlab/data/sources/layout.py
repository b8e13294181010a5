"""Reads a download: its folders, tables and lists together give each image's split and label."""

import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from archlab.data.images import SUFFIXES, is_image_name
from archlab.data.sources import merging
from archlab.data.sources.base import (
    SPLIT_WORDS,
    ImageFile,
    Progress,
    Source,
    some,
    split_named,
    words,
)
from archlab.data.sources.columns import EXAMPLE, Listing, listing
from archlab.data.sources.files import from_files
from archlab.data.sources.folder import LAYOUT, Folders
from archlab.data.sources.locating import Locator
from archlab.data.sources.tables import TABLE_SUFFIXES, read_table
from archlab.data.sources.tree import Tree
from archlab.data.spec import FOLDER, DataSpec
from archlab.data.splits import SPLITS, TRAIN
from archlab.errors import InputError

_NOT_LABELS = r"(?i)submission|licen[cs]e|readme|credits|attribution"
_UNREAD = (".json", ".mat", ".xlsx", ".xls")


def open_table(file: Path, spec: DataSpec, progress: Progress) -> Source:
    """A table of training images brings along those that are named like it, such as val.txt beside train.txt."""
    if spec.splits:
        return open_folder(file.parent, spec, progress)
    root = _images_root(file.parent, spec)
    locator = Locator(root, partial(Tree, root, without_masks=True), beside=not spec.images)
    images, notes = [], []
    for table, origin in (_namesakes(file) if spec.edition > 1 else {file: None}).items():
        try:
            listed = _listing(table, spec, locator, origin, given=True)
        except InputError as error:
            error.message += f". To read {file.name} alone, write `splits: {{train: {file.name}}}`" * (
                table != file
            )
            raise
        assert listed
        tops = {image.path: _top_split(image.path, root) for image in listed.images}
        by_folder = spec.edition > 1 and TRAIN in tops.values() and None not in tops.values()
        labels = [image.label or Path(image.path).parent.name for image in listed.images]
        if table != file and not listed.images[0].label and len(set(labels)) == 1:
            notes.append(f"Skipped as unlabelled: {table}")
            continue
        for image, label in zip(listed.images, labels, strict=True):
            split = (tops[image.path] if by_folder else origin) if image.origin is None else image.origin
            images.append(image._replace(origin=split, label=label))
        notes += [listed.note] * bool(listed.note)
    return from_files(file, file.parent, images, spec, progress, list(dict.fromkeys(notes)))


def open_folder(root: Path, spec: DataSpec, progress: Progress) -> Source:
    places = _places(root, spec)
    given = {place: origin for place, origin in places.items() if place.is_file()}
    named = {place: origin for place, origin in places.items() if place.is_dir()}
    tree = Tree(root, _images_root(root, spec), *named, without_masks=spec.edition > 1)
    try:
        folders = Folders(root, tree, spec.edition, named or None)
    except InputError:
        if not given:
            raise
        folders = Folders(root, tree, spec.edition, {})  # the tables settle the splits
    by_folder = {image.path: image for image in folders.images()}
    listings = list(_listings(folders, by_folder, given, spec)) if spec.edition > 1 else []
    labels, from_tables = merging.labels(listings, by_folder, chosen=bool(spec.label or spec.images or given))
    for key, used in {
        "label": from_tables or spec.label == FOLDER,
        "path": listings,
        "images": listings,
    }.items():
        if getattr(spec, key) and not used:
            raise InputError(f"no table in {root} fits {getattr(spec, key)!r}", key)

    # A list holds all of its split, and the folders place the rest.
    origins = merging.origins(listings)
    unplaced = {} if folders.splits else dict.fromkeys(labels, TRAIN)
    unplaced |= {path: image.origin or TRAIN for path, image in by_folder.items()}
    listed_splits = set(origins.values())
    if named or not given:
        origins = {path: origin for path, origin in unplaced.items() if origin not in listed_splits} | origins
    groups = {image.path: image.group for listed in listings for image in listed.images if image.group}
    kept = [ImageFile(o, labels[p], p, groups.get(p, "")) for p, o in origins.items() if p in labels]

    unread = [Path(path) for path in sorted({*tree.others} - {str(listed.file) for listed in listings})]
    _check_found(root, {image.label for image in kept}, unread)
    if spec.edition > 1 and spec.label != FOLDER:
        _check_unread(unread, has_labels=from_tables, has_splits=bool(places or any(origins.values())))
        if not from_tables:
            folders.check_classes()
    tree.skip(map(str, unread), "not named like an image")
    for path in (path for paths in tree.images.values() for path in paths):
        if path not in origins:
            tree.skip([path], "outside the splits' " + ("lists" if path in by_folder else "folders"))
        elif path not in labels:
            tree.skip([path], f"unlabelled, in the {SPLITS[origins[path]]} split")
    notes = [*tree.notes(), *dict.fromkeys(listed.note for listed in listings if listed.note)]
    if listings:
        notes.append(f"Read with {some([os.path.relpath(listed.file, root) for listed in listings], 4)}")
    elif empty := folders.empty_classes():
        notes.append(f"Empty classes, left out ({len(empty):,}): {some(empty)}")
    return from_files(root, root, kept, spec, progress, notes, tree.skipped)


def _listings(
    folders: Folders, by_folder: dict[str, ImageFile], given: dict[Path, int], spec: DataSpec
) -> Iterator[Listing]:
    """Of the tables that `splits` names, or else of all that say something about the images."""
    start = _images_root(folders.root, spec)
    walk = partial(Tree, start, without_masks=True) if spec.images else lambda: folders.tree
    locator = Locator(start, walk, beside=not spec.images)

    def placed(image: ImageFile, named: int | None, about: int | None) -> int | None:
        """`splits` has the last word; then a column of splits; then the table's name, and the folders."""
        if spec.splits or image.origin is not None:
            return named if spec.splits else image.origin
        if (lies_in := by_folder.get(image.path, image).origin) is None:
            return about
        return None if named is None else max(named, lies_in)

    for table in given or _tables(folders.tree):
        named = given.get(table) if spec.splits else _split_of(table.stem)
        above = map(split_named, Path(os.path.relpath(table.parent, folders.root)).parts)
        about = next((origin for origin in (named, *above) if origin is not None), None)
        if listed := _listing(table, spec, locator, about, bool(given)):
            images = [image._replace(origin=placed(image, named, about)) for image in listed.images]
            if any(image.label or image.group or image.origin is not None for image in images):
                yield Listing(table, images, listed.note)


def _listing(file: Path, spec: DataSpec, locator: Locator, origin: int | None, given: bool) -> Listing | None:
    table = read_table(file, is_image_name) or read_table(file, locator.tree.names_image)
    if given and not table:
        raise InputError(f"{file} has no row with an image file's name or id; {EXAMPLE}", "source")
    return listing(table, spec, locator, origin, given) if table else None


def _images_root(folder: Path, spec: DataSpec) -> Path:
    root = Path(os.path.normpath(folder / Path(spec.images or "").expanduser()))
    if not root.is_dir():
        raise InputError(f"{root} is not a folder", "images")
    return root


def _places(root: Path, spec: DataSpec) -> dict[Path, int]:
    """What `splits` names, each with its origin. A name that doesn't exist is taken as a pattern."""
    places: dict[Path, int] = {}
    for split, names in (spec.splits or {}).items():
        for name in names:
            path = Path(os.path.normpath(root / Path(name).expanduser()))
            matches = [path] if path.exists() else sorted(path.parent.glob(path.name))
            fitting = (m for m in matches if m.is_dir() or m.suffix.lower() in TABLE_SUFFIXES)
            if not (found := [m for m in fitting if m == path or not m.name.startswith(".")]):
                raise InputError(f"{path} is no folder, table or list", "splits", split)
            if twice := places.keys() & found:
                raise InputError(f"{min(twice)} is named twice", "splits", split)
            places |= dict.fromkeys(found, SPLITS.index(split))
    return places


def _split_of(name: str) -> int | None:
    return TRAIN if re.search(r"(?i)train[-_]?val", name) else split_named(name)


def _top_split(path: str, root: Path) -> int | None:
    top, inside, _ = path.removeprefix(f"{root}/").partition("/")
    return split_named(top) if inside else None


def _namesakes(file: Path) -> dict[Path, int | None]:
    def pattern(path: Path) -> str:
        sharded = re.sub(r"\d+-of-\d+.*", "", path.name)
        return re.sub(rf"(?i){'|'.join(sorted(SPLIT_WORDS, reverse=True))}", "", sharded) + path.suffix

    if split_named(file.stem) == TRAIN:
        found = {f: split_named(f.stem) for f in sorted(file.parent.iterdir()) if pattern(f) == pattern(file)}
    elif split_named(file.parent.name) == TRAIN:
        beside = (
            folder / file.name for folder in sorted(file.parent.parent.iterdir()) if split_named(folder.name)
        )
        found = {file: TRAIN} | {f: split_named(f.parent.name) for f in beside if f.is_file()}
    else:
        found = {}
    return {table: origin for table, origin in found.items() if origin is not None} or {file: None}


def _tables(tree: Tree) -> Iterator[Path]:
    """A file that is named after an image is about that one alone."""
    for path in map(Path, tree.others):
        if path.suffix.lower() in TABLE_SUFFIXES and not re.search(_NOT_LABELS, path.name):
            yield from [] if path.stem in tree.by_name else [path]


def _check_found(root: Path, classes: set[str | None], unread: list[Path]) -> None:
    if len(classes) < 2:
        found = (
            f"only one class, {classes.pop()!r}" if classes else "no images in class folders or in a table"
        )
        tables = [path.name for path in unread if path.suffix.lower() in TABLE_SUFFIXES]
        found += f" ({some(tables, 3)} gives none a label)" * bool(tables)
        packed = [path.name for path in unread if re.search(r"\.(zip|tar|tgz|gz|xz|7z)$", path.name)]
        raise InputError(
            f"{root} has {found}; {f'unpack {some(packed, 3)}, or ' * bool(packed)}{LAYOUT}", "source"
        )


def _check_unread(files: list[Path], has_labels: bool, has_splits: bool) -> None:
    """A file that seems to hold the labels or the splits is never passed over."""
    mentions_images = re.compile(rf'(?i)({"|".join(map(re.escape, SUFFIXES))})"'.encode())
    for file in files if not (has_labels and has_splits) else ():
        suffix, named = file.suffix.lower(), set(words(file.stem))
        if suffix not in (*TABLE_SUFFIXES, *_UNREAD) or named & {"log", "logs", "results"}:
            continue
        splits = not has_splits and named & {*SPLIT_WORDS, "split", "splits", "setid", "trainval"}
        about = named & {"label", "labels", "imagelabels", "metadata", "annotations"}
        labels = not has_labels and about and suffix in _UNREAD
        if splits or (labels and (suffix != ".json" or mentions_images.search(file.read_bytes()))):
            raise InputError(
                f"{file} seems to hold {'splits' if splits else 'labels'}, but can't be matched to the images; save it "
                "as a CSV file of path, label and split, or write `label: folder` to go on without it",
                "source",
            )
