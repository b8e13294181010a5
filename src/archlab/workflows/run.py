"""Runs, resumes or extends a study in its folder."""

import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Protocol

from threadpoolctl import threadpool_limits

from archlab import data
from archlab.backends.mlflow.background import Publish, mirrored, tracking_uri
from archlab.errors import InputError, under
from archlab.files import write_errors_explained
from archlab.studies.definition import resuming
from archlab.studies.definition.study import Study
from archlab.studies.definition.study_file import Written
from archlab.studies.execution.runner import Conductor, Watcher
from archlab.studies.results import Results
from archlab.studies.schedules.ablation import Ablation
from archlab.studies.schedules.base import Schedule
from archlab.studies.schedules.search import latency
from archlab.studies.storage import manifest as manifests
from archlab.studies.storage import record as records
from archlab.studies.storage.artifacts import Shelf
from archlab.studies.storage.manifest import Manifest
from archlab.studies.storage.record import Record
from archlab.workflows import provenance

FEW_IMAGES = 200  # below this, one image is more than half a point


class View(Watcher, Protocol):
    def begin(self, conductor: Conductor, manifest: Manifest) -> None: ...


def launch(
    written: Written, folder: Path, address: str | None, command: str, view: View, publish: Publish
) -> None:
    """Everything that can refuse the study comes ahead of the first write to its folder."""
    with (
        interruptible() as interrupted,
        written.document.blamed(),
        write_errors_explained(),
        ExitStack() as stack,
    ):
        earlier = manifests.read(folder) if manifests.exists(folder) else None
        if earlier:
            stack.enter_context(records.locked(folder))
        past = Record(folder)
        study, binding = resuming.continued(written, past)
        if study.spec.search.needs_latency:
            latency.check_setting(study, past if binding else None)
        dataset = checked_data(study, binding, view)
        for note in (*dataset.notes, *study.notes):
            view.note(note)
        ray, cluster = stack.enter_context(ExitStack()), None
        if _has_work(study, past):
            from archlab.backends.ray import executor as tuning

            cluster = ray.enter_context(tuning.connect(study, address, view.note))
            study = resuming.settled(study, past, cluster.devices)

        del past
        if not earlier:
            _claim(folder, stack)
        elif not binding:
            earlier = _restarted(folder, earlier, study, dataset)
        uri = tracking_uri(study.spec.tracking.uri)
        manifest = resuming.describe(study, folder, dataset, uri, earlier)
        manifests.write(folder, manifest)
        record = stack.enter_context(records.writing(folder))
        record.launch(**provenance.of_launch(study, record, command))
        shelf = Shelf(record, manifest.size_objective or "params")
        shelf.tidy()
        conductor = Conductor(study, record, shelf, _schedule(study, record, view), view)
        with mirrored(record, manifest, uri, view.note) as mirror:
            try:
                with ray, threadpool_limits(1, "blas"):  # the cores are the trials'
                    view.begin(conductor, manifest)
                    if cluster:
                        cluster.run(conductor, dataset, interrupted)
            finally:
                record.interrupt_running()
        shelf.tidy()
        if study.space and cluster:
            _conclude_search(study, record, shelf, view)
        mirror.attach(publish(Results(record, manifest)))


def _has_work(study: Study, record: Record) -> bool:
    has_time = study.spec.search.share_of_hours(record.elapsed) < 1
    return has_time and record.settled < max(study.trials, len(record.trials))


def _conclude_search(study: Study, record: Record, shelf: Shelf, view: View) -> None:
    assert study.space
    if study.spec.search.share_of_hours(record.elapsed) >= 1:
        view.note(
            f"The search's hours are spent; raise search.hours above {study.spec.search.hours:g} to go on"
        )
    elif len(record.trials) < study.trials:
        how = (
            "is used up" if study.space.enumerable else "seems used up: many draws in a row gave nothing new"
        )
        what = (
            "the pool of timed candidates is used up"
            if study.spec.search.needs_latency
            else f"the space {how}"
        )
        asked = f"of the {study.trials} trials asked for" if study.spec.search.limit else "trials"
        view.note(f"{what}, after {len(record.trials)} {asked}")
    if study.spec.latency.after_search:
        latency.measure_trained(study, record, first=[trial.number for trial in shelf.front])


def checked_data(study: Study, earlier: Manifest | None, view: View) -> data.Dataset:
    with under("data"):
        dataset = data.prepare(study.spec.data, view.note)
        if not len(dataset.val) and not len(dataset.test):
            raise InputError(
                "with no validation data, arms are compared on a test split, and there is none", "val_size"
            )
        if len(dataset.train) < 2:
            raise InputError("training needs at least 2 images", "train_size")
    if earlier:
        resuming.check_data(dataset, earlier)
    elif (images := len(dataset.val) or len(dataset.test)) < FEW_IMAGES:
        view.note(f"Runs are compared on {images} images, so only differences of several points will show")
    return dataset


def _claim(folder: Path, stack: ExitStack) -> None:
    """Make and lock a new study's folder."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (PermissionError, FileExistsError, NotADirectoryError) as error:
        raise InputError(f"{folder} can't be made ({error.strerror}); choose another --dir") from None
    stack.enter_context(records.locked(folder))
    if any(not path.name.startswith(".") for path in folder.iterdir()):
        raise InputError(f"{folder} holds other files; choose another name or --dir")


def _restarted(folder: Path, earlier: Manifest, study: Study, dataset: data.Dataset) -> Manifest | None:
    """Of a study that never finished an epoch: its manifest if nothing has changed, or else a clean slate."""
    with suppress(InputError):
        resuming.check_settings(study, earlier)
        resuming.check_data(dataset, earlier)
        return earlier
    shutil.rmtree(folder / "checkpoints", ignore_errors=True)
    (folder / records.FILE).unlink(missing_ok=True)
    return None


def _schedule(study: Study, record: Record, view: View) -> Schedule:
    """Failed trials get another try where the study can't do without them."""
    arms, untrained = {arm.name for arm in study.arms}, not any(trial.epochs for trial in record.trials)
    record.retry_failed(lambda trial: untrained or (trial.arm or trial.tunes) in arms)
    if study.spec.ablation:
        return Ablation(study.spec.ablation, study.arms, study.resolver, record.trials)
    from archlab.studies.schedules.search.schedule import Search

    timed = latency.timed_pool(study, record, view.note) if study.spec.search.needs_latency else []
    return Search(study, record, timed)


@contextmanager
def interruptible() -> Iterator[threading.Event]:
    """SIGTERM acts as Ctrl-C does. The event is for loops that the exception may fail to reach."""
    event = threading.Event()

    def interrupt(*_: object) -> None:
        event.set()
        raise KeyboardInterrupt

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, interrupt) for number in numbers}
    try:
        yield event
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
