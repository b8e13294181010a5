"""Runs, resumes or extends a study in its folder."""

import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Protocol

from archlab import data
from archlab.errors import InputError, under
from archlab.files import full_disk_explained
from archlab.studies import manifest as manifests
from archlab.studies import provenance, resuming
from archlab.studies import record as records
from archlab.studies.ablating import Ablation
from archlab.studies.conductor import Conductor, Watcher
from archlab.studies.manifest import Manifest
from archlab.studies.mlflow.background import mirrored, tracking_uri
from archlab.studies.reading import Written
from archlab.studies.record import Record
from archlab.studies.schedule import Schedule
from archlab.studies.shelf import Shelf
from archlab.studies.study import Study, resolve


class View(Watcher, Protocol):
    def begin(self, conductor: Conductor, manifest: Manifest) -> None: ...


def folder_of(written: Written, runs: str | Path | None) -> Path:
    name = written.document.data.get("name", "study")
    if written.folder and runs is None:
        return (
            written.folder
            if manifests.read(written.folder).name == name
            else manifests.folder_for(written.folder.resolve().parent, name)
        )
    return manifests.folder_for(Path(runs or "runs"), name)


def with_results(folder: Path) -> Manifest | None:
    """The study in this folder, if it has trained at all. Until then it has nothing to keep apart."""
    if not manifests.exists(folder):
        return None
    manifest = manifests.read(folder)
    return manifest if any(trial.epochs for trial in Record(folder).trials) else None


def launch(written: Written, folder: Path, address: str | None, command: str, view: View) -> None:
    """Everything that can refuse the study comes ahead of the first write to its folder."""
    with (
        interruptible() as interrupted,
        written.document.blamed(),
        full_disk_explained(),
        ExitStack() as stack,
    ):
        existed = manifests.exists(folder)
        if existed:
            manifests.read(folder)
            stack.enter_context(records.locked(folder))
        earlier = with_results(folder)
        study = resolve(written, earlier)
        if earlier:
            resuming.check_settings(study, earlier)
        dataset = _prepare(study, earlier, view)
        if not existed:
            _create(folder)
            stack.enter_context(records.locked(folder))
            if manifests.exists(folder):
                raise records.Busy(
                    f"another `archlab run` has just made {folder}; run this again to go on with it"
                )
        uri = tracking_uri(study.spec.tracking.uri)
        manifest = resuming.describe(study, dataset, uri, earlier or _restarted(folder, study, dataset))
        for note in manifest.notes:
            view.note(note)
        manifests.write(folder, manifest)
        record = stack.enter_context(records.writing(folder))
        stack.enter_context(mirrored(record, manifest, uri, view.note))
        stack.callback(record.interrupt_running)
        record.launch(**provenance.of_launch(study, record, command))
        _train(study, dataset, record, manifest, address, view, interrupted)


def _prepare(study: Study, earlier: Manifest | None, view: View) -> data.Dataset:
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
    return dataset


def _create(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder} can't be made ({error.strerror}); choose another --dir") from None
    if any(not path.name.startswith(".") and path.name != manifests.FILE for path in folder.iterdir()):
        raise InputError(f"{folder} holds other files; choose another name or --dir")


def _restarted(folder: Path, study: Study, dataset: data.Dataset) -> Manifest | None:
    """Of a study that never finished an epoch: its manifest if nothing has changed, or else a clean slate."""
    if not manifests.exists(folder):
        return None
    earlier = manifests.read(folder)
    with suppress(InputError):
        resuming.check_settings(study, earlier)
        resuming.check_data(dataset, earlier)
        return earlier
    shutil.rmtree(folder / "checkpoints", ignore_errors=True)
    (folder / records.FILE).unlink(missing_ok=True)
    return None


def _train(
    study: Study,
    dataset: data.Dataset,
    record: Record,
    manifest: Manifest,
    address: str | None,
    view: View,
    interrupted: threading.Event,
) -> None:
    def schedule() -> Schedule:
        if study.spec.ablation:
            return Ablation(study.spec.ablation, study.arms, study.resolver, record.trials)
        from archlab.studies.search import Search

        assert study.space
        return Search(study.spec.search, study.space, record.trials, len(dataset.val))

    shelf = Shelf(record, manifest.size_objective)
    shelf.tidy()
    conductor = Conductor(study, record, shelf, schedule, view)
    view.begin(conductor, manifest)
    if conductor.has_work():
        from archlab.studies.ray.tuning import run_trials

        run_trials(conductor, dataset, address, interrupted)
        shelf.tidy()
    else:
        view.note("there is nothing new to train")
    if study.space and len(record.trials) < study.spec.search.trials:
        how = (
            "is used up" if study.space.enumerable else "seems used up: many draws in a row gave nothing new"
        )
        view.note(
            f"the space {how}, after {len(record.trials)} of the {study.spec.search.trials} trials asked for"
        )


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
