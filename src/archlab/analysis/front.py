"""The Pareto front of error against size."""

import math
from collections.abc import Sequence

TIE = 1e-9  # errors are ratios of counts, so equal ones may differ in the last digit


def front(sizes: Sequence[float], errors: Sequence[float]) -> list[int]:
    """Positions of the points that no other beats, smallest first. Of exact ties, the first stands."""
    best, members = math.inf, []
    for index in sorted(range(len(sizes)), key=lambda index: (sizes[index], errors[index])):
        if errors[index] < best:
            best = errors[index]
            members.append(index)
    return members


def standard_error(error: float, images: int) -> float:
    """Of an error rate measured on this many images, in percent. A perfect score is not taken for a certain one."""
    error = max(error, 100 / (images + 1))
    return math.sqrt(error * (100 - error) / images)


def smallest_within(sizes: Sequence[float], errors: Sequence[float], points: float) -> int:
    """The position of the smallest point whose error is within `points` of the lowest."""
    limit = min(errors) + points + TIE
    return next(index for index in front(sizes, errors) if errors[index] <= limit)


def knee(sizes: Sequence[float], errors: Sequence[float]) -> int | None:
    """The member of the front that lies furthest below the line between its ends, on a log axis of size."""
    members = front(sizes, errors)
    x, y = [math.log(sizes[index]) for index in members], [errors[index] for index in members]
    slope = (y[-1] - y[0]) / (x[-1] - x[0]) if len(members) > 2 else 0
    below = {members[n]: y[0] + slope * (x[n] - x[0]) - y[n] for n in range(1, len(members) - 1)}
    return max(below, key=below.__getitem__) if below and max(below.values()) > 0 else None


def hypervolumes(
    sizes: Sequence[float], errors: Sequence[float], largest: float, worst: float
) -> list[float]:
    """After each point in turn: the area between the front so far and the error `worst`, over log size."""
    kept: list[tuple[float, float]] = []
    areas = []
    for point in zip(sizes, errors, strict=True):
        kept.append(point)
        kept = [kept[index] for index in front([size for size, _ in kept], [error for _, error in kept])]
        ends = [size for size, _ in kept[1:]] + [largest]
        steps = zip(kept, ends, strict=True)
        areas.append(sum(math.log(end / size) * max(0, worst - error) for (size, error), end in steps))
    return areas
