"""A search: Optuna samples the space and prunes trials, learning from the record."""

import math
import random
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from archlab.analysis.front import front
from archlab.search_space.domains import Choice, Domain, Range
from archlab.search_space.space import Point, Space
from archlab.studies.pruning import RivalPruner
from archlab.studies.record import Trial
from archlab.studies.schedule import Proposal
from archlab.studies.spec import SearchSpec

Pool = list[tuple[Point, float]]

SAMPLER_TRIES = 4
RANDOM_TRIES = 100
RECENT = 200  # Optuna's cost grows with its history, so it is shown the latest trials and the best
MOST_OF_FRONT = 60
REBUILD_EVERY = 100  # trials


class Search:
    """Optuna can't prune with two objectives, so one study samples and a one-objective twin prunes.

    Both live in memory and are built from `trials`, the record's own list. With a `pool` of points and
    their latencies, only those are tried.
    """

    def __init__(
        self, spec: SearchSpec, space: Space, trials: list[Trial], val_images: int, pool: Pool | None = None
    ) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.spec, self.space, self.trials = spec, space, trials
        self.pool = pool
        self.total = max(spec.trials, len(trials))
        self.pruner = RivalPruner(val_images) if spec.pruner == "rivals" else optuna.pruners.NopPruner()
        self.rng = random.Random(f"{spec.seed} {len(trials)}")
        self.seen = {space.resolver.resolve(trial.knobs).identity for trial in trials}
        self.sweep = space.sweep(self.rng)
        self._rebuild()

    def propose(self) -> Proposal | None:
        if len(self.trials) >= self.total:
            return None
        if len(self.trials) >= self.rebuilt_at + REBUILD_EVERY:
            self._rebuild()
        point = next(filter(self._is_new, self._points()), None)
        if point is None or point.candidate is None:
            self.total = len(self.trials)
            return None
        candidate = point.candidate
        self.seen.add(candidate.identity)
        sizes = vars(candidate.size) | {
            "latency": next((ms for p, ms in self.pool or () if p is point), math.nan)
        }
        size = sizes[self.spec.size_objective] if self.spec.size_objective else 1
        self._open(len(self.trials), point.entry, candidate.knobs, size, candidate.recipe.epochs)
        return Proposal(candidate, self.spec.seed, entry=point.entry)

    def should_stop(self, trial: Trial) -> bool:
        _, twin = self.open[trial.number]
        twin.report(trial.last("val_error"), trial.epochs)
        return twin.should_prune()

    def ended(self, trial: Trial) -> None:
        sampled, twin = self.open.pop(trial.number)
        if trial.state == "complete":
            error = trial.last("val_error")
            size = [math.log(trial.size(self.spec.size_objective) or 1)] if self.spec.size_objective else []
            self.sampling.tell(sampled, [error, *size])
            self.pruning.tell(twin, error)
        else:
            # TPE ignores a failed trial, and would keep proposing its like.
            self.sampling.tell(sampled, state=TrialState.PRUNED)
            self.pruning.tell(twin, state=TrialState.PRUNED if trial.state == "pruned" else TrialState.FAIL)

    def _points(self) -> Iterator[Point]:
        """Proposals, best first: each entry once, then the sampler's, then whatever is still unused."""
        if self.pool:
            return iter(
                sorted((point for point, _ in self.pool), key=partial(self._distance, self._sample()))
            )
        number = len(self.trials)
        opening = range(RANDOM_TRIES if number < len(self.space.entries) <= self.total else 0)
        return chain(
            (self.space.at_random(self.rng, number) for _ in opening),
            (self._sample() for _ in range(SAMPLER_TRIES)),
            (self.space.at_random(self.rng) for _ in range(RANDOM_TRIES)),
            self.sweep if self.space.enumerable else self.space.sweep(self.rng),
        )

    def _distance(self, wanted: Point, point: Point) -> float:
        if wanted.entry != point.entry:
            return math.inf
        domains = self.space.entries[point.entry].domains
        shared = [knob for knob in domains if knob in wanted.knobs and knob in point.knobs]
        return sum(domains[knob].distance(wanted.knobs[knob], point.knobs[knob]) for knob in shared)

    def _is_new(self, point: Point) -> bool:
        return point.fits and point.candidate is not None and point.candidate.identity not in self.seen

    def _sample(self) -> Point:
        """The sampler's choice. It is asked on a trial that is then discarded, since the point may be unusable."""
        trial = self.sampling.ask()
        index = trial.suggest_categorical("entry", range(len(self.space.entries)))
        point = self.space.draw(index, lambda knob, domain: _suggest(trial, f"{index}.{knob}", domain))
        self.sampling.tell(trial, state=TrialState.FAIL)
        return point

    def _open(self, number: int, index: int, knobs: dict[str, Any], size: float, epochs: int) -> None:
        domains = {k: d for k, d in self.space.entries[index].domains.items() if k in knobs and d.count > 1}
        domains = {k: d for k, d in domains.items() if not isinstance(d, Choice) or knobs[k] in d.values}
        params = {f"{index}.{knob}": _encode(domain, knobs[knob]) for knob, domain in domains.items()}
        distributions = {f"{index}.{knob}": _distribution(domain) for knob, domain in domains.items()}
        self.sampling.enqueue_trial(params | {"entry": index})
        sampled = self.sampling.ask(
            distributions | {"entry": CategoricalDistribution(range(len(self.space.entries)))}
        )
        twin = self.pruning.ask()
        twin.set_user_attr("size", size)
        twin.set_user_attr("epochs", epochs)
        self.open[number] = sampled, twin

    def _rebuild(self) -> None:
        seed = self.rng.randrange(2**31)
        kind = optuna.samplers.TPESampler if self.spec.sampler == "tpe" else optuna.samplers.RandomSampler
        self.sampling = optuna.create_study(
            directions=["minimize"] * len(self.spec.objectives), sampler=kind(seed=seed)
        )
        self.pruning = optuna.create_study(sampler=optuna.samplers.RandomSampler(), pruner=self.pruner)
        self.open: dict[int, tuple[optuna.Trial, optuna.Trial]] = {}
        self.rebuilt_at = len(self.trials)
        for trial in self._remembered():
            assert trial.entry is not None
            size = trial.size(self.spec.size_objective)
            self._open(trial.number, trial.entry, trial.knobs, size, trial.planned_epochs)
            if trial.state != "diverged":
                for epoch, error in enumerate(trial.curve.get("val_error", ()), 1):
                    self.open[trial.number][1].report(error, epoch)
            if trial.ended:
                self.ended(trial)

    def _remembered(self) -> list[Trial]:
        """Unfinished and recent trials, and the front, thinned evenly if it is long."""
        complete = [trial for trial in self.trials if trial.state == "complete"]
        sizes = [trial.size(self.spec.size_objective) for trial in complete]
        best = front(sizes, [trial.last("val_error") for trial in complete])
        kept = {complete[index] for index in best[:: -1 - len(best) // MOST_OF_FRONT]}
        recent = len(self.trials) - RECENT
        return [trial for trial in self.trials if trial in kept or not trial.ended or trial.number >= recent]


def _distribution(domain: Domain) -> BaseDistribution:
    """Ordered values are sampled by position, so that the sampler knows which are neighbours."""
    if isinstance(domain, Choice) and not domain.ordered:
        return CategoricalDistribution(range(len(domain.values)))
    if isinstance(domain, Range) and (domain.step is None or domain.log):
        return FloatDistribution(domain.low, domain.high, log=domain.log)
    return IntDistribution(0, int(domain.count) - 1)


def _suggest(trial: optuna.Trial, name: str, domain: Domain) -> Any:
    match _distribution(domain), domain:
        case FloatDistribution(), Range():
            return domain.tidy(trial.suggest_float(name, domain.low, domain.high, log=domain.log))
        case CategoricalDistribution(), Choice():
            return domain.values[trial.suggest_categorical(name, range(len(domain.values)))]
    index = trial.suggest_int(name, 0, int(domain.count) - 1)
    return domain.values[index] if isinstance(domain, Choice) else domain.nth(index)


def _encode(domain: Domain, value: Any) -> float:
    if isinstance(domain, Choice):
        return domain.values.index(value)
    return value if domain.step is None or domain.log else round((value - domain.low) / domain.step)
