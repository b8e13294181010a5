"""What a study would train, and about how long that would take."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from archlab import data
from archlab.errors import InputError, under
from archlab.processes import in_new_process
from archlab.search_space.candidates import Candidate
from archlab.studies.definition import resuming
from archlab.studies.definition.study import Study, resolve
from archlab.studies.definition.study_file import Written
from archlab.studies.storage.record import Record
from archlab.trainers.devices import usable_cores

TIMED = 5  # candidates of a search, spread over its sizes
EVALUATION_COST = 1 / 3  # of a training image's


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


def plan(written: Written, folder: Path, time: bool) -> Plan:
    """A study that `run` would refuse to mix with the results in its folder is planned afresh, with a note."""
    past = Record(folder)
    try:
        study, _ = resuming.continued(written, past)
        return _plan(study, past.settled, time)
    except InputError as refusal:
        if not past.trials:
            raise
        fresh = _plan(resolve(written), 0, time)
        return replace(fresh, notes=[*fresh.notes, f"`run` would not go on in {folder}: {refusal}"])


def _plan(study: Study, ended: int, time: bool) -> Plan:
    spec, task = study.spec, study.resolver.task
    details: dict[str, Any] = {}
    if spec.ablation:
        candidates = [arm.candidate for arm in study.arms]
        rows = [
            {
                "arm": arm.name,
                **_row(arm.candidate),
                "mismatch": None if arm.mismatch is None else 100 * arm.mismatch,
            }
            for arm in study.arms
        ]
        trials: int | None = study.trials
    else:
        assert study.space
        survey = study.space.survey()
        candidates = sorted(survey.candidates, key=lambda candidate: candidate.size.params)
        rows = [_row(candidate) for candidate in candidates]
        distinct = len({candidate.identity for candidate in (*candidates, *study.known)})
        trials = min(study.trials, distinct) if survey.exact else spec.search.limit
        combinations = len(rows) + survey.left_out.total() if survey.exact else study.space.count
        details = {
            "hours": spec.search.hours,
            "exact": survey.exact,
            "combinations": combinations if combinations < math.inf else None,
            "left_out": {
                why: {"count": n, "example": survey.examples[why]} for why, n in survey.left_out.items()
            },
        }
        spread = sorted({int((n + 0.5) * len(candidates) / TIMED) for n in range(TIMED if candidates else 0)})
        candidates = [candidates[index] for index in spread]
    if time and candidates:
        details |= _estimate(study, candidates, max(0, (trials or study.trials) - ended))
    trainer = study.resolved["trainer"]
    kind = "ablation" if spec.ablation else "search"
    return Plan(
        spec.name,
        kind,
        task.shape,
        task.classes,
        trainer["recipe"],
        trainer["epochs"],
        trials,
        rows,
        ended,
        notes=study.notes,
        **details,
    )


def _row(candidate: Candidate) -> dict[str, Any]:
    return {"model": candidate.network.name, **vars(candidate.size), "knobs": candidate.knobs}


def _estimate(study: Study, candidates: list[Candidate], trials: int) -> dict[str, Any]:
    """The time on this machine with nothing pruned, from a few real steps of each candidate."""
    with study.written.document.blamed(), under("data"):
        dataset = data.prepare(study.spec.data)
    resources = study.spec.resources
    threads, train = resources.cpus_per_trial or 1, len(dataset.train)
    runs = [(c.network, c.recipe.model_copy(update={"precision": study.precision})) for c in candidates]
    speeds, cards, hardware = in_new_process(
        "archlab.trainers.timing:speeds",
        runs,
        study.resolver.task,
        train,
        resources.gpus_per_trial != 0,
        threads,
    )
    images = train + EVALUATION_COST * len(dataset.val)
    seconds = [
        (c.recipe.epochs * images + EVALUATION_COST * len(dataset.test)) * speed
        for c, speed in zip(candidates, speeds, strict=True)
    ]
    slots = cards or max(1, usable_cores() // threads)
    slots = min(slots, resources.max_concurrent or slots, trials or 1)
    return {
        "seconds": min(
            sum(seconds) / len(seconds) * trials / slots, 3600 * (study.spec.search.hours or math.inf)
        ),
        "timed_on": f"{hardware}, {slots} at a time",
    }
