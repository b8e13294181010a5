"""Runs, resumes or extends a study in its folder."""

import os
import platform
import shutil
from contextlib import ExitStack, suppress
from importlib.metadata import version
from pathlib import Path

from archlab import data
from archlab.backends.mlflow.background import mirrored, tracking_uri
from archlab.errors import InputError, StudyError, redact
from archlab.files import write_atomically
from archlab.studies.definition import Study, StudyFile, resuming
from archlab.studies.execution.executor import Connect
from archlab.studies.results import Progress, Results, front_of, to_csv
from archlab.studies.schedules.ablation import Ablation
from archlab.studies.schedules.base import Schedule
from archlab.studies.schedules.search import latency
from archlab.studies.storage import ArtifactStore, Manifest, Record, manifest as manifests, record as records
from archlab.studies.storage.events import Launched
from archlab.workflows import launching
from archlab.workflows.launching import View
from archlab.workflows.report import Publish

PACKAGES = ("archlab", "torch", "torchvision", "ray", "optuna", "mlflow", "numpy")


def run(
    file: StudyFile, folder: Path, connect: Connect, view: View, publish: Publish, command: str
) -> Results:
    """Everything that can refuse the study comes ahead of the first write to its folder."""
    with launching.launching(file) as (stack, interrupted):
        earlier = manifests.read(folder) if manifests.exists(folder) else None
        if earlier:
            stack.enter_context(records.locked(folder))
        past = Record(folder)
        study, binding = launching.continued(file, past)
        if study.spec.search.needs_latency:
            latency.check_setting(study, past if binding else None)
        dataset = launching.checked_data(study, past, binding, view)
        for note in (*dataset.notes, *study.notes):
            view.note(note)
        connection, executor = stack.enter_context(ExitStack()), None
        if _has_work(study, past):
            executor = connection.enter_context(connect(study, view.note))
            study = launching.with_precision(study, past, executor.hardware)

        if not earlier:
            _claim(folder, stack)
        elif not binding:
            earlier = _restarted(folder, earlier, study, dataset)
        uri = tracking_uri(study.spec.tracking.uri, view.note)
        manifest = Manifest.of(study, folder, dataset, uri, earlier)
        manifests.write(folder, manifest)
        ArtifactStore(past).save_split(dataset.split)
        write_atomically(folder / "splits.csv", to_csv(dataset.listing()))
        del past
        record = stack.enter_context(records.writing(folder))
        if record.damage:
            view.note(record.damage)
        record.append(_provenance(study, record, command))
        schedule = _schedule(study, record, view)
        with mirrored(record, manifest, uri, view.note) as mirror:
            with connection:
                launching.execute(study, dataset, record, schedule, executor, view, interrupted)
            if study.space and executor:
                _conclude_search(study, record, view)
        mirror.attach(publish(results := Results(record, manifest)))
    if not any(trial.state == "complete" and not trial.tunes for trial in record.trials):
        causes = dict.fromkeys(trial.result.get("error", trial.state) for trial in record.trials)
        raise StudyError(f"no trial finished ({'; '.join(causes)[:500]}); see {results.report}")
    return results


def _has_work(study: Study, record: Record) -> bool:
    has_time = study.spec.search.share_of_hours(record.elapsed) < 1
    settled = Progress.of(record, study.resolved).settled
    return has_time and settled < max(study.resolved.trials, len(record.trials))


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
        resuming.check_settings(study, earlier.resolved, {})
        earlier.data.check(dataset)
        return earlier
    shutil.rmtree(folder / "checkpoints", ignore_errors=True)
    (folder / records.FILE).unlink(missing_ok=True)
    return None


def _provenance(study: Study, record: Record, command: str) -> Launched:
    spec, arms = study.spec.ablation, list(study.resolved.arms)
    return Launched(
        command=redact(command),
        versions={"python": platform.python_version()} | {name: version(name) for name in PACKAGES},
        machine=f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
        results_seen=sum(trial.ended and trial.tunes is None for trial in record.trials),
        ablation={"seeds": spec.seeds, "arms": arms, "margin": spec.margin} if spec else None,
    )


def _schedule(study: Study, record: Record, view: View) -> Schedule:
    """Failed trials get another try where the study can't do without them."""
    untrained = not any(trial.epochs for trial in record.trials)
    record.retry_failed(lambda trial: untrained or (trial.arm or trial.tunes) in study.resolved.arms)
    if study.spec.ablation:
        return Ablation(study, record)
    from archlab.studies.schedules.search.schedule import Search

    timed = latency.timed_pool(study, record, view.note) if study.spec.search.needs_latency else []
    return Search(study, record, timed)


def _conclude_search(study: Study, record: Record, view: View) -> None:
    assert study.space
    search = study.spec.search
    if search.share_of_hours(record.elapsed) >= 1:
        view.note(f"The search's hours are spent; raise search.hours above {search.hours:g} to go on")
    elif len(record.trials) < study.resolved.trials:
        how = "is used up" if study.space.enumerable else "seems used up: many draws in a row gave no new one"
        what = "the pool of timed candidates is used up" if search.needs_latency else f"the space {how}"
        asked = f"of the {search.limit} trials asked for" if search.limit else "trials"
        view.note(f"{what}, after {len(record.trials)} {asked}")
    if study.spec.latency.after_search:
        latency.measure_trained(study, record, first=front_of(record.trials, search.size))
