"""The values that one knob may take: a list of choices, or a range."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Self

from pydantic import model_validator

from archlab.config.schema import Float, Spec
from archlab.errors import InputError, under

Check = Callable[[Any], Any]


@dataclass(frozen=True)
class Choice:
    values: tuple[Any, ...]

    @property
    def count(self) -> float:
        return len(self.values)

    @property
    def ordered(self) -> bool:
        return all(type(value) in (int, float) for value in self.values)

    def has(self, value: Any) -> bool:
        return value in self.values

    def at(self, quantile: float) -> Any:
        return self.values[min(int(quantile * len(self.values)), len(self.values) - 1)]

    def distance(self, one: Any, other: Any) -> float:
        """From 0 to 1."""
        steps = abs(self.values.index(one) - self.values.index(other))
        return steps / self.count if self.ordered else one != other

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values)


@dataclass(frozen=True)
class Range:
    """Both ends included. With no `step` it is continuous."""

    low: float
    high: float
    step: float | None
    log: bool

    @property
    def count(self) -> float:
        if self.step is None:
            return math.inf
        return int((_exact(self.high) - _exact(self.low)) / _exact(self.step)) + 1

    def has(self, value: float) -> bool:
        return self.low <= value <= self.high

    def nth(self, index: int) -> float:
        assert self.step is not None
        return type(self.low)(_exact(self.low) + index * _exact(self.step))

    def at(self, quantile: float) -> float:
        if self.step is not None and not self.log:
            return self.nth(min(int(quantile * self.count), int(self.count) - 1))
        if self.log:
            return self.tidy(self.low * (self.high / self.low) ** quantile)
        return self.tidy(self.low + quantile * (self.high - self.low))

    def tidy(self, value: float) -> float:
        """A drawn number as a knob value: whole, or with few enough digits to retype."""
        rounded = round(value) if isinstance(self.low, int) else float(f"{value:.4g}")
        return min(max(rounded, self.low), self.high)

    def distance(self, one: float, other: float) -> float:
        if self.log:
            return abs(math.log(one / other, self.high / self.low))
        return abs(one - other) / (self.high - self.low)

    def __iter__(self) -> Iterator[float]:
        return map(self.nth, range(int(self.count)))


Domain = Choice | Range


class RangeSpec(Spec):
    min: Float
    """The lowest value. Whole bounds give whole values."""
    max: Float
    """The highest value, included."""
    step: Float | None = None
    """The gap between values."""
    log: bool = False
    """Draw evenly on a log scale."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.min > self.max:
            raise InputError(f"min {self.min:g} is above max {self.max:g}; swap them")
        if self.step is not None and self.step <= 0:
            raise InputError(f"the step should be above 0, not {self.step:g}", "step")
        if self.log and self.min <= 0:
            raise InputError(f"a log range should start above 0, not at {self.min:g}", "min")
        if self.log and self.step is not None:
            raise InputError("a range takes a step or log: true, not both", "step")
        return self


def parse_domain(written: Any, check: Check) -> Domain:
    """A list is a choice, a mapping a range and a scalar fixed. `check` validates and normalises a value."""
    if isinstance(written, dict):
        return _parse_range(written, check)
    if not isinstance(written, list):
        return Choice((check(written),))
    if not written:
        raise InputError("this list is empty; give at least one value")
    values = []
    for index, value in enumerate(written):
        with under(index):
            values.append(check(value))
    choice = Choice(tuple(dict.fromkeys(values)))
    return Choice(tuple(sorted(choice.values))) if choice.ordered else choice


def _parse_range(written: dict[str, Any], check: Check) -> Domain:
    spec = RangeSpec.parse(written)
    ends = []
    for key in ("min", "max"):
        with under(key):
            ends.append(check(written[key]))
            if type(ends[-1]) not in (int, float):
                raise InputError("this knob is not a number, so it can't take a range; list its values")
    if spec.min == spec.max:
        return Choice((ends[0],))
    whole_knob = all(isinstance(end, int) for end in ends)
    whole_step = spec.step is None or spec.step.is_integer()
    if whole_knob and not whole_step:
        raise InputError(f"this knob is a whole number, so it can't step by {spec.step:g}", "step")
    if whole_knob or (whole_step and all(isinstance(written[key], int) for key in ("min", "max"))):
        return Range(int(spec.min), int(spec.max), int(spec.step or 1), spec.log)
    return Range(spec.min, spec.max, spec.step, spec.log)


def _exact(number: float) -> Decimal:
    return Decimal(str(number))
