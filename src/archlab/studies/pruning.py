"""An Optuna pruner that keeps the small end of the front."""

import optuna
from optuna.trial import FrozenTrial, TrialState

from archlab.analysis.front import standard_error

SIZE_TOLERANCE = 1.05
EARLIEST = 1 / 3
RIVALS_AHEAD = 2
CATCH_UP = 0.25


class RivalPruner(optuna.pruners.BasePruner):
    """Stops a trial that two rivals, no larger than itself, clearly led at the same epoch.

    A clear lead is more than the validation set's standard error, and more than the trial could
    be expected to make up: a quarter of its error times the share of the schedule that is left.
    Trials carry `size` and `epochs` as user attributes, and report error in percent from epoch 1.
    """

    def __init__(self, val_images: int) -> None:
        self.val_images = val_images

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        epoch, epochs, size = trial.last_step, trial.user_attrs["epochs"], trial.user_attrs["size"]
        if epoch is None or not EARLIEST * epochs <= epoch < epochs:
            return False
        error = trial.intermediate_values[epoch]
        lead = max(standard_error(error, self.val_images), CATCH_UP * error * (1 - epoch / epochs))
        others = study.get_trials(
            deepcopy=False, states=(TrialState.RUNNING, TrialState.COMPLETE, TrialState.PRUNED)
        )
        ahead = sum(
            other.intermediate_values.get(epoch, error) < error - lead
            and other.user_attrs["epochs"] == epochs
            and other.user_attrs["size"] <= SIZE_TOLERANCE * size
            for other in others
        )
        return ahead >= RIVALS_AHEAD
