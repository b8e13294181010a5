"""A source made of image files, however they were listed."""

from collections.abc import Sequence
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

import numpy as np

from archlab.data.cache import digest, remembered, stamp
from archlab.data.geometry import Outline
from archlab.data.images import read_shape
from archlab.data.parallel import attempt_each
from archlab.data.sources.base import Contents, Progress, Skipped, Source, number_classes
from archlab.errors import InputError


class ImageFile(NamedTuple):
    origin: int
    label: str
    path: str


def from_files(
    where: Path,
    entries: list[ImageFile],
    progress: Progress,
    notes: Sequence[str] = (),
    skipped: Sequence[Skipped] = (),
) -> Source:
    splits, names, paths = zip(*sorted(entries), strict=True)
    origins = np.array(splits)
    classes, labels = number_classes(names, origins, where)
    files = stamp(paths)
    survey = remembered(("survey", files), lambda _: _survey(where, paths, progress))
    contents = Contents(classes, labels, origins, pictures=paths, paths=paths)
    outline = Outline(len(classes), *survey)
    return Source(digest(files, classes, labels, origins), outline, lambda: contents, notes, skipped)


def _survey(where: Path, paths: Sequence[str], progress: Progress) -> tuple[int, int, int, bool]:
    """The images' channels, height and width, and whether their sizes agree, from their headers."""
    progress(f"Reading the headers of {len(paths):,} images")
    results = list(attempt_each(read_shape, paths, batch_size=256))
    shapes = [result for result in results if not isinstance(result, InputError)]
    if not shapes:
        raise InputError(f"no image of {where} can be read; the first is {results[0]}", "source")
    channels = max(shape[0] for shape in shapes)
    if len({shape[1:] for shape in shapes}) == 1:
        return channels, *shapes[0][1:], True
    side = median_low(min(shape[1:]) for shape in shapes)
    return channels, side, side, False
