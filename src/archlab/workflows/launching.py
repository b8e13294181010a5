"""What running a study and retraining its trials share."""

import signal
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from typing import Protocol

from threadpoolctl import threadpool_limits

from archlab import data
from archlab.backends.mlflow.background import preparing
from archlab.config.document import Document
from archlab.errors import InputError, under
from archlab.files import errors_explained, local
from archlab.studies.definition import Overrides, Study, StudyFile, StudySource, resolve, resuming, study_file
from archlab.studies.definition.spec import MOST_TRIALS
from archlab.studies.execution import executor as executors
from archlab.studies.execution.executor import Connect, Executor
from archlab.studies.execution.runner import Runner
from archlab.studies.results import Progress, weights_kept
from archlab.studies.schedules.base import Schedule
from archlab.studies.storage import ArtifactStore, Manifest, Record, Trial, manifest as manifests, migrations
from archlab.trainers import devices

FEW_IMAGES = 200  # below this, one image is more than half a point


class View(Protocol):
    def note(self, text: str) -> None: ...
    def begin(self, runner: Runner) -> None: ...
    def ended(self, trial: Trial) -> None: ...


def locate(
    source: StudySource, runs: str | Path | None = None, overrides: Overrides = (), small: bool = False
) -> tuple[StudyFile, Path]:
    """A study, which may be given as its folder, and the folder that it runs in."""
    runs = runs and local(runs)
    if not (isinstance(source, str | PathLike) and manifests.exists(folder := Path(source))):
        file = study_file.read(source, overrides, small)
        return file, manifests.folder_for(Path(runs or "runs"), file.document.data.get("name", "study"))
    stored = manifests.read(folder)
    file = StudyFile(Document(stored.written, {(): str(folder)}), stored.base_for(folder))
    name = study_file.read(file, overrides, small).document.data.get("name", "study")
    if runs is None and name == stored.name:
        return file, folder
    return file, manifests.folder_for(Path(runs or folder.resolve().parent), name)


def executor(address: str | None, in_process: bool) -> Connect:
    if address and in_process:
        raise InputError("a study runs either in this process or on a cluster, so give only one of the two")

    @contextmanager
    def on_ray(study: Study, note: Callable[[str], None]) -> Iterator[Executor]:
        from archlab.backends.ray.executor import connect  # only once there is something to train

        with ExitStack() as connection:
            with preparing():
                executor = connection.enter_context(connect(study, note, address))
            yield executor

    return executors.in_process if in_process else on_ray


def continued(file: StudyFile, past: Record) -> tuple[Study, Manifest | None]:
    """The study, checked against the manifest that binds it. One that has yet to finish an epoch is bound by none."""
    binding = manifests.read(past.folder) if any(trial.epochs for trial in past.trials) else None
    study, states = resolve(file, binding), defaultdict(set)
    for trial in past.trials:
        states[trial.arm or trial.tunes].add(trial.state)
    if binding:
        with file.document.blamed():
            resuming.check_settings(study, binding.resolved, states)
    return study, binding


def checked_data(study: Study, past: Record, binding: Manifest | None, view: View) -> data.Dataset:
    split = ArtifactStore(past).load_split() if binding else None
    with under("data"):
        dataset = data.prepare(study.spec.data, view.note, split)
        if not len(dataset.val) and not len(dataset.test):
            message = "with no validation data, arms are compared on a test split, and there is none"
            raise InputError(message, "val_size")
        if len(dataset.train) < 2:
            raise InputError("training needs at least 2 images", "train_size")
    if binding:
        binding.data.check(dataset)
    elif (images := len(dataset.val) or len(dataset.test)) < FEW_IMAGES:
        view.note(f"Runs are compared on {images} images, so only differences of several points will show")
    return dataset


def with_precision(study: Study, past: Record, hardware: Sequence[devices.Device]) -> Study:
    asked = study.resolved.trainer.precision
    if asked == "auto" and any(trial.epochs for trial in past.trials):
        return study.with_precision(migrations.format_1_precision(past, hardware))
    return study.with_precision(devices.settle(asked, hardware))


def execute(
    study: Study,
    dataset: data.Dataset,
    record: Record,
    schedule: Schedule,
    executor: Executor | None,
    view: View,
    interrupted: threading.Event,
) -> None:
    """Run what the schedule has left, and keep the folder's files in step with the record."""
    artifacts, kept = ArtifactStore(record), set[Trial]()

    def drop_files(ended: Sequence[Trial]) -> None:
        nonlocal kept
        before, kept = kept, weights_kept(record.trials, study.resolved)
        artifacts.drop({*ended, *before - kept}, kept)

    def on_end(trial: Trial) -> None:
        drop_files([trial])
        view.ended(trial)

    artifacts.prepare()
    drop_files([trial for trial in record.trials if trial.ended])
    progress = Progress.of(record, study.resolved)
    left = max(1, (progress.planned or MOST_TRIALS) - progress.ended)
    runner = Runner(study, dataset, record, schedule, left, view.note, on_end, interrupted)
    try:
        with threadpool_limits(1, "blas"):  # the cores are the trials'
            view.begin(runner)
            if executor:
                executor.run(runner)
    finally:
        record.interrupt_running()


@contextmanager
def launching(file: StudyFile) -> Iterator[tuple[ExitStack, threading.Event]]:
    """Errors are explained, and SIGTERM acts as Ctrl-C does. The event is for loops that the exception may miss."""
    interrupted = threading.Event()

    def interrupt(*_: object) -> None:
        interrupted.set()
        raise KeyboardInterrupt

    with file.document.blamed(), errors_explained(), ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, interrupt))
        yield stack, interrupted
