"""Draws the candidates that a search chooses among, from a space of any size."""

import random
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain, islice

from archlab.search_space.candidates import Candidate
from archlab.search_space.space import Space
from archlab.studies.schedules.search.designs import Design, epoch_work, reuse

LISTED = 2000  # combinations: a space with no more is in the pool whole
POOLED = 600  # of a larger one
RENEWED = 16  # before each choice, this many random draws and as many neighbours of the runners-up join them


class Pool:
    """No candidate is drawn twice. With `timed` candidates and their milliseconds, only those are drawn."""

    def __init__(
        self,
        space: Space,
        objective: str | None,
        rng: random.Random,
        timed: Sequence[tuple[Candidate, float]],
    ) -> None:
        self.space, self.objective, self.rng = space, objective, rng
        self.timed = [candidate for candidate, _ in timed]
        self.latencies = {candidate.identity: milliseconds for candidate, milliseconds in timed}
        self.whole = bool(timed) or space.count <= LISTED
        self.taken: set[Hashable] = set()
        self._sweep = space.sweep(rng)

    def design(self, candidate: Candidate, latency: float | None = None) -> Design:
        self.taken.add(candidate.identity)
        sizes = vars(candidate.size) | {"latency": latency or self.latencies.get(candidate.identity)}
        facts = {"convs": sizes["convs"]} | reuse(candidate.size.params, candidate.size.macs)
        facts |= {} if self.objective in ("params", "macs") else {"params": sizes["params"]}
        size, work = (sizes[self.objective] or 1) if self.objective else 1, epoch_work(candidate.size.macs)
        group = candidate.entry or 0
        return Design(candidate.knobs | facts, size, work, candidate.recipe.epochs, group, candidate)

    def first(self, whole: bool) -> list[Design]:
        if whole or self.whole:
            return list(self.new(self.timed or self._sweep))
        return list(islice(self.new(self._draws(3 * POOLED)), POOLED)) or self.last()

    def more(self, runners_up: Sequence[Design]) -> list[Design]:
        parents = [design.candidate for design in runners_up]
        near = [self.space.near(self.rng.choice(parents), self.rng) for _ in range(RENEWED if parents else 0)]
        return list(self.new(chain(near, self._draws(RENEWED))))

    def last(self) -> list[Design]:
        """For when draws find nothing new: whatever a sweep still finds."""
        return list(islice(self.new(self.rest()), RENEWED))

    def rest(self) -> Iterable[Candidate]:
        return self.timed or (self._sweep if self.space.enumerable else self.space.sweep(self.rng))

    def new(self, candidates: Iterable[Candidate | None]) -> Iterator[Design]:
        return (self.design(each) for each in candidates if each and each.identity not in self.taken)

    def release(self, design: Design) -> None:
        self.taken.discard(design.candidate.identity)

    def _draws(self, count: int) -> Iterator[Candidate | None]:
        """Some lean toward small values, since the smallest nets are rare among uniform draws."""
        entries = len(self.space.entries)
        start = self.rng.randrange(entries)
        leans = (self.rng.choice([1, 1, 3]) for _ in range(count))
        return (self.space.at_random(self.rng, (start + n) % entries, lean) for n, lean in enumerate(leans))
