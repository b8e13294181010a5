"""A search space: entries of knob domains, with conditions and size budgets."""

import math
import random
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice, starmap
from typing import Any

from archlab.errors import InputError, under
from archlab.nets import FamilyError
from archlab.search_space.candidates import Candidate, Knobs, Resolver
from archlab.search_space.domains import Choice, Domain, parse_domain

MAX_ENTRIES = 1000
MAX_CHOICES = 1000  # listed values of one knob
MAX_ENUMERATED = 20_000  # a larger space is sampled
DRAWS = 2000
MOST_EXAMPLES = 12
OUTSIDE = -1  # the entry of a candidate that the space did not give

Choose = Callable[[str, Domain], Any]


@dataclass(frozen=True)
class Entry:
    """One family's part of a space."""

    family: str
    domains: Mapping[str, Domain]  # each knob after those that it depends on
    position: int  # in the study file

    @property
    def count(self) -> float:
        """Of combinations, inactive knobs included."""
        return math.prod(float(domain.count) for domain in self.domains.values())


@dataclass
class Survey:
    """What a space holds: all of it if `exact`, or else a sample."""

    exact: bool
    candidates: list[Candidate] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)


class Space:
    def __init__(self, written: Sequence[Knobs], resolver: Resolver, budgets: Mapping[str, int]) -> None:
        if len(written) > MAX_ENTRIES:
            raise InputError(f"{len(written):,} entries are over the limit of {MAX_ENTRIES:,}")
        self.resolver, self.budgets = resolver, budgets
        self.entries = [
            self._entry(family, knobs, position)
            for position, knobs in enumerate(written)
            for family in (knobs["family"] if isinstance(knobs["family"], list) else [knobs["family"]])
        ]
        self.count = sum(entry.count for entry in self.entries)
        self.enumerable = self.count <= MAX_ENUMERATED

    def draw(self, index: int, pick: Choose) -> Knobs:
        """The knobs of entry `index` that `pick` chooses, one by one. It is asked about active knobs only."""
        return self._choose(self.entries[index], pick)

    def candidate(self, index: int, knobs: Knobs) -> Candidate | None:
        """None if it can't be built, or is over a budget."""
        built = self._build(index, knobs)
        return built if isinstance(built, Candidate) and not self._over(built) else None

    def at_random(self, rng: random.Random, index: int | None = None, lean: float = 1) -> Candidate | None:
        """A uniform draw. A `lean` above 1 favours small values."""
        return self.candidate(*self._random(rng, index, lean))

    def near(self, parent: Candidate, rng: random.Random) -> Candidate | None:
        """With one or two knobs drawn again, and any that this makes active."""
        assert parent.entry is not None
        domains = self.entries[parent.entry].domains
        knobs = {k: v for k in domains if k in parent.knobs and domains[k].has(v := parent.knobs[k])}
        free = [knob for knob in knobs if domains[knob].count > 1]
        redrawn = rng.choices(free, k=rng.randint(1, 2)) if free else []
        kept = {knob: value for knob, value in knobs.items() if knob not in redrawn}
        drawn = self.draw(parent.entry, lambda knob, d: kept[knob] if knob in kept else d.at(rng.random()))
        return self.candidate(parent.entry, drawn)

    def sweep(self, rng: random.Random) -> Iterator[Candidate]:
        """Every candidate of an enumerable space; of another, draws that lean ever more toward small nets."""
        return filter(None, starmap(self.candidate, self._sweep(rng)))

    def examples(self, index: int) -> Iterator[Candidate]:
        """A few of an entry's candidates, always the same: one, and others for each word or switch that it offers."""
        seen: set[tuple[str, Any]] = set()
        for knobs in islice(self._some(self.entries[index]), DRAWS):
            words = {(knob, value) for knob, value in knobs.items() if isinstance(value, str | bool | None)}
            if (
                words - seen
                and len(seen) < MOST_EXAMPLES + len(words)
                and (found := self.candidate(index, knobs))
            ):
                seen |= words
                yield found

    def survey(self) -> Survey:
        rng = random.Random(0)
        survey, seen = Survey(exact=self.enumerable), set()
        drawn = self._sweep(rng) if self.enumerable else (self._random(rng) for _ in range(DRAWS))
        for built in starmap(self._build, drawn):
            if isinstance(built, InputError):
                reason, example = "can't be built", str(built)
            elif (over := self._over(built)) or built.identity in seen:
                reason, example = f"over max_{over}" if over else "same as another", built.network.name
            else:
                seen.add(built.identity)
                survey.candidates.append(built)
                continue
            survey.left_out[reason] += 1
            survey.examples.setdefault(reason, example)
        return survey

    def check_values(self) -> list[str]:
        """Refuse a listed value that fits no combination. Returns notes on knobs that never have an effect."""
        notes = []
        for entry in self.entries:
            with under(entry.position):
                if fault := self._fault(entry):
                    raise fault
                used = [knob for knob in entry.domains if any(knob in knobs for knobs in self._some(entry))]
                misfits = [misfit for knob in used for misfit in self._misfits(entry, knob)]
                if misfits:  # a value that is at fault itself says more than one that lacks a partner
                    raise min(misfits, key=lambda misfit: "fits no combination" in misfit.message)
            idle = (knob for knob in entry.domains if knob not in used)
            place = f"space[{entry.position}]"
            notes += [f"{place}.{knob} has no effect with the other knobs there" for knob in idle]
        return notes

    def check_budgets(self) -> None:
        over = []
        for built in starmap(self._build, self._sweep(random.Random(0))):
            if isinstance(built, Candidate):
                if not (measure := self._over(built)):
                    return
                over.append((built.measure(measure) / self.budgets[measure], measure, built))
        _, measure, smallest = min(over, key=lambda item: item[0])
        raise InputError(
            f"no candidate is within {self.budgets[measure]:,}; the smallest is {smallest.network.name} "
            f"with {smallest.measure(measure):,} {measure}, so raise the cap or add smaller values",
            f"max_{measure}",
        )

    def _misfits(self, entry: Entry, knob: str) -> Iterator[InputError]:
        """The first listed value of a knob that can't be built with any values of the others."""
        domain = entry.domains[knob]
        for value in domain if isinstance(domain, Choice) and domain.count > 1 else ():
            if fault := self._fault(replace(entry, domains={**entry.domains, knob: Choice((value,))}), knob):
                partnerless = InputError(f"{value} fits no combination: {fault}", knob)
                yield fault if fault.where == (knob,) else partnerless
                return

    def _fault(self, entry: Entry, needing: str = "family") -> InputError | None:
        """The first fault among the entry's combinations that use this knob, if all of them have one."""
        first = None
        for knobs in self._some(entry):
            if needing in knobs:
                if isinstance(built := self._build(OUTSIDE, knobs), Candidate):
                    return None
                first = first or built
        return first

    def _some(self, entry: Entry) -> Iterator[Knobs]:
        """All of a small entry's combinations, or a sample of a large one's."""
        if entry.count <= DRAWS:
            return self._grid(entry)
        rng = random.Random(0)
        return (self._choose(entry, lambda _, domain: domain.at(rng.random())) for _ in range(DRAWS))

    def _entry(self, family: str, written: Knobs, position: int) -> Entry:
        domains = {}
        for knob, values in written.items():
            if knob != "family":
                with under(position, knob):
                    self.resolver.check_name(family, knob)
                    if isinstance(values, list) and len(values) > MAX_CHOICES:
                        raise InputError(f"a list is limited to {MAX_CHOICES:,} values; use a range")
                    domains[knob] = parse_domain(values, partial(self.resolver.check, family, knob))
        return Entry(family, {k: domains[k] for k in self.resolver.order(family) if k in domains}, position)

    def _choose(self, entry: Entry, pick: Choose) -> Knobs:
        knobs: Knobs = {"family": entry.family}
        for knob, domain in entry.domains.items():
            if self.resolver.is_active(knob, knobs):
                knobs[knob] = domain.at(0) if domain.count == 1 else pick(knob, domain)
        return knobs

    def _grid(self, entry: Entry) -> Iterator[Knobs]:
        def extend(knobs: Knobs, rest: list[str]) -> Iterator[Knobs]:
            if not rest:
                yield knobs
            elif not self.resolver.is_active(rest[0], knobs):
                yield from extend(knobs, rest[1:])
            else:
                for value in entry.domains[rest[0]]:
                    yield from extend(knobs | {rest[0]: value}, rest[1:])

        return extend({"family": entry.family}, list(entry.domains))

    def _random(self, rng: random.Random, index: int | None = None, lean: float = 1) -> tuple[int, Knobs]:
        index = rng.randrange(len(self.entries)) if index is None else index
        return index, self.draw(index, lambda _, domain: _at_random(domain, rng, lean))

    def _sweep(self, rng: random.Random) -> Iterator[tuple[int, Knobs]]:
        if not self.enumerable:
            return (self._random(rng, lean=1 + (4 * n / DRAWS) ** 3) for n in range(DRAWS))
        return ((index, knobs) for index, entry in enumerate(self.entries) for knobs in self._grid(entry))

    def _build(self, index: int, knobs: Knobs) -> Candidate | InputError:
        try:
            return self.resolver.resolve(knobs, index)
        except FamilyError:
            raise
        except InputError as fault:
            return fault

    def _over(self, candidate: Candidate) -> str | None:
        """The budget that it exceeds."""
        return next((name for name, cap in self.budgets.items() if candidate.measure(name) > cap), None)


def _at_random(domain: Domain, rng: random.Random, lean: float) -> Any:
    ordered = not isinstance(domain, Choice) or domain.ordered
    return domain.at(rng.random() ** (lean if ordered else 1))
