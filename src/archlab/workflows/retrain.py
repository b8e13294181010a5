"""Trains a study's trials again, on other seeds or for weights that were dropped.

These runs have a record of their own, in `retrained/`, so that the search never sees them.
"""

import dataclasses
from collections import deque
from contextlib import ExitStack
from pathlib import Path

from archlab.errors import StudyError
from archlab.files import write_errors_explained
from archlab.studies.definition import resuming
from archlab.studies.definition import study_file as reading
from archlab.studies.execution.runner import Conductor
from archlab.studies.schedules.base import Proposal, Queue
from archlab.studies.storage import manifest as manifests
from archlab.studies.storage import record as records
from archlab.studies.storage.artifacts import Shelf
from archlab.studies.storage.record import Record, Trial
from archlab.trainers.devices import usable_cores
from archlab.workflows import run as launch

FOLDER = "retrained"

Wanted = list[tuple[Trial, int]]  # a trial, and the seed to train it on


def found(folder: Path, wanted: Wanted) -> list[Trial | None]:
    runs = {(trial.arm, trial.seed): trial for trial in Record(folder / FOLDER).trials}
    return [runs.get((_name(trial), seed)) for trial, seed in wanted]


def retrain(folder: Path, wanted: Wanted, address: str | None, view: launch.View) -> list[Trial]:
    """The run for each item, complete or diverged. Runs that exist already are not made again."""
    if not all(run and run.state in ("complete", "diverged") for run in found(folder, wanted)):
        _train(folder, wanted, address, view)
    runs = [run for run in found(folder, wanted) if run]
    for run in runs:
        if run.state == "failed":
            raise StudyError(f"retraining {run.arm} failed: {run.result['error']}")
    return runs


def _train(folder: Path, wanted: Wanted, address: str | None, view: launch.View) -> None:
    from archlab.backends.ray import executor as tuning

    manifest, written = manifests.read(folder), reading.read(folder)
    with (
        launch.interruptible() as interrupted,
        written.document.blamed(),
        write_errors_explained(),
        ExitStack() as stack,
    ):
        study, _ = resuming.continued(written, Record(folder))
        dataset = launch.checked_data(study, manifest, view)
        # The same thread count as the first time, so that a CPU gives the same numbers for the same seed.
        threads = wanted[0][0].result.get("threads", 1)
        threads = threads if address else min(threads, usable_cores())
        resources = study.spec.resources.model_copy(update={"cpus_per_trial": threads})
        search = study.spec.search.model_copy(update={"hours": None})  # that budget was the search's
        spec = study.spec.model_copy(
            update={"diagnostics": ["mistakes"], "resources": resources, "search": search}
        )
        study = dataclasses.replace(study, spec=spec)
        (folder / FOLDER).mkdir(exist_ok=True)
        stack.enter_context(records.locked(folder / FOLDER))
        record = stack.enter_context(records.writing(folder / FOLDER))
        stack.callback(record.interrupt_running)
        record.retry_failed()
        new = deque(
            Proposal(study.resolver.resolve(trial.knobs), seed, arm=_name(trial))
            for (trial, seed), run in zip(wanted, found(folder, wanted), strict=True)
            if run is None
        )
        with tuning.connect(study, address, view.note) as cluster:
            study = resuming.settled(study, Record(folder), cluster.devices)
            conductor = Conductor(
                study, record, Shelf(record, "params"), Queue(new, len(record.trials) + len(new)), view
            )
            view.begin(conductor, manifest)
            cluster.run(conductor, dataset, interrupted)


def _name(trial: Trial) -> str:
    return f"trial {trial.number}"
