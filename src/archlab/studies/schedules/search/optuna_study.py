"""Keeps an Optuna study in step with the trials that run."""

from collections.abc import Iterable

import optuna
from optuna.trial import TrialState

from archlab.studies.schedules.search.designs import Design
from archlab.studies.schedules.search.pruner import FrontPruner
from archlab.studies.schedules.search.sampler import KEY, KEYS, NOTHING, FrontSampler


class OptunaStudy:
    """A stopped design that is taken up again gets a new Optuna trial, which starts with its known errors."""

    def __init__(self, sampler: FrontSampler, pruner: optuna.pruners.BasePruner) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.sampler, sampler.resumes = sampler, isinstance(pruner, FrontPruner)
        self.study = optuna.create_study(sampler=sampler, pruner=pruner, study_name="search")
        self.open: dict[Design, optuna.Trial] = {}
        self.errors: dict[Design, list[float]] = {}

    def ask(self) -> Design | None:
        """Start the sampler's choice."""
        trial = self.study.ask(KEYS)
        if trial.params[KEY] == NOTHING:
            self.study.tell(trial, state=TrialState.FAIL)
            return None
        design = self.sampler.designs[trial.params[KEY]]
        self._open(design, trial, self.errors.get(design, ()))
        return design

    def start(self, design: Design, errors: Iterable[float] = ()) -> None:
        """Start a design that was chosen elsewhere, or earlier."""
        self.study.enqueue_trial({KEY: self.sampler.key(design)})
        self._open(design, self.study.ask(KEYS), errors)

    def report(self, design: Design, error: float) -> None:
        """Of its next epoch."""
        self.errors[design].append(error)
        self.open[design].report(error, len(self.errors[design]))

    def should_prune(self, design: Design) -> bool:
        return self.open[design].should_prune()

    def end(self, design: Design, state: TrialState) -> None:
        result = self.errors[design][-1] if state == TrialState.COMPLETE else None
        self.study.tell(self.open.pop(design), result, state)

    def _open(self, design: Design, trial: optuna.Trial, errors: Iterable[float]) -> None:
        self.open[design], self.errors[design] = trial, []
        for error in errors:
            self.report(design, error)
            if not self.sampler.resumes:
                trial.should_prune()  # successive halving notes its rungs only when it is asked
