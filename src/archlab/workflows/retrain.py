"""Trains a study's trials again, on other seeds or for weights that were dropped.

These runs have a record of their own, in `retrained/`, so that the search never sees them.
"""

import dataclasses
from pathlib import Path

from archlab.errors import StudyError
from archlab.studies.schedules.base import Schedule
from archlab.studies.storage import ArtifactStore, Record, Trial, record as records
from archlab.trainers.devices import usable_cores
from archlab.workflows import launching

FOLDER = "retrained"

Wanted = list[tuple[Trial, int]]  # a trial, and the seed to train it on


def found(folder: Path, wanted: Wanted) -> list[Trial | None]:
    """A run whose weights are damaged counts as none."""
    kept = ArtifactStore(record := Record(folder / FOLDER))
    sound = (t for t in record.trials if not kept.weights(t.number).exists() or kept.has_weights(t.number))
    runs = {(trial.arm, trial.seed): trial for trial in sound}
    return [runs.get((f"trial {trial.number}", seed)) for trial, seed in wanted]


def retrain(folder: Path, wanted: Wanted, address: str | None, view: launching.View) -> list[Trial]:
    """The run for each item, complete or diverged. Runs that exist already are not made again."""
    if not all(run and run.settled for run in found(folder, wanted)):
        _train(folder, wanted, address, view)
    runs = [run for run in found(folder, wanted) if run]
    for run in runs:
        if run.state == "failed":
            raise StudyError(f"retraining {run.arm} failed: {run.result['error']}")
    return runs


def _train(folder: Path, wanted: Wanted, address: str | None, view: launching.View) -> None:
    (file, _), past = launching.locate(folder), Record(folder)
    with launching.launching(file) as (stack, interrupted):
        study, binding = launching.continued(file, past)
        dataset = launching.checked_data(study, past, binding, view)
        # The same thread count as the first time, so that a CPU gives the same numbers for the same seed.
        threads = wanted[0][0].result.get("threads", 1)
        threads = threads if address else min(threads, usable_cores())
        resources = study.spec.resources.model_copy(update={"cpus_per_trial": threads})
        search = study.spec.search.model_copy(update={"hours": None})  # that budget was the search's
        changes = {"diagnostics": ["mistakes"], "resources": resources, "search": search}
        study = dataclasses.replace(study, spec=study.spec.model_copy(update=changes))
        connect = launching.executor(address, in_process=not address and len(wanted) == 1)
        executor = stack.enter_context(connect(study, view.note))
        study = launching.with_precision(study, past, executor.hardware)
        (folder / FOLDER).mkdir(exist_ok=True)
        stack.enter_context(records.locked(folder / FOLDER))
        record = stack.enter_context(records.writing(folder / FOLDER))
        record.retry_failed()
        for (trial, seed), run in zip(wanted, found(folder, wanted), strict=True):
            if run is None:
                candidate = study.resolver.resolve(trial.knobs)
                record.add(candidate, seed, study.resolved.metric, arm=f"trial {trial.number}")
        record.set_plan(len(record.trials))
        launching.execute(study, dataset, record, Schedule(), executor, view, interrupted)
