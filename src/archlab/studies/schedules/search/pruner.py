"""The default pruner. It weighs a running design by the sampler's own measure."""

import optuna
from optuna.trial import FrozenTrial, TrialState

from archlab.studies.schedules.search.acquisition import LOOKED_INTO, Acquisition
from archlab.studies.schedules.search.designs import Design
from archlab.studies.schedules.search.sampler import KEY, FrontSampler, having

EVIDENCE = 5  # a trial is stopped for good only once more trials than this are complete
KINDS = ("family", "dropout", "trainer.recipe", "trainer.optimizer", "trainer.schedule")
BOLDNESS = 0.8  # a trial stops when its rate is below this share of the best waiting design's
SAFE = 0.9  # but not with this chance of joining the front
HOPELESS = 0.02  # with nothing waiting, it stops only below this chance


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
        waiting = [each for each in runners_up if each not in runs or runs[each].state == TrialState.PRUNED]
        # The less of the search is left to put a mistake right, the more whole curves a verdict needs.
        complete = having(runs, TrialState.COMPLETE)
        if len(complete) <= int(EVIDENCE * (sampler.trials_spent if waiting else 1)):
            return False
        if _is_a_new_kind(design, complete):
            return False
        acquisition = Acquisition(sampler.surrogate, runs, [design, *waiting])
        if not waiting:
            return bool(acquisition.chances()[0] < HOPELESS)
        if acquisition.chances(sampler.terms.worst)[0] > SAFE:
            return False
        others = [other for other in having(runs, TrialState.RUNNING) if other is not design]
        rates = acquisition.rates(sampler.terms)
        best = (acquisition.rates(sampler.terms, others) if others else rates)[1:].max()
        return bool(rates[0] < BOLDNESS * (1 - sampler.trials_spent**2) * best)


def _is_a_new_kind(design: Design, complete: list[Design]) -> bool:
    """Nothing is known yet of how late its family, dropout placement or recipe blooms."""
    kinds = {knob: design.knobs[knob] for knob in KINDS if knob in design.knobs}
    return any(all(other.knobs.get(knob) != kind for other in complete) for knob, kind in kinds.items())
