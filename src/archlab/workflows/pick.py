"""The smallest model that is good enough, and the test of that choice."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from archlab.analysis.front import TIE, smallest_within
from archlab.errors import InputError, StudyError
from archlab.search_space.ablation_spec import MAX_SEEDS
from archlab.studies.results import Results
from archlab.studies.storage.record import Trial

if TYPE_CHECKING:
    from archlab.analysis.confirming import Confirmation
    from archlab.workflows.run import View

USUAL_WITHIN = 0.5


@dataclass(frozen=True)
class Pick:
    """The claim is that `chosen` is `within` so many points of `best`, or else has at most `max_error`."""

    folder: str
    chosen: dict[str, Any]
    best: dict[str, Any]
    within: float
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
    if results.manifest.arms:
        raise InputError(
            f"{results.folder} is an ablation; set ablation.margin to learn which arms are as good"
        )
    if within is not None and max_error is not None:
        raise InputError("give within or max_error, and not both")
    for name, value in {"within": within, "max_error": max_error}.items():
        if value is not None and not 0 <= value <= 100:
            raise InputError(f"{value:g} is not valid: give points of error, from 0 to 100", name)
    trials = [trial for trial in results.record.trials if trial.state == "complete"]
    if not trials:
        raise StudyError(f"{results.folder} has no fully trained trial yet")
    by = results.manifest.size_objective or "params"
    sizes, errors = [trial.size(by) for trial in trials], [trial.last("val_error") for trial in trials]
    if max_error is not None:
        within = max_error - min(errors)
    elif within is None:
        within = USUAL_WITHIN
    if within < -TIE:
        raise StudyError(f"no model's error is {max_error:g}% or less; the best has {min(errors):.2f}%")
    chosen, best = (_facts(results, trials[smallest_within(sizes, errors, m)], by) for m in (within, 0))
    return Pick(str(results.folder), chosen, best, within, max_error, by, results.manifest.data["counts"])


def confirmed(results: Results, choice: Pick, seeds: int, address: str | None, view: "View") -> Pick:
    """Retrain on fresh seeds, and test the claim on the test images, which chose nothing."""
    from archlab.analysis.confirming import confirm, confirm_at_most
    from archlab.workflows.retrain import retrain

    if not 2 <= seeds <= MAX_SEEDS:
        raise InputError(f"{seeds} is not valid: use 2 to {MAX_SEEDS:,}", "seeds")
    if choice.images["test"] < 2:
        raise InputError(
            "confirming needs images that the search never saw, and this study has no test split; "
            "run the search under a new name with data.test_size: 0.2, which sets some aside"
        )
    chosen, best = (results.record.trials[facts["trial"]] for facts in (choice.chosen, choice.best))
    if choice.max_error is None and chosen is best:
        return replace(choice, verdict="shown")
    compared = [chosen, best] if choice.max_error is None else [chosen]
    wanted = [(trial, trial.seed + 1 + n) for n in range(seeds) for trial in compared]
    runs = retrain(results.folder, wanted, address, view)
    if diverged := sum(run.state == "diverged" for run in runs):
        return replace(choice, verdict="not shown", diverged=diverged)
    wrong = np.zeros((len(runs), choice.images["test"]), dtype=bool)
    for row, run in zip(wrong, runs, strict=True):
        row[run.result["mistakes"]] = True
    if choice.max_error is None:
        confirmation = confirm(wrong[0::2], wrong[1::2], choice.within)
    else:
        confirmation = confirm_at_most(wrong, choice.max_error)
    return replace(choice, verdict=confirmation.verdict, confirmation=confirmation)


def _facts(results: Results, trial: Trial, by: str) -> dict[str, Any]:
    sizes = {size: trial.size(size) for size in ("params", "macs", by)}
    errors = {"val_error": trial.last("val_error"), "test_error": trial.result.get("test_error")}
    errors["class_errors"] = results.class_errors(trial.number)
    return {"trial": trial.number, "model": trial.model, **sizes, **errors, "knobs": trial.knobs}
