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

from archlab.search_space.candidates import Candidate, Knobs
from archlab.search_space.domains import Choice, Domain, Range
from archlab.search_space.space import OUTSIDE, Space
from archlab.studies.definition.spec import SearchSpec
from archlab.studies.schedules.search.designs import Design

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


class OptunaSampler:
    """A study of error and log size. Optuna can't prune with two objectives, so this one only samples."""

    def __init__(self, spec: SearchSpec, space: Space, rng: random.Random) -> None:
        self.spec, self.space, self.rng = spec, space, rng
        sampler = SAMPLERS[spec.sampler](seed=rng.randrange(2**31))
        self.study = optuna.create_study(directions=["minimize"] * len(spec.objectives), sampler=sampler)
        self.open: dict[Design, optuna.Trial] = {}

    def candidates(self, number: int, timed: list[Candidate]) -> Iterator[Candidate | None]:
        """For the trial of this number, best first: each entry once, then the sampler's, then random ones."""
        if timed:
            return iter(sorted(timed, key=partial(self._distance, *self._sample())))
        opening = range(RANDOM_TRIES if number < len(self.space.entries) else 0)
        return chain(
            (self.space.at_random(self.rng, number) for _ in opening),
            (self.space.candidate(*self._sample()) for _ in range(SAMPLER_TRIES)),
            (self.space.at_random(self.rng) for _ in range(RANDOM_TRIES)),
        )

    def start(self, design: Design) -> None:
        index, knobs = design.candidate.entry, design.candidate.knobs
        if index == OUTSIDE:
            return
        domains = self.space.entries[index].domains
        domains = {k: d for k, d in domains.items() if k in knobs and d.count > 1 and d.has(knobs[k])}
        params = {f"{index}.{knob}": _encode(domain, knobs[knob]) for knob, domain in domains.items()}
        distributions = {
            f"{number}.{knob}": _distribution(domain)
            for number, entry in enumerate(self.space.entries)
            for knob, domain in entry.domains.items()
            # NSGA-II breeds only what every trial has, so its trials carry the idle knobs too.
            if f"{number}.{knob}" in params or self.spec.sampler == "nsga2"
        }
        self.study.enqueue_trial(params | {"entry": index})
        distributions["entry"] = CategoricalDistribution(range(len(self.space.entries)))
        trial = self.study.ask(distributions)
        if isinstance(self.study.sampler, optuna.samplers.NSGAIISampler):
            self.study.sampler.get_trial_generation(self.study, self.study.get_trials(False)[trial.number])
        self.open[design] = trial

    def end(self, design: Design, error: float | None) -> None:
        """With no error it counts as pruned: TPE ignores a failed trial, and would keep proposing its like."""
        if (trial := self.open.pop(design, None)) is None:
            return
        if error is None:
            self.study.tell(trial, state=TrialState.PRUNED)
        else:
            self.study.tell(trial, [error, math.log(design.size)][: len(self.spec.objectives)])

    def _sample(self) -> tuple[int, Knobs]:
        """The sampler's entry and knobs. It is asked on a trial that is then discarded, since they may be unusable."""
        trial = self.study.ask()
        index = trial.suggest_categorical("entry", range(len(self.space.entries)))
        knobs = self.space.draw(index, lambda knob, domain: _suggest(trial, f"{index}.{knob}", domain))
        self.study.tell(trial, state=TrialState.FAIL)
        return index, knobs

    def _distance(self, index: int, wanted: Knobs, candidate: Candidate) -> float:
        if index != candidate.entry:
            return math.inf
        domains, knobs = self.space.entries[index].domains, candidate.knobs
        shared = [k for k, domain in domains.items() if k in wanted and k in knobs and domain.has(knobs[k])]
        return sum(domains[knob].distance(wanted[knob], knobs[knob]) for knob in shared)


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
