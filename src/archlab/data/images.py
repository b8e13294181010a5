"""One image, from a file or an array to the pixels that a network sees."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from archlab.data.geometry import Shape
from archlab.errors import InputError

Picture = str | os.PathLike[str] | IO[bytes] | Image.Image | np.ndarray  # an array is H x W x C of uint8

_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".jp2"),
    *(".ppm", ".pgm", ".pbm", ".pnm"),
    *(".heic", ".heif", ".dcm"),  # not decoded, but they are images, so they are reported by name
)
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000", "AVIF")


def is_image_name(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def load_image(picture: Picture, shape: Shape) -> np.ndarray:
    """The picture upright and opaque, scaled to cover `shape` (C, H, W) and cropped about its centre.

    Returns H x W x C of uint8, as the cache holds it. Raises `InputError` for an unreadable file.
    """
    channels, height, width = shape
    if isinstance(picture, Image.Image):
        return _fit(picture, shape)
    if isinstance(picture, np.ndarray):
        if picture.shape == (height, width, channels):
            return picture
        return _fit(Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture), shape)
    with _opened(picture) as image:
        # A large JPEG decodes faster at a reduced scale, where its last row and column may be partial ones.
        if (reduced := image.draft(None, (2 * max(height, width),) * 2)) and reduced[1][2:] != image.size:
            size = (height, width) if _on_its_side(image) else (width, height)
            image = _cover(image, size, reduced[1][2:])
        return _fit(image, shape)


def read_shape(path: str) -> Shape:
    """A file's upright shape, from its header."""
    with _opened(path) as image:
        width, height = image.size[::-1] if _on_its_side(image) else image.size
        return 1 if Image.getmodebase(image.mode) == "L" else 3, height, width


def _on_its_side(image: Image.Image) -> bool:
    """Asking a PNG for EXIF that is not in its header would decode it. A TIFF's size is already upright."""
    return "exif" in image.info and image.getexif().get(0x0112) in (5, 6, 7, 8)


@contextmanager
def _opened(path: str | os.PathLike[str] | IO[bytes]) -> Iterator[Image.Image]:
    Image.init()
    try:
        with Image.open(path, formats=[name for name in _FORMATS if name in Image.OPEN]) as image:
            yield image
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise many types on a damaged file
        raise InputError(f"{path}: {_reason(error)}") from error


def _reason(error: Exception) -> str:
    if isinstance(error, UnidentifiedImageError):
        return "not an image in a supported format"
    return getattr(error, "strerror", None) or str(error)


def _eight_bit(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips deep images at 255 rather than scaling them."""
    if not image.mode.startswith(("I", "F")):
        return image
    values, white = np.asarray(image), 1 if image.mode == "F" else 65535
    if not 0 <= values.min() <= values.max() <= white:
        raise ValueError(f"values span {values.min():g} to {values.max():g}, outside 0 to {white}")
    return Image.fromarray(np.rint(values * np.float32(255 / white)).astype(np.uint8))


def _opaque(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))


def _cover(image: Image.Image, size: tuple[int, int], extent: tuple[float, float]) -> Image.Image:
    """As `ImageOps.fit`, of an image whose true extent ends inside its last pixels."""
    zoom = min(whole / side for whole, side in zip(extent, size, strict=True))
    left, top = (max(0, whole - zoom * side) / 2 for whole, side in zip(extent, size, strict=True))
    return image.resize(size, Image.Resampling.BICUBIC, (left, top, extent[0] - left, extent[1] - top))


def _fit(image: Image.Image, shape: Shape) -> np.ndarray:
    channels, height, width = shape
    image = _opaque(_eight_bit(ImageOps.exif_transpose(image))).convert("L" if channels == 1 else "RGB")
    if image.size != (width, height):
        image = ImageOps.fit(image, (width, height), Image.Resampling.BICUBIC)
    return np.array(image).reshape(height, width, channels)
