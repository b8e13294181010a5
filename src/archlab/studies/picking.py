"""The smallest model that is good enough, and the test of that choice."""

from dataclasses import dataclass, replace
from itertools import takewhile
from typing import TYPE_CHECKING, Any

import numpy as np

from archlab.analysis.front import TIE, smallest_within
from archlab.errors import InputError, StudyError
from archlab.studies.record import Trial
from archlab.studies.results import Results
from archlab.studies.retraining import found, is_done, retrain

if TYPE_CHECKING:
    from archlab.analysis.confirming import Confirmation
    from archlab.studies.launch import View

MOST_SEEDS = 1000
USUAL_WITHIN = 0.5


@dataclass(frozen=True)
class Pick:
    """The claim is that `chosen` is `within` so many points of `best`, or else has at most `max_error`."""

    folder: str
    chosen: dict[str, Any]
    best: dict[str, Any]
    within: float | None
    max_error: float | None
    by: str
    images: dict[str, int]  # in each split
    verdict: str = "unconfirmed"
    confirmation: "Confirmation | None" = None
    diverged: int = 0  # of the fresh runs

    @property
    def trial(self) -> int:
        return self.chosen["trial"]


def pick(results: Results, within: float | None, max_error: float | None) -> Pick:
    """With the verdict of an earlier confirmation, if that trained the same models."""
    if results.manifest.arms:
        raise InputError(
            f"{results.folder} is an ablation; set ablation.margin to learn which arms are as good"
        )
    if within is not None and max_error is not None:
        raise InputError("give within or max_error, and not both")
    within = USUAL_WITHIN if within is None and max_error is None else within
    for name, value in {"within": within, "max_error": max_error}.items():
        if value is not None and not 0 <= value <= 100:
            raise InputError(f"{value:g} is not valid: give points of error, from 0 to 100", name)
    trials = [trial for trial in results.record.trials if trial.state == "complete"]
    if not trials:
        raise StudyError(f"{results.folder} has no fully trained trial yet")
    by = results.manifest.size_objective or "params"
    sizes, errors = [trial.size(by) for trial in trials], [trial.last("val_error") for trial in trials]
    margin = (within or 0) if max_error is None else max_error - min(errors)
    if margin < -TIE:
        raise StudyError(f"no model's error is {max_error:g}% or less; the best has {min(errors):.2f}%")
    chosen, best = (_facts(results, trials[smallest_within(sizes, errors, m)], by) for m in (margin, 0))
    choice = Pick(str(results.folder), chosen, best, within, max_error, by, results.manifest.data["counts"])
    models = len(_compared(results, choice))
    runs = list(takewhile(is_done, found(results.folder, _wanted(results, choice, MOST_SEEDS))))
    seeds = len(runs) // models if models else 0
    return _judged(choice, [run for run in runs[: seeds * models] if run]) if seeds >= 2 else choice


def confirmed(results: Results, choice: Pick, seeds: int, address: str | None, view: "View") -> Pick:
    """Retrain on fresh seeds, and test the claim on the test images, which chose nothing."""
    if not 2 <= seeds <= MOST_SEEDS:
        raise InputError(f"{seeds} is not valid: use 2 to {MOST_SEEDS:,}", "seeds")
    if choice.images["test"] < 2:
        raise InputError(
            "confirming needs images that the search never saw, and this study has no test split; "
            "run the search under a new name with data.test_size: 0.2, which sets some aside"
        )
    if not _compared(results, choice):
        return replace(choice, verdict="shown")
    return _judged(choice, retrain(results.folder, _wanted(results, choice, seeds), address, view))


def _compared(results: Results, choice: Pick) -> list[Trial]:
    """The models that the claim is about. That the best is near itself needs no test."""
    chosen, best = (results.record.trials[facts["trial"]] for facts in (choice.chosen, choice.best))
    if choice.max_error is not None:
        return [chosen]
    return [] if chosen is best else [chosen, best]


def _wanted(results: Results, choice: Pick, seeds: int) -> list[tuple[Trial, int]]:
    return [(trial, trial.seed + 1 + n) for n in range(seeds) for trial in _compared(results, choice)]


def _judged(choice: Pick, runs: list[Trial]) -> Pick:
    from archlab.analysis.confirming import confirm

    if diverged := sum(run.state == "diverged" for run in runs):
        return replace(choice, verdict="not shown", confirmation=None, diverged=diverged)
    wrong = np.zeros((len(runs), choice.images["test"]), dtype=bool)
    for row, run in zip(wrong, runs, strict=True):
        row[run.result["mistakes"]] = True
    if choice.max_error is None:
        confirmation = confirm(wrong[0::2], wrong[1::2], choice.within or 0)
    else:  # against a model that is never wrong
        confirmation = confirm(wrong, np.zeros_like(wrong), choice.max_error)
    return replace(choice, verdict=confirmation.verdict, confirmation=confirmation, diverged=0)


def _facts(results: Results, trial: Trial, by: str) -> dict[str, Any]:
    sizes = {size: trial.size(size) for size in ("params", "macs", by)}
    errors = {"val_error": trial.last("val_error"), "test_error": trial.result.get("test_error")}
    errors["class_errors"] = results.class_errors(trial.number)
    return {"trial": trial.number, "model": trial.model, **sizes, **errors, "knobs": trial.knobs}
