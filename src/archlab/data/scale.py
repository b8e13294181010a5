"""The one scale that brings a data set's values to 8 bits. A doubt is a `ValueError`."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

SIXTEEN_BITS = 2**16 - 1
HEADROOM = 2  # a value up to this many times the data set's white is saturated, and not on another scale


class Span(NamedTuple):
    low: float
    high: float
    whole: bool

    @classmethod
    def of(cls, chunks: Iterable[np.ndarray]) -> "Span":
        spans = np.array([(c.min(), c.max(), (c == np.rint(c)).all()) for c in chunks], dtype=float)
        return cls(float(spans[:, 0].min()), float(spans[:, 1].max()), bool(spans[:, 2].all()))

    @property
    def is_unit(self) -> bool:
        return 0 <= self.low <= self.high <= 1

    @property
    def is_counts(self) -> bool:
        return self.whole and 0 <= self.low <= self.high < math.inf


def white_of(spans: Mapping[str, Span]) -> int:
    """The value that becomes 255: 1, or the largest of 8, 10, 12 or more bits, whichever first holds them all."""
    if all(span.is_unit for span in spans.values()):
        return 1
    if not all(span.is_counts for span in spans.values()):
        odd = sorted(spans.items(), key=lambda item: item[1].is_counts)[:3]
        found = ", ".join(f"{name} spans {low:g} to {high:g}" for name, (low, high, _) in odd)
        raise ValueError(
            f"can't tell the scale of the pixels ({found}); use whole numbers from 0 up throughout, "
            "or floats from 0 to 1, without normalising"
        )
    bits = int(max(span.high for span in spans.values())).bit_length()
    return 2 ** max(8, bits + bits % 2) - 1


def eight_bit(values: np.ndarray, white: int) -> np.ndarray:
    scaled = values if white == 255 else np.rint(values * np.float32(255 / white))
    return scaled if scaled.dtype == np.uint8 else np.minimum(scaled, 255.0).astype(np.uint8)


def on_scale(values: np.ndarray, white: int | None, headroom: float = HEADROOM) -> np.ndarray:
    """Values of any type as uint8, on a data set's scale if it has one, and else on their own."""
    span = Span.of([values])
    if white is None or (span.is_unit and values.dtype.kind in "fb"):
        return eight_bit(values, white_of({"the image": span}))
    if not span.is_counts or span.high > headroom * white:
        raise ValueError(
            f"values span {span.low:g} to {span.high:g}, and the scale is whole numbers to {white}"
        )
    return eight_bit(values, white)
