"""The methods that a user could choose instead. They share no search code with archlab."""

import bisect
import math
import warnings
from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
import optuna
import pandas as pd
from optuna.distributions import CategoricalDistribution, IntDistribution
from optuna.samplers import GPSampler, NSGAIISampler, TPESampler
from pandas.api.types import is_numeric_dtype

from benchmarks.search.replay import Method
from benchmarks.search.table import Table

FEW = 10


class Shuffled:
    """Proposes every network once, in random order."""

    def __init__(self, table: Table, seed: int) -> None:
        self.left = np.random.default_rng(seed).permutation(len(table.sizes)).tolist()

    def ask(self) -> int | None:
        return self.left.pop() if self.left else None

    def tell(self, net: int, error: float) -> None:
        pass


class Sampled:
    """An Optuna sampler on error and log size. It learns the knobs of the network that its proposal led to."""

    def __init__(
        self, sampler: Callable[..., optuna.samplers.BaseSampler], knobs: list[str], table: Table, seed: int
    ) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        self.study = optuna.create_study(directions=["minimize"] * 2, sampler=sampler(seed=seed))
        self.sizes, self.rng = table.sizes, np.random.default_rng(seed)
        self.codes = table.knobs[knobs].apply(
            lambda knob: pd.factorize(knob, sort=True, use_na_sentinel=False)[0]
        )
        self.ordered = np.array([is_numeric_dtype(table.knobs[knob]) for knob in knobs])
        self.distributions = {
            knob: IntDistribution(0, int(last)) if ordered else CategoricalDistribution(range(last + 1))
            for (knob, last), ordered in zip(self.codes.max().items(), self.ordered, strict=True)
        }
        self.unused = np.ones(len(table.sizes), bool)
        self.asked: dict[int, optuna.Trial] = {}

    def ask(self) -> int | None:
        if not self.unused.any():
            return None
        trial, codes = self.study.ask(self.distributions), self.codes.to_numpy()
        gaps = codes - [trial.params[knob] for knob in self.codes]
        distances = np.where(self.ordered, (gaps / codes.std(0)) ** 2, 2 * (gaps != 0)).sum(1)
        net = int(np.where(self.unused, distances + 1e-9 * self.rng.random(len(codes)), np.inf).argmin())
        self.unused[net], self.asked[net] = False, trial
        return net

    def tell(self, net: int, error: float) -> None:
        proposal = self.study.tell(self.asked.pop(net), state=optuna.trial.TrialState.FAIL)
        self.study.add_trial(
            optuna.trial.create_trial(
                params=self.codes.iloc[net].to_dict(),
                distributions=self.distributions,
                values=[error, math.log(self.sizes[net])],
                system_attrs=proposal.system_attrs,  # NSGA-II's generation
            )
        )


Source = Callable[[Table, int], Shuffled | Sampled]
Order = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Halving:
    """ASHA with promotion: a network waits at each rung, and goes on at no cost once it is in the top 1/eta.

    With its first rung at the last step, it trains everything in full. The source learns the first rung's errors.
    """

    def __init__(self, source: Source, order: Order, first: int, eta: int, table: Table, seed: int) -> None:
        self.source, self.order, self.first, self.eta = source(table, seed), order, first, eta
        self.sizes = np.log(table.sizes)
        steps = (first * eta**power for power in range(table.steps.bit_length()))
        self.rungs: dict[int, dict[int, float]] = {step: {} for step in steps if step < table.steps}
        self.leaders: dict[int, list[int]] = {step: [] for step in self.rungs}
        self.promoted: set[tuple[int, int]] = set()

    def start(self) -> tuple[int, int] | None:
        for step, leaders in reversed(self.leaders.items()):
            for job in ((net, step) for net in leaders):
                if job not in self.promoted:
                    self.promoted.add(job)
                    return job
        return None if (net := self.source.ask()) is None else (net, 0)

    def report(self, net: int, step: int, error: float) -> bool:
        if step == self.first:
            self.source.tell(net, error)
        if step in self.rungs:
            self.rungs[step][net] = error
            nets, errors = np.array(list(self.rungs[step])), np.array(list(self.rungs[step].values()))
            self.leaders[step] = nets[self.order(self.sizes[nets], errors)[: len(nets) // self.eta]].tolist()
        return step not in self.rungs


def by_error(sizes: np.ndarray, errors: np.ndarray) -> np.ndarray:
    return errors.argsort()


def by_dominance(sizes: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Front by front, and within each the least crowded first, as NSGA-II selects."""
    order, lowest, ranks = np.lexsort((errors, sizes)), [], []
    for error in errors[order].tolist():
        ranks.append(rank := bisect.bisect_right(lowest, error))
        lowest[rank : rank + 1] = [error]
    order, ranks = order[np.argsort(ranks, kind="stable")], np.sort(ranks)
    along = sizes[order] / (np.ptp(sizes) or 1) - errors[order] / (np.ptp(errors) or 1)
    inner = (np.roll(ranks, 1) == ranks) & (np.roll(ranks, -1) == ranks)
    inner[[0, -1]] = False
    return order[np.lexsort((-np.where(inner, np.roll(along, -1) - np.roll(along, 1), np.inf), ranks))]


def short_knobs(table: Table) -> list[str]:
    """Those that are numbers or have few values. Optuna's samplers may do better without the others."""
    return [name for name, knob in table.knobs.items() if is_numeric_dtype(knob) or knob.nunique() <= FEW]


def settings(table: Table) -> dict[str, dict[str, Callable[[int], Method]]]:
    """Each peer's settings by name. The quick peers come first, since they bound the replays of the slow."""

    def sampled(sampler: type, **options: object) -> dict[str, Source]:
        knobs = {"": short_knobs(table), ", long choices too": list(table.knobs)}
        return {
            note: partial(Sampled, partial(sampler, **options), names)
            for note, names in knobs.items()
            if not note or names != knobs[""]
        }

    def full(name: str, sources: dict[str, Source]) -> dict[str, Callable[[int], Method]]:
        return {
            name + note: partial(Halving, s, by_error, table.steps, 2, table) for note, s in sources.items()
        }

    def halving(sources: dict[str, Source], order: Order, *etas: int) -> dict[str, Callable[[int], Method]]:
        firsts = sorted({1, math.ceil(table.steps / 9), math.ceil(table.steps / 3)})
        return {
            f"first rung {first}, eta {eta}{note}": partial(Halving, source, order, first, eta, table)
            for (note, source), first, eta in product(sources.items(), firsts, etas)
        }

    shuffled: dict[str, Source] = {"": Shuffled}
    tpe = sampled(TPESampler, multivariate=True)
    return {
        "random": full("", shuffled),
        "asha": halving(shuffled, by_error, 3, 2),
        "mo-asha": halving(shuffled, by_dominance, 3, 2, 4),
        "nsga2": full("population 8", sampled(NSGAIISampler, population_size=8))
        | full("population 20", sampled(NSGAIISampler, population_size=20)),
        "tpe": full("multivariate", tpe) | full("independent", sampled(TPESampler, multivariate=False)),
        "mo-asha-tpe": halving(tpe, by_dominance, 3),
        "gp": full("5 random trials first", {"": sampled(GPSampler, n_startup_trials=5)[""]}),
    }
