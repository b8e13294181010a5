"""Draws the candidates that a search chooses among, from a space of any size."""

import random
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice

from archlab.search_space.candidates import Candidate
from archlab.search_space.space import Point, Space
from archlab.studies.schedules.search.designs import Design, epoch_work, reuse
from archlab.trainers import Recipe

LISTED = 2000  # combinations: a space with no more is on offer whole
ON_OFFER = 600  # of a larger one
RENEWED = 16  # before each choice, this many random draws and as many neighbours of the runners-up join them


@dataclass(frozen=True, eq=False, kw_only=True)
class Offer(Design):
    point: Point
    candidate: Candidate
    image_size: tuple[int, int]

    def done_after(self, epochs: int) -> float:
        return _work_done(self.candidate.recipe, self.image_size, epochs)


_work_done = lru_cache(maxsize=4096)(Recipe.work_done)


class Offers:
    """No candidate is offered twice. With `timed` points and their milliseconds, only those are offered."""

    def __init__(
        self, space: Space, objective: str | None, rng: random.Random, timed: Sequence[tuple[Point, float]]
    ) -> None:
        self.space, self.objective, self.rng = space, objective, rng
        self.timed = [point for point, _ in timed]
        self.latencies = {point.candidate.identity: ms for point, ms in timed if point.candidate}
        self.whole = bool(timed) or space.count <= LISTED
        self.taken: set[Hashable] = set()
        self._sweep = space.sweep(rng)

    def of(self, point: Point, latency: float | None = None) -> Offer:
        candidate = point.candidate
        assert candidate
        self.taken.add(candidate.identity)
        sizes = vars(candidate.size) | {"latency": latency or self.latencies.get(candidate.identity)}
        facts = {"convs": sizes["convs"]} | reuse(candidate.size.params, candidate.size.macs)
        facts |= {} if self.objective in ("params", "macs") else {"params": sizes["params"]}
        return Offer(
            candidate.knobs | facts,
            size=(sizes[self.objective] or 1) if self.objective else 1,
            work=epoch_work(candidate.size.macs),
            epochs=candidate.recipe.epochs,
            group=point.entry,
            point=point,
            candidate=candidate,
            image_size=self.space.resolver.task.shape[1:],
        )

    def first(self, whole: bool) -> list[Offer]:
        if whole or self.whole:
            return list(self.new(self.timed or self._sweep))
        return list(islice(self.new(self._draws(3 * ON_OFFER)), ON_OFFER)) or self.last()

    def more(self, runners_up: Sequence[Offer]) -> list[Offer]:
        parents = [offer.point for offer in runners_up]
        near = [self.space.near(self.rng.choice(parents), self.rng) for _ in range(RENEWED if parents else 0)]
        return list(self.new(chain(near, self._draws(RENEWED))))

    def last(self) -> list[Offer]:
        """For when draws find nothing new: whatever a sweep still finds."""
        return list(islice(self.new(self.rest()), RENEWED))

    def rest(self) -> Iterable[Point]:
        return self.timed or (self._sweep if self.space.enumerable else self.space.sweep(self.rng))

    def new(self, points: Iterable[Point]) -> Iterator[Offer]:
        for point in points:
            if point.candidate and point.fits and point.candidate.identity not in self.taken:
                yield self.of(point)

    def withdraw(self, offer: Offer) -> None:
        self.taken.discard(offer.candidate.identity)

    def _draws(self, count: int) -> Iterator[Point]:
        """Some lean toward small values, since the smallest nets are rare among uniform draws."""
        entries = len(self.space.entries)
        start = self.rng.randrange(entries)
        return (
            self.space.at_random(self.rng, (start + n) % entries, self.rng.choice([1, 1, 3]))
            for n in range(count)
        )
