"""The shape that the network sees, and the shape that is cached."""

import re
from typing import NamedTuple

from archlab.errors import InputError

Shape = tuple[int, int, int]  # channels, height, width

MAX_SIDE = 4096
MAX_NATIVE_PIXELS = 128 * 128
DEFAULT_SIDE = 64


class Outline(NamedTuple):
    """What can be told about a source without decoding it."""

    classes: int
    channels: int
    height: int
    width: int
    uniform: bool = True  # if the sizes differ, height and width are both the median short side


def parse_size(value: object) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)(?: ?[x\u00d7] ?(\d+))?", str(value).strip().lower())
    if not match:
        raise InputError(f"{value!r:.80} is not a size; use a side such as 32, or HEIGHTxWIDTH such as 32x48")
    size = int(match[1]), int(match[2] or match[1])
    if min(size) < 1 or max(size) > MAX_SIDE:
        raise InputError(f"{value} is out of range; a side is 1 to {MAX_SIDE} pixels")
    return size


def shapes(outline: Outline, image_size: int | str | None, cache_size: int | None) -> tuple[Shape, Shape]:
    """The network's input shape and the cached shape."""
    size = _default_size(outline) if image_size is None else parse_size(image_size)
    if cache_size is not None and cache_size < min(size):
        raise InputError(
            f"{cache_size} is too small to crop {size[0]}x{size[1]} images from; "
            f"use {min(size)} or more, or a smaller image_size",
            "cache_size",
        )
    return (outline.channels, *size), (outline.channels, *_scaled(size, cache_size or min(size)))


def _default_size(outline: Outline) -> tuple[int, int]:
    size = outline.height, outline.width
    if outline.uniform and outline.height * outline.width <= MAX_NATIVE_PIXELS:
        return size
    return _scaled(size, min(DEFAULT_SIDE, *size))


def _scaled(size: tuple[int, int], short_side: int) -> tuple[int, int]:
    height, width = (round(side * short_side / min(size)) for side in size)
    return height, width
