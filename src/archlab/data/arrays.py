"""Images in arrays, in the layouts that people keep them in. A doubt is a `ValueError`."""

import numpy as np

from archlab.data.geometry import Shape
from archlab.data.scale import on_scale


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


def channels_last(batch: np.ndarray) -> np.ndarray:
    channels_first, shape = layout("the array", batch.shape)
    return batch.reshape(-1, *shape).transpose(0, 2, 3, 1) if channels_first else batch


def pictures(array: np.ndarray, channels: int, white: int | None) -> np.ndarray:
    """One image or a batch, as N x H x W x C of uint8."""
    if array.dtype.kind not in "buif":
        raise ValueError(f"the array holds {array.dtype} values, and not pixels")
    # Three dimensions are a batch of grey images, unless one of them is the channels that are expected.
    single = array.ndim == 2 or (array.ndim == 3 and (array.shape[2] in (1, 3) or array.shape[0] == channels))
    batch = channels_last(array[None] if single else array)
    if array.dtype == np.uint8 or not array.size:
        return batch
    if white is None and array.dtype == np.uint16 and array.max() <= 255:
        raise ValueError(
            "can't tell whether these 16-bit images are very dark or on a scale of 255; use uint8"
        )
    return on_scale(batch, white)
