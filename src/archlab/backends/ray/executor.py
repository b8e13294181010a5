"""Connects a runner to Ray Tune, through a thin searcher and a thin scheduler."""

import json
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from archlab.backends.ray import relay
from archlab.backends.ray.checks import Checks
from archlab.backends.ray.connection import connected
from archlab.backends.ray.worker import Worker
from archlab.data import Dataset
from archlab.errors import under
from archlab.processes import environment
from archlab.studies.definition import Study
from archlab.studies.execution import packing, resources
from archlab.studies.execution.job import Report, Storage
from archlab.studies.execution.runner import Runner
from archlab.trainers.devices import Device

RECOUNT_SECONDS = 2
MAX_RESTARTS = 5
_TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",  # the record is what a study resumes from
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the runner sets the limit
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
}


class _Leave(BaseException):
    """Leaves Tune's loop at once. On an ordinary exception it would wait for every running epoch."""


@dataclass
class TuneExecutor:
    slot: resources.Slot
    hardware: list[Device]
    ours: bool
    checks: Checks

    def run(self, runner: Runner) -> None:
        slot, study = self.slot, runner.study
        if study.spec.resources.gpus_per_trial is None and slot.gpus and runner.left > len(self.hardware):
            slot = resources.Slot(slot.cpus, packing.least_share(study, runner.dataset, self.hardware))
        session = _Session(runner, slot)
        served = _served(runner, runner.dataset)
        served |= {name: getattr(self.checks, name) for name in ("admit", "refuse_gpu", "emulates")}
        with (
            environment(_TUNE_SETTINGS),
            tempfile.TemporaryDirectory() as scratch,
            relay.serving(served, session.errors.append) as session.driver,
        ):
            session.run(scratch, tidy=not self.ours)


@contextmanager
def connect(study: Study, note: Callable[[str], None], address: str | None = None) -> Iterator[TuneExecutor]:
    with connected(address) as ours:
        is_cluster = bool(address) or not ours
        with under("resources"):
            slot = resources.choose_slot(study.spec.resources, nodes(), study.resolved.trials, is_cluster)
        checks = Checks(note, is_cluster)
        yield TuneExecutor(slot, checks.devices(slot), ours, checks)


def nodes() -> list[resources.Node]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def _served(runner: Runner, dataset: Dataset) -> dict[str, Any]:
    files = {path.name: path for path in dataset.folder.iterdir()}

    def data_chunk(name: str, offset: int, size: int) -> bytes:
        with files[name].open("rb") as file:
            file.seek(offset)
            return file.read(size)

    def save_checkpoint(trial: int, content: bytes) -> None:
        runner.artifacts.save_checkpoint(trial, content)
        runner.watchdog.hear(trial)

    stored = {name: getattr(runner.artifacts, name) for name in vars(Storage) if not name.startswith("_")}
    stored |= {"save_checkpoint": save_checkpoint, "begin": runner.watchdog.hear, "folder": os.getcwd}
    sizes = {name: path.stat().st_size for name, path in files.items()}
    return stored | {"job": runner.running.get, "dataset": lambda: (dataset, sizes), "data_chunk": data_chunk}


