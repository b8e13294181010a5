"""An ablation's runs: each arm's learning-rate search, if asked for, then every arm seed by seed."""

from collections import deque

from archlab.search_space.ablation import LR, Arm
from archlab.studies.definition import Study
from archlab.studies.schedules.base import Schedule
from archlab.studies.storage import Record, Trial

TUNING_SEED = 2**31  # outside the range of an ablation's own seeds


class Ablation(Schedule):
    def __init__(self, study: Study, record: Record) -> None:
        spec, arms, trials = study.spec.ablation, study.arms, record.trials
        assert spec
        self.study, self.record = study, record
        record.set_plan(study.resolved.trials)
        tuned = {(trial.tunes, trial.knobs.get(LR)) for trial in trials}
        run = {(trial.arm, trial.seed) for trial in trials}
        self.tuning = deque((arm, lr) for arm in arms for lr in spec.tune_lr if (arm.name, lr) not in tuned)
        self.runs = deque((arm, seed) for seed in spec.seeds for arm in arms if (arm.name, seed) not in run)

    def next_trial(self) -> Trial | None:
        if self.tuning:
            arm, lr = self.tuning.popleft()
            return self._add(arm, lr, TUNING_SEED, tunes=arm.name)
        while self.runs:
            arm, seed = self.runs[0]
            tries = [trial for trial in self.record.trials if trial.tunes == arm.name]
            if not all(trial.ended for trial in tries):
                return None
            self.runs.popleft()
            # An arm with a failed try waits for the next launch, so that no arm's search is smaller.
            if not any(trial.state == "failed" for trial in tries):
                return self._add(arm, best_lr(tries) if tries else None, seed, arm=arm.name)
        return None

    def _add(self, of: Arm, lr: float | None, seed: int, **role: str) -> Trial:
        candidate = self.study.resolver.resolve(of.candidate.knobs | {LR: lr}) if lr else of.candidate
        return self.record.add(candidate, seed, self.study.resolved.metric, **role)


def best_lr(tries: list[Trial]) -> float:
    """The rate with the lowest validation error; of ties, or if all diverged, the smallest."""
    return min((t.error if t.state == "complete" else 100, t.knobs[LR]) for t in tries)[1]
