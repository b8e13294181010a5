"""The default sampler, which goes by the hypervolume that a design is expected to add per unit of work.

It and the pruner share one Optuna study, whose one objective is error, since size is known. A trial's one
parameter is its design's key, and it reports its error in percent after each epoch, the last included.
"""

import math
import random
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from archlab.studies.schedules.search.acquisition import GOLDEN, Acquisition, Run, Terms, curves_of
from archlab.studies.schedules.search.designs import Design
from archlab.studies.schedules.search.surrogate import Surrogate

KEY = "design"
KEYS: dict[str, BaseDistribution] = {KEY: IntDistribution(-1, 2**53)}
NOTHING = -1  # the key that says that no trial is worth starting now

OPENING = 0.1  # the first trial is among this share of the designs, from the smallest
MARGIN = 0.08  # of the range of sizes: hypervolume reaches this far past the largest, which else adds none
RETUNE = 1.25  # the factor by which the trials grow before the kernel is tuned again
RETUNE_WITHIN = 100  # trials
HOPEFUL = 0.25  # a stopped trial with this chance of joining the front is taken up again


class FrontSampler(optuna.samplers.BaseSampler):
    """Chooses among the designs in its pool and the stopped ones.

    The caller keeps the shares of its budgets that are spent up to date. As they grow, the most accurate
    end of the front counts for more; and as trials run out, so that they matter more than time, cost for less.
    """

    def __init__(self, typical: Sequence[Design], seed: int) -> None:
        self.surrogate = Surrogate(typical)
        self.designs: dict[int, Design] = {}
        self.keys: dict[Design, int] = {}
        self.pool: dict[Design, None] = {}  # and not yet tried
        self.resumes = True  # stopped designs, which any pruner but ours would only stop again
        self.trials_spent = self.time_spent = 0.0
        self.ranking: list[Design] = []  # of those that lost the last choice, the best first
        self.terms = Terms(math.inf, math.inf, 1)
        self.rng = random.Random(seed)
        self._groups: set[int] = set()  # that have had a trial
        self._tried, self._tune_at = 0, 0.0

    def add(self, designs: Iterable[Design]) -> None:
        self.pool |= dict.fromkeys(designs)

    def key(self, design: Design) -> int:
        """Also takes the design out of the pool."""
        self.pool.pop(design, None)
        if design not in self.keys:
            self.keys[design], self.designs[self._tried] = self._tried, design
            self._groups.add(design.group)
            self._tried += 1
        return self.keys[design]

    def withdraw(self, design: Design) -> None:
        """Forget a design that is in the pool, or whose trials are no longer in the study."""
        self.pool.pop(design, None)
        self.designs.pop(self.keys.pop(design, NOTHING), None)
        self.surrogate.forget(design)

    def runs(self, study: optuna.Study) -> dict[Design, Run]:
        return {
            self.designs[key]: Run(trial.state, trial.intermediate_values)
            for trial in study.get_trials(deepcopy=False)
            if (key := trial.params.get(KEY, NOTHING)) != NOTHING
        }

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> dict[str, Any]:
        return {}

    def sample_relative(self, study: optuna.Study, trial: FrozenTrial, search_space: Any) -> dict[str, Any]:
        return {}

    def sample_independent(self, study: optuna.Study, *_: Any, **__: Any) -> int:
        self.tune(study)
        runs, fresh = self.runs(study), list(self.pool) if self.trials_spent < 1 else []
        stopped = having(runs, TrialState.PRUNED) if self.resumes else []
        if fresh:
            return self.key(self._opening(runs, fresh) or self._best(runs, fresh + stopped))
        return self.key(design) if (design := self._hopeful(runs, stopped)) else NOTHING

    def tune(self, study: optuna.Study) -> None:
        """Tune the forecast, if enough has been learnt since the last time."""
        if self._tried >= self._tune_at and _any_complete(runs := self.runs(study)):
            self.surrogate.tune(curves_of(runs))
            self._tune_at = min(RETUNE * self._tried, self._tried + RETUNE_WITHIN)

    def _opening(self, runs: dict[Design, Run], fresh: list[Design]) -> Design | None:
        """One trial for each group, and more until one is complete: small at first, then spread over size."""
        group = min((design.group for design in fresh if design.group not in self._groups), default=None)
        if group is None and _any_complete(runs):
            return None
        among = sorted((d for d in fresh if group in (None, d.group)), key=lambda d: (d.size, d.work))
        place = OPENING * self.rng.random() + (1 - OPENING) * (len(runs) * GOLDEN % 1)
        return among[int(place * len(among))]

    def _best(self, runs: dict[Design, Run], designs: list[Design]) -> Design:
        acquisition = Acquisition(self.surrogate, runs, designs)
        sizes = np.append(acquisition.sizes, acquisition.known_sizes)
        margin = MARGIN + max(self.trials_spent, self.time_spent) ** 2 / 2
        end = sizes.max() + margin * (np.ptp(sizes) or 1)
        self.terms = Terms(acquisition.poor_error(), end, thrift=1 - self.trials_spent**2)
        order = np.argsort(-acquisition.rates(self.terms, having(runs, TrialState.RUNNING)))
        best, *self.ranking = (designs[index] for index in order)
        return best

    def _hopeful(self, runs: dict[Design, Run], stopped: list[Design]) -> Design | None:
        self.ranking = []
        if not stopped or not _any_complete(runs):
            return None
        chances = Acquisition(self.surrogate, runs, stopped).chances()
        return stopped[chances.argmax()] if chances.max() > HOPEFUL else None


def having(runs: dict[Design, Run], state: TrialState) -> list[Design]:
    return [design for design, run in runs.items() if run.state == state]


def _any_complete(runs: dict[Design, Run]) -> bool:
    return any(run.state == TrialState.COMPLETE for run in runs.values())
