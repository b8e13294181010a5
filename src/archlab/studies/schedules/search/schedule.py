"""A search: Optuna samples the space and prunes trials, learning from the record."""

import random
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import chain
from typing import cast

from optuna.trial import TrialState

from archlab.analysis.front import front
from archlab.search_space.space import OUTSIDE, Point
from archlab.studies.definition.study import Study
from archlab.studies.schedules.base import Proposal
from archlab.studies.schedules.search import optuna_methods as stock
from archlab.studies.schedules.search.optuna_study import Trials
from archlab.studies.schedules.search.pool import ON_OFFER, Offer, Offers
from archlab.studies.schedules.search.sampler import FrontPruner, FrontSampler
from archlab.studies.storage.record import Record, Trial

RECENT = 200  # a sampler's cost grows with its history, so it is shown the latest trials and the best
MOST_OF_FRONT = 60
REBUILD_EVERY = 100  # trials
MOST_WAIT_SECONDS = 0.01  # for a choice, while trials are running
_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED}


class Search:
    """Optuna's studies live in memory, and are built from the record.

    Choices are made in a thread, so that running trials never wait for one.
    """

    def __init__(self, study: Study, record: Record, timed: Sequence[tuple[Point, float]] = ()) -> None:
        assert study.space
        self.spec, self.space, self.record = study.spec.search, study.space, record
        self.epochs = study.resolved["trainer"]["epochs"]
        self.total = self.spec.limit and max(self.spec.limit, len(record.trials))
        self.rng = random.Random(f"{self.spec.seed} {len(record.trials)}")
        self.offers = Offers(self.space, self.spec.size_objective, self.rng, timed)
        self.started = {trial.number: self._offer_of(trial) for trial in record.trials}
        self.known = {candidate.identity for candidate in study.known}
        self.queue = list(self.offers.new(Point(OUTSIDE, c.knobs, c) for c in study.known))
        offered = self.offers.first(whole=self.spec.sampler == "grid")
        if self.spec.sampler == "grid" or (self.offers.whole and self.total):
            whole = len(record.trials) + len(self.queue) + len(offered)
            self.total = min(self.total or whole, whole)
        self.sampler = FrontSampler(
            [*self.started.values(), *self.queue, *offered], self.rng.randrange(2**31)
        )
        self.sampler.offer(offered if self.spec.sampler == "front" else [])
        self.grid = iter(self.rng.sample(offered, len(offered)) if self.spec.sampler == "grid" else ())
        if self.spec.sampler in stock.SAMPLERS:
            for offer in offered:
                self.offers.withdraw(offer)
        self.thread = ThreadPoolExecutor(1, "search")
        self.choice: Future[Offer | None] | None = None
        self.news = False  # whether a trial has ended since the choice was asked for
        self._rebuild()

    def propose(self) -> Proposal | Trial | None:
        if self.choice is None:
            if len(self.record.trials) >= self.rebuilt_at + REBUILD_EVERY:
                self._rebuild()
            self.choice, self.news = self.thread.submit(self._choose), False
        running = any(not trial.ended for trial in self._remembered())
        if not wait([self.choice], MOST_WAIT_SECONDS if running else None).done:
            return None
        if (offer := self.choice.result()) is None:
            if self.news:
                self.choice = None
                return self.propose()
            self.total = len(self.record.trials)
            return None
        self.choice = None
        if (number := next((n for n, its in self.started.items() if its is offer), None)) is not None:
            return self.record.trials[number]
        self.started[len(self.record.trials)] = offer
        return Proposal(offer.candidate, self.spec.seed, entry=offer.point.entry)

    def should_stop(self, trial: Trial) -> bool:
        offer = self.started[trial.number]
        self.trials.report(offer, trial.last("val_error"))
        return self.trials.should_prune(offer) and offer.candidate.identity not in self.known

    def ended(self, trial: Trial) -> None:
        offer, error = (
            self.started[trial.number],
            trial.last("val_error") if trial.state == "complete" else None,
        )
        if error is not None:
            self.trials.report(offer, error)
        if self.stock:
            self.stock.end(offer, error)
        self.trials.end(offer, _STATES.get(trial.state, TrialState.FAIL))
        self.news = True

    def _choose(self) -> Offer | None:
        count, limit = len(self.record.trials), self.spec.limit
        self.sampler.trials_spent = min(1, count / limit) if limit else 0
        self.sampler.time_spent = self.spec.share_of_hours(self.record.elapsed)
        if self.sampler.trials_spent < 1 and (offer := self._own_choice(count)):
            self.sampler.tune(self.trials.study)
            self._start(offer)
            return offer
        if self.spec.sampler == "front" and not self.offers.whole and self.sampler.trials_spent < 1:
            self._renew_offers()
        return cast(Offer | None, self.trials.ask())

    def _own_choice(self, number: int) -> Offer | None:
        """A known model, or the choice of a sampler other than the default."""
        if self.queue:
            return self.queue.pop(0)
        if self.stock:
            return next(
                self.offers.new(chain(self.stock.points(number, self.offers.timed), self.offers.rest())), None
            )
        return next(self.grid, None)

    def _renew_offers(self) -> None:
        ranked = [cast(Offer, design) for design in self.sampler.ranking if design in self.sampler.offered]
        for offer in ranked[ON_OFFER:]:
            self.offers.withdraw(offer)
            self.sampler.withdraw(offer)
        self.sampler.offer(self.offers.more(ranked[:8]))
        if not self.sampler.offered:
            self.sampler.offer(self.offers.last())

    def _start(self, offer: Offer, errors: Iterable[float] = ()) -> None:
        self.trials.start(offer, errors)
        if self.stock:
            self.stock.start(offer)

    def _offer_of(self, trial: Trial) -> Offer:
        assert trial.entry is not None
        return self.offers.of(
            Point(trial.entry, trial.knobs, self.space.resolver.resolve(trial.knobs)), trial.latency
        )

    def _rebuild(self) -> None:
        ours = self.spec.pruner == "front"
        self.trials = Trials(
            self.sampler, FrontPruner(self.sampler) if ours else stock.pruner(self.spec.pruner, self.epochs)
        )
        self.stock = (
            stock.Stock(self.spec, self.space, self.rng) if self.spec.sampler in stock.SAMPLERS else None
        )
        self.rebuilt_at = len(self.record.trials)
        for trial in self._forgettable():
            self.sampler.withdraw(self.started.pop(trial.number))
        for trial in self._remembered():
            offer, errors = self.started[trial.number], list(trial.curve.get("val_error", ()))
            self._start(offer, {"complete": errors[:-1], "diverged": []}.get(trial.state, errors))
            if trial.ended:
                self.ended(trial)

    def _remembered(self) -> list[Trial]:
        return [self.record.trials[number] for number in self.started]

    def _forgettable(self) -> list[Trial]:
        """All but unfinished and recent trials and the front, which is thinned evenly if it is long."""
        complete = [trial for trial in self._remembered() if trial.state == "complete"]
        sizes = [trial.size(self.spec.size_objective) for trial in complete]
        best = front(sizes, [trial.last("val_error") for trial in complete])
        kept = {complete[index] for index in best[:: -1 - len(best) // MOST_OF_FRONT]}
        recent = len(self.record.trials) - RECENT
        return [t for t in self._remembered() if t.ended and t not in kept and t.number < recent]
