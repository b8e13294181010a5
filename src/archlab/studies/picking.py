"""The smallest model that is good enough."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from archlab.analysis.front import TIE, smallest_within
from archlab.errors import InputError, StudyError
from archlab.studies.results import Results, front_of
from archlab.studies.storage import Trial

if TYPE_CHECKING:
    from archlab.analysis.confirming import Confirmation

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
    by = results.resolved.search.size
    trials = front_of(results.record.trials, by)
    if not trials:
        raise StudyError(f"{results.folder} has no fully trained trial yet")
    sizes, errors = [trial.size(by) for trial in trials], [trial.error for trial in trials]
    if max_error is not None:
        within = max_error - min(errors)
    elif within is None:
        within = USUAL_WITHIN
    if within < -TIE:
        raise StudyError(f"no model's error is {max_error:g}% or less; the best has {min(errors):.2f}%")
    chosen, best = (_facts(results, trials[smallest_within(sizes, errors, m)], by) for m in (within, 0))
    return Pick(str(results.folder), chosen, best, within, max_error, by, results.manifest.data.counts)


def _facts(results: Results, trial: Trial, by: str) -> dict[str, Any]:
    sizes = {size: trial.size(size) for size in ("params", "macs", by)}
    errors = {"val_error": trial.error, "test_error": trial.result.get("test_error")}
    errors["class_errors"] = results.class_errors(trial.number)
    return {"trial": trial.number, "model": trial.model, **sizes, **errors, "knobs": trial.knobs}
