"""Images in arrays, in the layouts and scales that people keep them in. A doubt is a `ValueError`."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from archlab.data.geometry import Shape


class Span(NamedTuple):
    low: float
    high: float
    whole: bool

    @classmethod
    def of(cls, chunks: Iterable[np.ndarray]) -> "Span":
        spans = np.array([(c.min(), c.max(), (c == np.rint(c)).all()) for c in chunks], dtype=float)
        return cls(spans[:, 0].min(), spans[:, 1].max(), bool(spans[:, 2].all()))


def layout(name: str, shape: tuple[int, ...]) -> tuple[bool, Shape]:
    """Of a batch: whether the channels come first, and an image's (C, H, W)."""
    dims = shape[1:]
    if len(dims) == 2 and all(dims):
        return True, (1, *dims)
    if len(dims) == 3 and all(dims) and (dims[0] in (1, 3)) != (dims[2] in (1, 3)):
        return (True, dims) if dims[0] in (1, 3) else (False, (dims[2], *dims[:2]))
    raise ValueError(
        f"can't tell the layout of {name}, whose shape is {shape}; "
        "use N x H x W, N x H x W x C or N x C x H x W, with only C equal to 1 or 3"
    )


def scale(spans: Mapping[str, Span], sixteen_bit: bool) -> float:
    """The one factor that brings all these arrays to 0..255."""
    scales = set()
    for low, high, whole in spans.values():
        if 0 <= low <= high <= 1:
            scales.add(255.0)
        elif sixteen_bit and any(span.high > 255 for span in spans.values()):
            scales.add(255 / 65535)
        else:
            scales.add(1.0 if whole and 0 <= low <= high <= 255 else math.nan)
    if len(scales) > 1 or math.isnan(factor := scales.pop()):
        found = ", ".join(f"{name} spans {low:g} to {high:g}" for name, (low, high, _) in spans.items())
        raise ValueError(
            f"can't tell the scale of the pixels ({found}); use uint8 throughout, "
            "or floats from 0 to 1, without normalising"
        )
    return factor


def as_pixels(batch: np.ndarray, factor: float) -> np.ndarray:
    """N x H x W x C of uint8."""
    channels_first, shape = layout("the array", batch.shape)
    pixels = (batch if factor == 1 else np.rint(batch * np.float32(factor))).astype(np.uint8, copy=False)
    return pixels.reshape(-1, *shape).transpose(0, 2, 3, 1) if channels_first else pixels


def pictures(array: np.ndarray, channels: int) -> np.ndarray:
    """One image or a batch, as N x H x W x C of uint8."""
    if array.dtype.kind not in "buif":
        raise ValueError(f"the array holds {array.dtype} values, and not pixels")
    # Three dimensions are a batch of grey images, unless one of them is the channels that are expected.
    single = array.ndim == 2 or (array.ndim == 3 and (array.shape[2] in (1, 3) or array.shape[0] == channels))
    batch = array[None] if single else array
    if array.dtype == np.uint8 or not array.size:
        return as_pixels(batch, 1)
    span, sixteen_bit = Span.of([batch]), array.dtype == np.uint16
    if sixteen_bit and span.high <= 255:
        raise ValueError(
            "can't tell whether these 16-bit images are very dark or on a scale of 255; use uint8"
        )
    return as_pixels(batch, scale({"the array": span}, sixteen_bit))
