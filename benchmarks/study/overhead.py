"""The platform's cost for a trial of 10 reports and no training, with MLflow on, against the usual script."""

import time
from typing import Any

from benchmarks.measuring import header, isolated, row
from benchmarks.study import trivial, usual

REPORTS = 10
SKIPPED = 20  # trials, during which workers start and MLflow makes its database


def _usual_space(trial: Any) -> None:
    trial.suggest_int("blocks", 1, 8)
    trial.suggest_float("k", 0.25, 10, log=True)
    if trial.suggest_categorical("dropout", ["none", "between"]) == "between":
        trial.suggest_float("dropout_rate", 0.1, 0.5)


def _usual_trial(config: dict[str, Any]) -> None:
    from ray import tune

    for epoch in range(1, REPORTS + 1):
        error = trivial.made_up_error(config["blocks"], config["k"], epoch)
        size = config["blocks"] * config["k"] ** 2
        tune.report({"train_loss": error / 40, "batch_error": error, "val_error": error, "params": size})


def _seconds(ours: bool, trials: int) -> float:
    """From the end of the skipped trials until everything is in MLflow and Ray has stopped."""
    ends = []

    def ended(_: Any) -> None:
        ends.append(time.monotonic())

    if ours:
        trivial.run(SKIPPED + trials, REPORTS, ended, pruner="none")
    else:
        usual.run(_usual_trial, _usual_space, SKIPPED + trials, ended)
    return (time.monotonic() - ends[SKIPPED - 1]) / trials


def main(trials: int = 100) -> None:
    (theirs, their_peak), (ours, our_peak) = (isolated(_seconds, ours, trials) for ours in (False, True))
    header("", "ms a trial", "driver's peak MB")
    row("Tune + OptunaSearch + MLflowLoggerCallback", f"{1000 * theirs:.0f}", f"{their_peak:.0f}")
    row(
        "archlab",
        f"{1000 * ours:.0f} ({theirs / ours:.1f}x lower)",
        f"{our_peak:.0f} ({our_peak / their_peak:.2f}x)",
    )
