"""A source made of image files, however they were listed."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import median_low
from typing import Any

import numpy as np

from archlab.data.cache import digest, remembered, stamp
from archlab.data.geometry import Outline
from archlab.data.images import inspect
from archlab.data.parallel import attempt_each
from archlab.data.scale import SIXTEEN_BITS, white_of
from archlab.data.sources.base import Contents, ImageFile, Progress, Skipped, Source, number_classes
from archlab.data.sources.unpacking import name_of
from archlab.data.spec import DataSpec
from archlab.data.splits import TRAIN
from archlab.errors import InputError

_AUGMENTED = ".rf."  # Roboflow names the copies of a photo NAME.rf.HASH.jpg


def from_files(
    where: Path,
    root: Path,
    images: list[ImageFile],
    spec: DataSpec,
    progress: Progress,
    notes: Sequence[str] = (),
    skipped: Sequence[Skipped] = (),
) -> Source:
    ordered = sorted((image.origin or TRAIN, image.label, image.path, image.group) for image in images)
    splits, classes_of, paths, groups = zip(*ordered, strict=True)
    origins, names = np.array(splits), list(map(partial(name_of, root=str(root)), paths))
    classes, labels = number_classes(classes_of, origins, where)
    files = stamp(paths)
    *survey, white = remembered(
        ("survey", files, spec.edition), lambda _: _survey(where, paths, spec.edition, progress)
    )
    contents, outline = Contents(classes, labels, origins, paths, white), Outline(len(classes), *survey)
    found = groups if any(groups) else _groups(spec.group, names, classes_of)
    key = digest(files, classes, labels, origins, str(root))
    return Source(key, outline, lambda: contents, notes, skipped, paths, names, found if any(found) else ())


def _groups(pattern: str | None, paths: Sequence[str], labels: Sequence[str]) -> Sequence[str]:
    """What the pattern, or its first parentheses, match in each file's name; or in its path, if it has a slash."""
    names = [path if "/" in (pattern or "") else path.rpartition("/")[2] for path in paths]
    if pattern is None:
        stems = zip(labels, (name.rpartition(_AUGMENTED)[0] for name in names), strict=True)
        return [stem and f"{label}/{stem}" for label, stem in stems]
    try:
        matches = list(map(re.compile(pattern).search, names))
    except re.error as error:
        raise InputError(
            f"{pattern!r} is no column, and no regular expression either ({error})", "group"
        ) from None
    groups = [match[min(1, len(match.groups()))] if match else "" for match in matches]
    if missed := [name for name, group in zip(names, groups, strict=True) if not group]:
        raise InputError(f"{pattern!r} is no column, and as a pattern it doesn't match {missed[0]}", "group")
    if len(set(groups)) < 2:
        raise InputError(
            f"{pattern!r} is no column, and as a pattern it makes one group of all images", "group"
        )
    return groups


def _survey(where: Path, paths: Sequence[str], edition: int, progress: Progress) -> tuple[Any, ...]:
    """The images' channels, height and width, whether their sizes agree, and the scale of the deep ones."""
    progress(f"Reading the headers of {len(paths):,} images")
    results = dict(zip(paths, attempt_each(partial(inspect, edition=edition), paths, 256), strict=True))
    readable = {path: result for path, result in results.items() if not isinstance(result, InputError)}
    if not readable:
        raise InputError(f"no image of {where} can be read; the first is {results[paths[0]]}", "source")
    shapes = [shape for shape, _ in readable.values()]
    try:
        spans = {path: span for path, (_, span) in readable.items() if span}
        white = SIXTEEN_BITS if edition == 1 else white_of(spans) if spans else None
    except ValueError as error:
        raise InputError(str(error), "source") from None
    channels = max(shape[0] for shape in shapes)
    if len({shape[1:] for shape in shapes}) == 1:
        return channels, *shapes[0][1:], True, white
    side = median_low(min(shape[1:]) for shape in shapes)
    return channels, side, side, False, white
