"""Solves one knob so that a network has a given size."""

from bisect import bisect_left
from collections.abc import Iterable

from archlab.errors import InputError
from archlab.search_space.candidates import Candidate, Knobs, Resolver

TOLERANCE = 0.02
_TICKS = 1000  # a fractional knob is solved to three decimals
_GAP = 50  # the furthest apart that a knob's valid values are looked for
_FURTHEST = 2**20


def match(resolver: Resolver, knobs: Knobs, knob: str, measure: str, target: int) -> Candidate:
    """The candidate nearest to `target` in `measure`, which must grow with the knob."""
    fractional = _is_fractional(resolver, knobs["family"], knob)

    def first_valid(ticks: Iterable[int]) -> Candidate | None:
        for tick in ticks:
            try:
                return resolver.resolve(knobs | {knob: tick / _TICKS if fractional else tick})
            except InputError:
                continue
        return None

    def from_tick(tick: int) -> Candidate | None:
        return first_valid(range(tick, tick + _GAP))

    def reaches(tick: int) -> bool:
        candidate = from_tick(tick)
        return candidate is None or candidate.measure(measure) >= target

    top = 1
    while top < _FURTHEST and not reaches(top):
        top *= 2
    tick = bisect_left(range(top), True, lo=1, key=reaches)
    around = [c for c in (first_valid(range(tick - 1, max(0, tick - _GAP), -1)), from_tick(tick)) if c]
    if not around:
        resolver.resolve(knobs)  # raises, if the fault lies with another knob
        raise InputError(f"no value of {knob} can be built")
    best = min(around, key=lambda candidate: abs(candidate.measure(measure) - target))
    sizes = [candidate.measure(measure) for candidate in around]
    if not min(sizes) <= target <= max(sizes) and abs(best.measure(measure) / target - 1) > TOLERANCE:
        raise InputError(
            f"no value of {knob} gives the baseline's {target:,} {measure}; the nearest is "
            f"{best.network.name} with {best.measure(measure):,}, so match another knob or change this arm"
        )
    return _with_fewest_digits(resolver, best, knob) if fractional else best


def _is_fractional(resolver: Resolver, family: str, knob: str) -> bool:
    try:
        return isinstance(resolver.check(family, knob, 0.5), float)
    except InputError:
        return False


def _with_fewest_digits(resolver: Resolver, best: Candidate, knob: str) -> Candidate:
    """The same network under the roundest value: k=2, not k=1.993."""
    for digits in range(3):
        if knob in best.knobs and (value := round(best.knobs[knob], digits)):
            try:
                rounder = resolver.resolve(best.knobs | {knob: value})
            except InputError:
                continue
            if rounder.identity == best.identity:
                return rounder
    return best
