"""One image, from a file or an array to the pixels that a network sees."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image, ImageFile, ImageOps, JpegImagePlugin, UnidentifiedImageError

from archlab.data.geometry import Shape
from archlab.data.scale import HEADROOM, Span, on_scale
from archlab.data.spec import EDITION
from archlab.errors import InputError

File = str | os.PathLike[str] | IO[bytes]
Picture = File | Image.Image | np.ndarray  # an array is H x W x C of uint8

MAX_JPEG_PIXELS = 300_000_000  # above Pillow's limit, since they are decoded at a reduced scale
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".jp2"),
    *(".ppm", ".pgm", ".pbm", ".pnm"),
    *(".heic", ".heif", ".dcm"),  # not decoded, but they are images, so they are reported by name
)
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000", "AVIF")
_OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def is_image_name(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def load_image(
    picture: Picture, shape: Shape, white: int | None = None, edition: int = EDITION
) -> np.ndarray:
    """The picture upright and opaque, scaled to cover `shape` (C, H, W) and cropped about its centre.

    Returns H x W x C of uint8, as the cache holds it. Raises `InputError` for an unreadable file.
    `white` is the data set's scale for images of more than 8 bits; without it, the image's own range decides.
    """
    channels, height, width = shape
    if isinstance(picture, np.ndarray):
        if picture.shape == (height, width, channels):
            return picture
        picture = Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture)
    with _opened(picture, edition) as image:
        if (values := _deep_values(image, edition)) is not None:
            scale = (white, HEADROOM) if edition > 1 else (1 if image.mode == "F" else white, 1)
            image = Image.fromarray(on_scale(values, *scale))
        # A large JPEG decodes faster at a reduced scale, where its last row and column may be partial ones.
        elif image is not picture and (reduced := image.draft(None, (2 * max(height, width),) * 2)):
            size = (height, width) if _on_its_side(image) else (width, height)
            image = _cover(image, size, reduced[1][2:]) if reduced[1][2:] != image.size else image
        image = _opaque(ImageOps.exif_transpose(image)).convert("L" if channels == 1 else "RGB")
        if image.size != (width, height):
            image = ImageOps.fit(image, (width, height), Image.Resampling.BICUBIC)
        return np.array(image).reshape(height, width, channels)


def inspect(path: str, edition: int = EDITION) -> tuple[Shape, Span | None]:
    """A file's upright shape, from its header, and its range if that has a say in the data set's scale."""
    with _opened(path, edition) as image:
        width, height = image.size[::-1] if _on_its_side(image) else image.size
        shape = 1 if Image.getmodebase(image.mode) == "L" else 3, height, width
        span = None if edition == 1 or (values := _deep_values(image, edition)) is None else Span.of([values])
        return shape, None if span and span.is_unit and image.mode == "F" else span


def _on_its_side(image: Image.Image) -> bool:
    """Asking a PNG for EXIF that is not in its header would decode it. A TIFF's size is already upright."""
    return "exif" in image.info and image.getexif().get(0x0112) in (5, 6, 7, 8)


@contextmanager
def _opened(picture: File | Image.Image, edition: int) -> Iterator[Image.Image]:
    try:
        with ExitStack() as stack:
            if isinstance(picture, Image.Image):
                yield picture
            elif isinstance(picture, str | os.PathLike) and edition > 1:
                # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles one on its side.
                yield _open(stack.enter_context(Path(picture).open("rb")), edition)
            else:
                yield stack.enter_context(_open(picture, edition))
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise many types on a damaged file
        raise InputError(f"{picture}: {reason(error)}") from error


def _open(file: File, edition: int = EDITION) -> ImageFile.ImageFile:
    Image.init()
    try:
        return Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN])
    except Image.DecompressionBombError:
        if edition == 1 or isinstance(file, str | os.PathLike) or file.seek(0) or file.read(2) != b"\xff\xd8":
            raise
    file.seek(0)
    photo = JpegImagePlugin.JpegImageFile(file)
    if photo.width * photo.height > MAX_JPEG_PIXELS:
        raise ValueError(f"{photo.width}x{photo.height} exceeds limit of {MAX_JPEG_PIXELS:,} pixels")
    return photo


def reason(error: Exception) -> str:
    if isinstance(error, UnidentifiedImageError):
        return "not an image in a supported format"
    return getattr(error, "strerror", None) or str(error)


def _deep_values(image: Image.Image, edition: int) -> np.ndarray | None:
    """The upright values of an image of more than 8 bits."""
    if image.mode.startswith(("I", "F")):
        return np.asarray(ImageOps.exif_transpose(image))
    if edition == 1 or image.format not in ("PNG", "TIFF") or not isinstance(image, ImageFile.ImageFile):
        return None
    if not (image.tile and re.search(r"RGB;16[BLN]", str(image.tile[0].args)) and image.fp):
        return None

    # Pillow keeps only the high byte of 16-bit colour. With the byte order turned, it gives the low one.
    def turned(args: Any) -> Any:
        mode, *rest = (args,) if isinstance(args, str) else args
        return mode[:-1] + _OTHER_BYTE[mode[-1]], *rest

    twin = _open(image.fp)
    twin.tile = [tile._replace(args=turned(tile.args)) for tile in twin.tile]
    low, high = (np.asarray(ImageOps.exif_transpose(each), np.uint16) for each in (twin, image))
    return 256 * high + low


def _opaque(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))


def _cover(image: Image.Image, size: tuple[int, int], extent: tuple[float, float]) -> Image.Image:
    """As `ImageOps.fit`, of an image whose true extent ends inside its last pixels."""
    zoom = min(whole / side for whole, side in zip(extent, size, strict=True))
    left, top = (max(0, whole - zoom * side) / 2 for whole, side in zip(extent, size, strict=True))
    return image.resize(size, Image.Resampling.BICUBIC, (left, top, extent[0] - left, extent[1] - top))
