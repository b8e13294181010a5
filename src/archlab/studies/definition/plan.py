"""What a study would train."""

import math
from dataclasses import dataclass, field
from typing import Any

from archlab.search_space.candidates import Candidate
from archlab.studies.definition.study import Study


@dataclass(frozen=True)
class Plan:
    name: str
    kind: str
    input: tuple[int, int, int]
    classes: int
    recipe: str
    epochs: int
    trials: int | None  # None where only `hours` limits them
    candidates: list[dict[str, Any]]  # in an ablation, the arms
    ended: int = 0  # of those trials, in an earlier run
    exact: bool = True  # False where the space is too large to list, and the candidates are a sample
    combinations: float | None = None  # None for a space with a continuous range
    left_out: dict[str, dict[str, Any]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    hours: float | None = None
    seconds: float | None = None
    timed_on: str | None = None


def plan(study: Study, ended: int) -> tuple[Plan, list[Candidate]]:
    """With the candidates that it lists."""
    spec, dims, trainer = study.spec, study.resolver.dims, study.resolved.trainer
    details: dict[str, Any] = {"ended": ended, "notes": study.notes, "trials": study.resolved.trials}
    if study.space:
        survey = study.space.survey()
        candidates = sorted(survey.candidates, key=lambda candidate: candidate.size.params)
        rows = list(map(_row, candidates))
        distinct = len({candidate.identity for candidate in (*candidates, *study.known)})
        combinations = len(rows) + survey.left_out.total() if survey.exact else study.space.count
        details |= {
            "trials": min(study.resolved.trials, distinct) if survey.exact else spec.search.limit,
            "hours": spec.search.hours,
            "exact": survey.exact,
            "combinations": combinations if combinations < math.inf else None,
            "left_out": {
                why: {"count": n, "example": survey.examples[why]} for why, n in survey.left_out.items()
            },
        }
    else:
        candidates = [arm.candidate for arm in study.arms]
        rows = [
            {"arm": arm.name, **_row(arm.candidate), "mismatch": arm.mismatch and 100 * arm.mismatch}
            for arm in study.arms
        ]
    head = spec.name, "search" if study.space else "ablation", dims.shape, dims.classes
    return Plan(*head, trainer.recipe, trainer.epochs, candidates=rows, **details), candidates


def _row(candidate: Candidate) -> dict[str, Any]:
    return {"model": candidate.network.name, **vars(candidate.size), "knobs": candidate.knobs}
