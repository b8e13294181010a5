"""The default sampler and pruner. Both go by the hypervolume that a design is expected to add per unit of work.

They share one Optuna study, whose one objective is error, since size is known. A trial's one parameter is its
design's key, and it reports its error in percent after each epoch, the last included.
"""

import math
import random
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from archlab.studies.schedules.search.acquisition import GOLDEN, LOOKED_INTO, Outlook, Run, Terms, curves_of
from archlab.studies.schedules.search.designs import Design
from archlab.studies.schedules.search.surrogate import Forecaster

KEY = "design"
KEYS: dict[str, BaseDistribution] = {KEY: IntDistribution(-1, 2**53)}
NOTHING = -1  # the key that says that no trial is worth starting now

OPENING = 0.1  # the first trial is among this share of the designs, from the smallest
MARGIN = (
    0.08  # hypervolume reaches this share of the range of sizes past the largest, which would else add none
)
RETUNE = 1.25  # the factor by which the trials grow before the kernel is tuned again
RETUNE_WITHIN = 100  # trials
EVIDENCE = 5  # a trial is stopped for good only once more trials than this are complete
KINDS = ("family", "dropout", "trainer.recipe", "trainer.optimizer", "trainer.schedule")
BOLDNESS = 0.8  # a trial stops when its rate is below this share of the best waiting design's
SAFE = 0.9  # but not with this chance of joining the front
HOPELESS = 0.02  # with nothing waiting, it stops only below this chance
HOPEFUL = 0.25  # and a stopped trial with this chance is taken up again


class FrontSampler(optuna.samplers.BaseSampler):
    """Chooses among the designs on offer and the stopped ones.

    The caller keeps the shares of its budgets that are spent up to date. As they grow, the most accurate
    end of the front counts for more; and as trials run out, so that they matter more than time, cost for less.
    """

    def __init__(self, typical: Sequence[Design], seed: int) -> None:
        self.forecaster = Forecaster(typical)
        self.designs: dict[int, Design] = {}
        self.keys: dict[Design, int] = {}
        self.offered: dict[Design, None] = {}  # and not yet tried
        self.trials_spent = self.time_spent = 0.0
        self.ranking: list[Design] = []  # of those that lost the last choice, the best first
        self.terms = Terms(math.inf, math.inf, 1)
        self.rng = random.Random(seed)
        self._groups: set[int] = set()  # that have had a trial
        self._tried, self._tune_at = 0, 0.0

    def offer(self, designs: Iterable[Design]) -> None:
        self.offered |= dict.fromkeys(designs)

    def key(self, design: Design) -> int:
        """Also takes the design off offer."""
        self.offered.pop(design, None)
        if design not in self.keys:
            self.keys[design], self.designs[self._tried] = self._tried, design
            self._groups.add(design.group)
            self._tried += 1
        return self.keys[design]

    def withdraw(self, design: Design) -> None:
        """Forget a design that is on offer, or whose trials are no longer in the study."""
        self.offered.pop(design, None)
        self.designs.pop(self.keys.pop(design, NOTHING), None)
        self.forecaster.forget(design)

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
        runs, fresh = self.runs(study), list(self.offered) if self.trials_spent < 1 else []
        # Another pruner would only stop a trial again.
        stopped = _having(runs, TrialState.PRUNED) if isinstance(study.pruner, FrontPruner) else []
        if fresh:
            return self.key(self._opening(runs, fresh) or self._best(runs, fresh + stopped))
        return self.key(design) if (design := self._hopeful(runs, stopped)) else NOTHING

    def tune(self, study: optuna.Study) -> None:
        """Tune the forecast, if enough has been learnt since the last time."""
        if self._tried >= self._tune_at and _any_complete(runs := self.runs(study)):
            self.forecaster.tune(curves_of(runs))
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
        outlook = Outlook(self.forecaster, runs, designs)
        sizes = np.append(outlook.sizes, outlook.known_sizes)
        margin = MARGIN + max(self.trials_spent, self.time_spent) ** 2 / 2
        end = sizes.max() + margin * (np.ptp(sizes) or 1)
        self.terms = Terms(outlook.poor_error(), end, thrift=1 - self.trials_spent**2)
        order = np.argsort(-outlook.rates(self.terms, _having(runs, TrialState.RUNNING)))
        best, *self.ranking = (designs[index] for index in order)
        return best

    def _hopeful(self, runs: dict[Design, Run], stopped: list[Design]) -> Design | None:
        self.ranking = []
        if not stopped or not _any_complete(runs):
            return None
        chances = Outlook(self.forecaster, runs, stopped).chances()
        return stopped[chances.argmax()] if chances.max() > HOPEFUL else None


class FrontPruner(optuna.pruners.BasePruner):
    """Stops a trial at a rung when its worker would do better on another design."""

    def __init__(self, sampler: FrontSampler) -> None:
        self.sampler = sampler

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        sampler = self.sampler
        design = sampler.designs[trial.params[KEY]]
        if trial.last_step not in design.rungs or trial.last_step == design.epochs:
            return False
        runs, runners_up = sampler.runs(study), sampler.ranking[: LOOKED_INTO - 1]
        waiting = [
            other for other in runners_up if other not in runs or runs[other].state == TrialState.PRUNED
        ]
        # The less of the search is left to put a mistake right, the more whole curves a verdict needs.
        complete = _having(runs, TrialState.COMPLETE)
        if len(complete) <= int(EVIDENCE * (sampler.trials_spent if waiting else 1)):
            return False
        if _is_a_new_kind(design, complete):
            return False
        outlook = Outlook(sampler.forecaster, runs, [design, *waiting])
        if not waiting:
            return bool(outlook.chances()[0] < HOPELESS)
        if outlook.chances(sampler.terms.worst)[0] > SAFE:
            return False
        others = [other for other in _having(runs, TrialState.RUNNING) if other is not design]
        rates = outlook.rates(sampler.terms)
        best = (outlook.rates(sampler.terms, others) if others else rates)[1:].max()
        return bool(rates[0] < BOLDNESS * (1 - sampler.trials_spent**2) * best)


def _is_a_new_kind(design: Design, complete: list[Design]) -> bool:
    """Nothing is known yet of how late its family, dropout placement or recipe blooms."""
    kinds = {knob: design.knobs[knob] for knob in KINDS if knob in design.knobs}
    return any(all(other.knobs.get(knob) != kind for other in complete) for knob, kind in kinds.items())


def _having(runs: dict[Design, Run], state: TrialState) -> list[Design]:
    return [design for design, run in runs.items() if run.state == state]


def _any_complete(runs: dict[Design, Run]) -> bool:
    return any(run.state == TrialState.COMPLETE for run in runs.values())