class _Session:
    """One connection's share of a study. A trial that lost its worker comes back as a new Tune trial."""

    def __init__(self, runner: Runner, slot: resources.Slot) -> None:
        self.runner, self.least = runner, slot
        self.spec = runner.study.spec.resources
        self.tell_once = cache(runner.note)
        self.wanted = min(runner.left, self.spec.max_concurrent or runner.left)
        self.on_whole_cards: set[int] = set()
        self._count_slots()
        self.driver = ""
        self.errors: list[BaseException] = []
        self.restarts = 0
        self.stopped: set[int] = set()  # for hanging

    def run(self, scratch: str, tidy: bool) -> None:
        while True:
            scheduler = _Scheduler(self)
            try:
                tune.run(
                    Worker,
                    search_alg=_Searcher(self),
                    scheduler=scheduler,
                    callbacks=[_Losses(self)],
                    num_samples=-1,
                    reuse_actors=True,
                    storage_path=scratch,
                    trial_dirname_creator=lambda trial: trial.trial_id,
                    verbose=0,
                    progress_reporter=tune.CLIReporter(),  # silent; the one for notebooks leaves an empty panel
                )
                raise KeyboardInterrupt  # Tune returns only on SIGUSR1, which batch systems send as a warning
            except _Leave:
                if self.errors:
                    raise self.errors[0] from None
                return
            except Exception as error:  # Tune's own bookkeeping can fail when a worker dies between trials
                self.restarts += 1
                if self.restarts > MAX_RESTARTS:
                    raise
                for number in list(self.runner.running):
                    self.on_lost(number, error.__cause__ or error, own_fault=False)
            finally:
                if tidy and scheduler.controller:
                    scheduler.controller._tune_controller.cleanup()

    def suggest(self) -> dict[str, Any] | None:
        job = None
        with self.guarded():
            if time.monotonic() - self.counted > RECOUNT_SECONDS:
                self._count_slots()
            job = None if self.errors else self.runner.next_job(self.slots, self.slot.cpus)
        if self.errors or not self.runner.running:
            raise _Leave
        if job is None:
            return None
        self.on_whole_cards &= self.runner.running.keys() - {job.trial}
        share = self.runner.share(job.trial)
        if len(self.on_whole_cards) < self.whole_cards:
            self.on_whole_cards.add(job.trial)
            share = self.slot.per_card
        return {"trial": job.trial, "driver": self.driver, "bundle": self.slot.bundle(share)}

    def on_report(self, number: int, report: Report) -> bool:
        self.restarts = 0
        with self.guarded():
            max_share = self._max_share(number) if report.state == "out_of_memory" else 1
            return self.runner.on_report(number, report, max_share)
        return False

    def on_lost(self, number: int, error: BaseException | None, own_fault: bool = True) -> None:
        cause = str(getattr(error, "cause", None) or error).strip().splitlines()[-1][:300]
        with self.guarded():
            if number not in self.runner.running:
                return
            if number in self.stopped:
                self.stopped.remove(number)
                self.runner.on_hung(number)
            elif isinstance(error, MemoryError | ray.exceptions.OutOfMemoryError):
                self.runner.on_out_of_memory(number, cause, self._max_share(number))
            else:  # Ray gives an actor that died with its node no type of its own
                node_died = re.search(r"node (has died|died|was terminated)", str(error))
                self.runner.on_lost(number, cause, own_fault and not node_died)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Keep an error of ours, such as a full disk, from being taken for a trial's."""
        try:
            yield
        except Exception as error:
            self.errors.append(error)

    def _max_share(self, number: int) -> int:
        return 1 if number in self.on_whole_cards else self.slot.max_share(self.nodes)

    def _count_slots(self) -> None:
        self.nodes, self.counted = nodes(), time.monotonic()
        self.slot, self.whole_cards = resources.spread(self.least, self.nodes, self.wanted)
        fit, limit = self.slot.count(self.nodes), self.spec.max_concurrent
        if not fit:
            self.tell_once("no node can run a trial now; waiting for the cluster to grow")
        # Requests that can't be met are what makes an autoscaler add nodes.
        self.slots = (limit or fit + 1) if self.spec.wait_for_nodes else min(fit, limit or fit)


class _Searcher(Searcher):
    def __init__(self, session: _Session) -> None:
        super().__init__()
        self.session = session

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        return self.session.suggest()

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass


class _Scheduler(FIFOScheduler):
    def __init__(self, session: _Session) -> None:
        super().__init__()
        self.session = session
        self.controller: Any = None

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        report = Report(**json.loads(result["report"]))
        goes_on = self.session.on_report(trial.config["trial"], report)
        return TrialScheduler.CONTINUE if goes_on else TrialScheduler.STOP

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Tune starts pending trials in order by itself; the stock method scans all past ones at each step."""
        self.controller = tune_controller


class _Losses(tune.Callback):
    def __init__(self, session: _Session) -> None:
        self.session = session

    def on_step_end(self, iteration: int, trials: list[Any], **info: Any) -> None:
        for number in set(self.session.runner.hung()) - self.session.stopped:
            for trial in trials:
                if trial.status == "RUNNING" and trial.config["trial"] == number:
                    self.session.stopped.add(number)
                    ray.kill(trial.temporary_state.ray_actor)

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        """Tune calls this while it handles the worker's exception."""
        self.session.on_lost(trial.config["trial"], sys.exception())
