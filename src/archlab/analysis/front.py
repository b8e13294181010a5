"""The Pareto front of error against size."""

import math
from collections.abc import Sequence


def front(sizes: Sequence[float], errors: Sequence[float]) -> list[int]:
    """Positions of the points that no other beats, smallest first. Of exact ties, the first stands."""
    best, members = math.inf, []
    for index in sorted(range(len(sizes)), key=lambda index: (sizes[index], errors[index])):
        if errors[index] < best:
            best = errors[index]
            members.append(index)
    return members


def standard_error(error: float, images: int) -> float:
    """Of an error rate measured on this many images, in percent."""
    return math.sqrt(error * (100 - error) / images)
