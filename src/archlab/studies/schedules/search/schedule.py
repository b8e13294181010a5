"""A search: Optuna samples the space and prunes trials, learning from the record."""

import random
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import chain

from optuna.trial import TrialState

from archlab.analysis.front import front
from archlab.search_space.candidates import Candidate
from archlab.studies.definition import Study
from archlab.studies.schedules.base import Schedule
from archlab.studies.schedules.search.designs import Design
from archlab.studies.schedules.search.optuna_methods import SAMPLERS, OptunaSampler, pruner
from archlab.studies.schedules.search.optuna_study import OptunaStudy
from archlab.studies.schedules.search.pool import POOLED, Pool
from archlab.studies.schedules.search.pruner import FrontPruner
from archlab.studies.schedules.search.sampler import FrontSampler
from archlab.studies.storage import Record, Trial

RECENT = 200  # a sampler's cost grows with its history, so it is shown the latest trials and the best
MOST_OF_FRONT = 60
REBUILD_EVERY = 100  # trials
MOST_WAIT_SECONDS = 0.01  # for a choice, while trials are running
_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED}


class Search(Schedule):
    """Optuna's studies live in memory, and are built from the record.

    Choices are made in a thread, so that running trials never wait for one.
    """

    def __init__(self, study: Study, record: Record, timed: Sequence[tuple[Candidate, float]] = ()) -> None:
        assert study.space
        self.spec, self.resolved = study.spec.search, study.resolved
        self.space, self.record = study.space, record
        self.rng = random.Random(f"{self.spec.seed} {len(record.trials)}")
        self.pool = Pool(self.space, self.spec.size_objective, self.rng, timed)
        candidates = {trial: study.resolver.resolve(trial.knobs, trial.entry) for trial in record.trials}
        self.started = {trial.number: self.pool.design(c, trial.latency) for trial, c in candidates.items()}
        self.known = {candidate.identity for candidate in study.known}
        self.queue = list(self.pool.new(study.known))
        drawn = self.pool.first(whole=self.spec.sampler == "grid")
        limits = [max(self.spec.limit, len(record.trials))] if self.spec.limit else []
        if self.spec.sampler == "grid" or (self.pool.whole and limits):
            limits.append(len(record.trials) + len(self.queue) + len(drawn))
        record.set_plan(min(limits, default=None))
        self.sampler = FrontSampler([*self.started.values(), *self.queue, *drawn], self.rng.randrange(2**31))
        self.sampler.add(drawn if self.spec.sampler == "front" else [])
        self.grid = iter(self.rng.sample(drawn, len(drawn)) if self.spec.sampler == "grid" else ())
        for design in drawn if self.spec.sampler in SAMPLERS else ():
            self.pool.release(design)
        self.thread = ThreadPoolExecutor(1, "search")
        self.choice: Future[Design | None] | None = None
        self.news = False  # whether a trial has ended since the choice was asked for
        self._rebuild()

    def next_trial(self) -> Trial | None:
        if self.choice is None:
            if len(self.record.trials) >= self.rebuilt_at + REBUILD_EVERY:
                self._rebuild()
            self.choice, self.news = self.thread.submit(self._choose), False
        running = any(not trial.ended for trial in self._remembered())
        if not wait([self.choice], MOST_WAIT_SECONDS if running else None).done:
            return None
        if (design := self.choice.result()) is None:
            if self.news:
                self.choice = None
                return self.next_trial()
            self.record.set_plan(len(self.record.trials))
            return None
        self.choice = None
        if (number := next((n for n, its in self.started.items() if its is design), None)) is not None:
            return self.record.trials[number]
        self.started[len(self.record.trials)] = design
        return self.record.add(design.candidate, self.spec.seed, self.resolved.metric)

    def should_stop(self, trial: Trial) -> bool:
        design = self.started[trial.number]
        self.optuna.report(design, trial.error)
        return self.optuna.should_prune(design) and design.candidate.identity not in self.known

    def ended(self, trial: Trial) -> None:
        design, error = self.started[trial.number], trial.error if trial.state == "complete" else None
        if error is not None:
            self.optuna.report(design, error)
        if self.other_sampler:
            self.other_sampler.end(design, error)
        self.optuna.end(design, _STATES.get(trial.state, TrialState.FAIL))
        self.news = True

    def _choose(self) -> Design | None:
        count, limit = len(self.record.trials), self.spec.limit
        self.sampler.trials_spent = min(1, count / limit) if limit else 0
        self.sampler.time_spent = self.spec.share_of_hours(self.record.elapsed)
        if self.sampler.trials_spent < 1 and (design := self._own_choice(count)):
            self.sampler.tune(self.optuna.study)
            self._start(design)
            return design
        if self.spec.sampler == "front" and not self.pool.whole and self.sampler.trials_spent < 1:
            self._renew_pool()
        return self.optuna.ask()

    def _own_choice(self, number: int) -> Design | None:
        """A known model, or the choice of a sampler other than the default."""
        if self.queue:
            return self.queue.pop(0)
        if self.other_sampler:
            candidates = chain(self.other_sampler.candidates(number, self.pool.timed), self.pool.rest())
            return next(self.pool.new(candidates), None)
        return next(self.grid, None)

    def _renew_pool(self) -> None:
        ranked = [design for design in self.sampler.ranking if design in self.sampler.pool]
        for design in ranked[POOLED:]:
            self.pool.release(design)
            self.sampler.withdraw(design)
        self.sampler.add(self.pool.more(ranked[:8]))
        if not self.sampler.pool:
            self.sampler.add(self.pool.last())

    def _start(self, design: Design, errors: Iterable[float] = ()) -> None:
        self.optuna.start(design, errors)
        if self.other_sampler:
            self.other_sampler.start(design)

    def _rebuild(self) -> None:
        name, epochs = self.spec.pruner, self.resolved.trainer.epochs
        judge = FrontPruner(self.sampler) if name == "front" else pruner(name, epochs)
        self.optuna, other = OptunaStudy(self.sampler, judge), self.spec.sampler in SAMPLERS
        self.other_sampler = OptunaSampler(self.spec, self.space, self.rng) if other else None
        self.rebuilt_at = len(self.record.trials)
        for trial in self._forgettable():
            self.sampler.withdraw(self.started.pop(trial.number))
        for trial in self._remembered():
            design, errors = self.started[trial.number], list(trial.curve.get(trial.metric, ()))
            self._start(design, {"complete": errors[:-1], "diverged": []}.get(trial.state, errors))
            if trial.ended:
                self.ended(trial)

    def _remembered(self) -> list[Trial]:
        return [self.record.trials[number] for number in self.started]

    def _forgettable(self) -> list[Trial]:
        """All but unfinished and recent trials and the front, which is thinned evenly if it is long."""
        complete = [trial for trial in self._remembered() if trial.state == "complete"]
        sizes = [trial.size(self.spec.size_objective) for trial in complete]
        best = front(sizes, [trial.error for trial in complete])
        kept = {complete[index] for index in best[:: -1 - len(best) // MOST_OF_FRONT]}
        recent = len(self.record.trials) - RECENT
        return [t for t in self._remembered() if t.ended and t not in kept and t.number < recent]
