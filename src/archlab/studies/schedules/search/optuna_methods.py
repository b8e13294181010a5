"""Optuna's own samplers and pruners, for a study that asks for one."""

import math
import random
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from archlab.search_space.domains import Choice, Domain, Range
from archlab.search_space.space import OUTSIDE, Point, Space
from archlab.studies.definition.spec import SearchSpec
from archlab.studies.schedules.search.pool import Offer

SAMPLER_TRIES = 4
RANDOM_TRIES = 100
SAMPLERS: dict[str, Any] = {
    "random": optuna.samplers.RandomSampler,
    "tpe": optuna.samplers.TPESampler,
    "nsga2": partial(optuna.samplers.NSGAIISampler, population_size=10),
}


def pruner(name: str, epochs: int) -> optuna.pruners.BasePruner:
    first = math.ceil(epochs / 9)
    return {
        "median": optuna.pruners.MedianPruner(n_warmup_steps=first),
        "halving": optuna.pruners.SuccessiveHalvingPruner(first, reduction_factor=3),
        "hyperband": optuna.pruners.HyperbandPruner(first, epochs, reduction_factor=3),
        "none": optuna.pruners.NopPruner(),
    }[name]


class Stock:
    """A study of error and log size. Optuna can't prune with two objectives, so this one only samples."""

    def __init__(self, spec: SearchSpec, space: Space, rng: random.Random) -> None:
        self.spec, self.space, self.rng = spec, space, rng
        sampler = SAMPLERS[spec.sampler](seed=rng.randrange(2**31))
        self.study = optuna.create_study(directions=["minimize"] * len(spec.objectives), sampler=sampler)
        self.open: dict[Offer, optuna.Trial] = {}

    def points(self, number: int, timed: list[Point]) -> Iterator[Point]:
        """For the trial of this number, best first: each entry once, then the sampler's, then random ones."""
        if timed:
            return iter(sorted(timed, key=partial(self._distance, self._sample())))
        opening = range(RANDOM_TRIES if number < len(self.space.entries) else 0)
        return chain(
            (self.space.at_random(self.rng, number) for _ in opening),
            (self._sample() for _ in range(SAMPLER_TRIES)),
            (self.space.at_random(self.rng) for _ in range(RANDOM_TRIES)),
        )

    def start(self, offer: Offer) -> None:
        index, knobs = offer.point.entry, offer.candidate.knobs
        if index == OUTSIDE:
            return
        domains = {k: d for k, d in self.space.entries[index].domains.items() if k in knobs and d.count > 1}
        domains = {k: d for k, d in domains.items() if not isinstance(d, Choice) or knobs[k] in d.values}
        params = {f"{index}.{knob}": _encode(domain, knobs[knob]) for knob, domain in domains.items()}
        distributions = {
            f"{number}.{knob}": _distribution(domain)
            for number, entry in enumerate(self.space.entries)
            for knob, domain in entry.domains.items()
            # NSGA-II breeds only what every trial has, so its trials carry the idle knobs too.
            if f"{number}.{knob}" in params or self.spec.sampler == "nsga2"
        }
        self.study.enqueue_trial(params | {"entry": index})
        trial = self.study.ask(
            distributions | {"entry": CategoricalDistribution(range(len(self.space.entries)))}
        )
        if isinstance(self.study.sampler, optuna.samplers.NSGAIISampler):
            self.study.sampler.get_trial_generation(self.study, self.study.get_trials(False)[trial.number])
        self.open[offer] = trial

    def end(self, offer: Offer, error: float | None) -> None:
        """With no error it counts as pruned: TPE ignores a failed trial, and would keep proposing its like."""
        if (trial := self.open.pop(offer, None)) is None:
            return
        if error is None:
            self.study.tell(trial, state=TrialState.PRUNED)
        else:
            self.study.tell(trial, [error, math.log(offer.size)][: len(self.spec.objectives)])

    def _sample(self) -> Point:
        """The sampler's choice. It is asked on a trial that is then discarded, since the point may be unusable."""
        trial = self.study.ask()
        index = trial.suggest_categorical("entry", range(len(self.space.entries)))
        point = self.space.draw(index, lambda knob, domain: _suggest(trial, f"{index}.{knob}", domain))
        self.study.tell(trial, state=TrialState.FAIL)
        return point

    def _distance(self, wanted: Point, point: Point) -> float:
        if wanted.entry != point.entry:
            return math.inf
        domains = self.space.entries[point.entry].domains
        shared = [knob for knob in domains if knob in wanted.knobs and knob in point.knobs]
        return sum(domains[knob].distance(wanted.knobs[knob], point.knobs[knob]) for knob in shared)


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
