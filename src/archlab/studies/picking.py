"""The smallest model that is good enough, and the test of that choice."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from archlab.analysis.front import smallest_within
from archlab.errors import InputError, StudyError
from archlab.studies.record import Trial
from archlab.studies.results import Results

if TYPE_CHECKING:
    from archlab.analysis.confirming import Confirmation
    from archlab.studies.launch import View

MOST_SEEDS = 1000


@dataclass(frozen=True)
class Pick:
    chosen: dict[str, Any]
    best: dict[str, Any]
    within: float
    by: str
    verdict: str = "unconfirmed"
    confirmation: "Confirmation | None" = None
    diverged: int = 0  # of the fresh runs


def pick(results: Results, within: float) -> Pick:
    if results.manifest.arms:
        raise InputError(
            f"{results.folder} is an ablation; set ablation.margin to learn which arms are as good"
        )
    if not 0 <= within <= 100:
        raise InputError(f"{within:g} is not valid: give points of error, from 0 to 100", "within")
    trials = [trial for trial in results.record.trials if trial.state == "complete"]
    if not trials:
        raise StudyError(f"{results.folder} has no fully trained trial yet")
    by = results.manifest.size_objective or "params"
    sizes, errors = [trial.size(by) for trial in trials], [trial.last("val_error") for trial in trials]
    chosen, best = (trials[smallest_within(sizes, errors, points)] for points in (within, 0))
    return Pick(_facts(chosen, by), _facts(best, by), within, by)


def confirmed(results: Results, choice: Pick, seeds: int, address: str | None, view: "View") -> Pick:
    """Retrain both models on fresh seeds, and compare them on the test images, which chose neither."""
    from archlab.analysis.confirming import confirm
    from archlab.studies.retraining import retrain

    images = results.manifest.data["counts"]["test"]
    if not 2 <= seeds <= MOST_SEEDS:
        raise InputError(f"{seeds} is not valid: use 2 to {MOST_SEEDS:,}", "seeds")
    if images < 2:
        raise InputError(
            "confirming needs images that the search never saw, and this study's data has no test split; "
            "set some images aside as one, and run the search without them"
        )
    if choice.chosen == choice.best:
        return replace(choice, verdict="shown")
    pair = [results.record.trials[facts["trial"]] for facts in (choice.chosen, choice.best)]
    wanted = [(trial, pair[0].seed + 1 + n) for n in range(seeds) for trial in pair]
    runs = retrain(results.folder, wanted, address, view)
    if diverged := sum(run.state == "diverged" for run in runs):
        return replace(choice, verdict="not shown", diverged=diverged)
    wrong = np.zeros((len(runs), images), dtype=bool)
    for row, run in zip(wrong, runs, strict=True):
        row[run.result["mistakes"]] = True
    confirmation = confirm(wrong[0::2], wrong[1::2], choice.within)
    return replace(choice, verdict=confirmation.verdict, confirmation=confirmation)


def _facts(trial: Trial, by: str) -> dict[str, Any]:
    sizes = {size: trial.size(size) for size in ("params", "macs", by)}
    errors = {"val_error": trial.last("val_error"), "test_error": trial.result.get("test_error")}
    return {"trial": trial.number, "model": trial.model, **sizes, **errors, "knobs": trial.knobs}
