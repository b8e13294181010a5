"""What `run` would train, and about how long that would take."""

import math
from dataclasses import replace
from pathlib import Path

from archlab import data
from archlab.errors import InputError, under
from archlab.processes import in_new_process
from archlab.search_space.candidates import Candidate
from archlab.studies.definition import Study, StudyFile, plan as planning, resolve
from archlab.studies.definition.plan import Plan
from archlab.studies.results import Progress
from archlab.studies.storage import Record
from archlab.trainers.devices import usable_cores
from archlab.workflows.launching import continued

TIMED = 5  # candidates of a search, spread over its sizes
EVALUATION_COST = 1 / 3  # of a training image's


def plan(file: StudyFile, folder: Path, time: bool) -> Plan:
    """A study that `run` would refuse to mix with the results in its folder is planned afresh, with a note."""
    past = Record(folder)
    try:
        study, _ = continued(file, past)
        found, candidates = planning.plan(study, Progress.of(past, study.resolved).settled)
    except InputError as refusal:
        if not past.trials:
            raise
        found, candidates = planning.plan(study := resolve(file), 0)
        found = replace(found, notes=[*found.notes, f"`run` would not go on in {folder}: {refusal}"])
    return _timed(found, study, candidates) if time and candidates else found


def _timed(found: Plan, study: Study, candidates: list[Candidate]) -> Plan:
    """The time on this machine with nothing pruned, from a few real steps of each candidate."""
    if study.space:
        candidates = [
            candidates[at] for at in {int((n + 0.5) * len(candidates) / TIMED) for n in range(TIMED)}
        ]
    with study.file.document.blamed(), under("data"):
        dataset = data.prepare(study.spec.data)
    resources, train = study.spec.resources, len(dataset.train)
    threads, precision = resources.cpus_per_trial or 1, {"precision": study.resolved.trainer.precision}
    runs = [(each.network, each.recipe.model_copy(update=precision)) for each in candidates]
    setting = study.resolver.dims, train, resources.gpus_per_trial != 0, threads
    speeds, cards, hardware = in_new_process("archlab.trainers.timing:speeds", runs, *setting)
    epoch, test = train + EVALUATION_COST * len(dataset.val), EVALUATION_COST * len(dataset.test)
    each = [(recipe.epochs * epoch + test) * speed for (_, recipe), speed in zip(runs, speeds, strict=True)]
    trials = max(0, (found.trials or study.resolved.trials) - found.ended)
    fit = cards or max(1, usable_cores() // threads)
    slots = min(fit, resources.max_concurrent or fit, trials or 1)
    seconds = min(sum(each) / len(each) * trials / slots, 3600 * (found.hours or math.inf))
    return replace(found, seconds=seconds, timed_on=f"{hardware}, {slots} at a time")
