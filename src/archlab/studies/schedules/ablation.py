"""An ablation's runs: each arm's learning-rate search, if asked for, then every arm seed by seed."""

from collections import deque

from archlab.search_space.ablation import LR, Arm
from archlab.search_space.ablation_spec import AblationSpec
from archlab.search_space.candidates import Candidate, Resolver
from archlab.studies.schedules.base import Proposal
from archlab.studies.storage.record import Trial

TUNING_SEED = 2**31  # outside the range of an ablation's own seeds


class Ablation:
    def __init__(self, spec: AblationSpec, arms: list[Arm], resolver: Resolver, trials: list[Trial]) -> None:
        self.spec, self.resolver, self.trials = spec, resolver, trials
        self.total: int | None = len(arms) * spec.runs_per_arm
        tuned = {(trial.tunes, trial.knobs.get(LR)) for trial in trials}
        run = {(trial.arm, trial.seed) for trial in trials}
        self.tuning = deque((arm, lr) for arm in arms for lr in spec.tune_lr if (arm.name, lr) not in tuned)
        self.runs = deque((arm, seed) for seed in spec.seeds for arm in arms if (arm.name, seed) not in run)

    def propose(self) -> Proposal | None:
        if self.tuning:
            arm, lr = self.tuning.popleft()
            return Proposal(self._at(arm, lr), TUNING_SEED, tunes=arm.name)
        while self.runs:
            arm, seed = self.runs[0]
            tries = [trial for trial in self.trials if trial.tunes == arm.name]
            if not all(trial.ended for trial in tries):
                return None
            self.runs.popleft()
            # An arm with a failed try waits for the next launch, so that no arm's search is smaller.
            if not any(trial.state == "failed" for trial in tries):
                return Proposal(self._at(arm, best_lr(tries)) if tries else arm.candidate, seed, arm=arm.name)
        return None

    def should_stop(self, trial: Trial) -> bool:
        return False

    def ended(self, trial: Trial) -> None:
        pass

    def _at(self, arm: Arm, lr: float) -> Candidate:
        return self.resolver.resolve(arm.candidate.knobs | {LR: lr})


def best_lr(tries: list[Trial]) -> float:
    """The rate with the lowest validation error; of ties, or if all diverged, the smallest."""
    return min((t.last("val_error") if t.state == "complete" else 100, t.knobs[LR]) for t in tries)[1]
