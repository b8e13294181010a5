"""The record: an append-only log of what happened in a study. Everything else is derived from it."""

import math
import os
import shutil
import time
from array import array
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout

from archlab.errors import InputError
from archlab.search_space.candidates import Candidate, model_knobs
from archlab.studies.storage import events
from archlab.studies.storage.events import LINE, AnyEvent, Metrics, State, TrialAdded

FILE = "record.jsonl"
LOCK = ".lock"
MOST_LOST = 500  # lines after a hole that a power cut can explain


class Busy(InputError):
    """Another driver is writing this study."""


@dataclass(kw_only=True, eq=False)
class Trial(TrialAdded):
    """As it stands after all of its events. Its `time` is when it was added."""

    latency: float = math.nan  # in milliseconds
    updated: float = 0.0
    state: State = "running"
    repeated_seconds: float = 0.0  # of epochs that ran again when it was taken up after being pruned
    curve: dict[str, "array[float]"] = field(default_factory=dict)  # each metric by epoch, with `time`
    result: dict[str, Any] = field(default_factory=dict)  # test error and diagnostics, or the failure

    @property
    def epochs(self) -> int:
        return len(self.curve.get("time", ()))

    @property
    def ended(self) -> bool:
        return self.state not in ("running", "interrupted")

    @property
    def settled(self) -> bool:
        """Whether it will not run again. A failed one may."""
        return self.ended and self.state != "failed"

    @property
    def error(self) -> float:
        """The study's metric, at its last epoch."""
        return self.last(self.metric)

    @property
    def seconds(self) -> float:
        return sum(self.curve.get("seconds", ()))

    def last(self, metric: str) -> float:
        values = self.curve.get(metric)
        return values[-1] if values else math.nan

    def size(self, objective: str | None) -> float:
        """With error as the only objective, all trials count as equally large."""
        return getattr(self, objective) if objective else 1


def network_key(knobs: Mapping[str, Any]) -> str:
    words = (f"{knob}={value}" for knob, value in sorted(model_knobs(knobs).items()))
    return " ".join([knobs["family"], *words])


class Record:
    """What a folder's log holds. Inside `writing`, the methods that change it also append to the log."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.trials: list[Trial] = []
        self.launches: list[events.Launched] = []
        self.plan: events.Planned | None = None
        self.latencies: dict[str, float] = {}  # by `network_key`
        self.latency_setting = ""  # the device and batch size that they are for
        self.elapsed = 0.0  # seconds from each launch to the last that it heard from a trial
        self._heard = 0.0
        self._descriptor: int | None = None
        self._length = 0  # of the whole lines
        self.damage = ""  # what was left out, if that is more than a line that was cut short
        if (folder / FILE).exists():
            with (folder / FILE).open("rb") as log:
                self._read(log)

    def add(self, candidate: Candidate, seed: int, metric: str, **role: Any) -> Trial:
        facts = {"model": candidate.network.name, "knobs": candidate.knobs, "entry": candidate.entry, **role}
        facts |= {"planned_epochs": candidate.recipe.epochs, **vars(candidate.size)}
        self.append(TrialAdded(number=len(self.trials), seed=seed, metric=f"val_{metric}", **facts))
        return self.trials[-1]

    def set_state(self, trial: Trial, state: State, metrics: Metrics | None = None, **result: Any) -> None:
        self.append(events.StateChanged(trial=trial.number, state=state, metrics=metrics, result=result))

    def set_plan(self, trials: int | None) -> None:
        if not self.plan or self.plan.trials != trials:
            self.append(events.Planned(trials=trials))

    def retry_failed(self, wanted: Callable[[Trial], bool] = lambda _: True) -> None:
        for trial in self.trials:
            if trial.state == "failed" and wanted(trial):
                self.set_state(trial, "interrupted")

    def interrupt_running(self) -> None:
        for trial in self.trials:
            if trial.state == "running":
                self.set_state(trial, "interrupted")

    def flush(self) -> None:
        """Make the log so far survive a power cut."""
        if self._descriptor is not None:
            os.fsync(self._descriptor)

    def append(self, event: AnyEvent) -> None:
        assert self._descriptor is not None, "the record is open for reading only"
        line = LINE.dump_json(event) + b"\n"
        written = 0
        while written < len(line):
            written += os.pwrite(self._descriptor, line[written:], self._length + written)
        self._length += written
        self._apply(LINE.validate_json(line))

    def _read(self, log: BinaryIO) -> None:
        for number, line in enumerate(log, 1):
            if not line.endswith(b"\n"):  # a crash or a full disk can cut the last line short
                return
            try:
                if line.strip():
                    self._apply(LINE.validate_json(line))
            except (ValueError, LookupError, TypeError) as error:
                later = sum(bool(line.strip()) for line in log)
                place = f"{self.folder / FILE}:{number} is damaged"
                if later > (MOST_LOST if b"\0" in line else 0):
                    raise InputError(
                        f"{place} ({str(error).splitlines()[0]}); restore it from a copy"
                    ) from None
                self.damage = f"{place}, so the study goes by the lines before it"
                return
            self._length += len(line)

    def _apply(self, event: AnyEvent) -> None:
        match event:
            case events.Launched():
                self.launches.append(event)
                self._heard = event.time
            case events.Planned():
                self.plan = event
            case TrialAdded():
                latency = self.latencies.get(network_key(event.knobs), math.nan)
                self.trials.append(Trial(**vars(event), latency=latency, updated=event.time))
            case events.LatenciesMeasured():
                kept = self.latencies if event.setting == self.latency_setting else {}
                self.latencies, self.latency_setting = kept | event.milliseconds, event.setting
                for trial in self.trials:
                    trial.latency = self.latencies.get(network_key(trial.knobs), math.nan)
            case events.EpochEnded() | events.StateChanged():
                trial, at = self.trials[event.trial], event.time
                trial.updated = at
                if event.metrics or (isinstance(event, events.StateChanged) and "hung" in event.result):
                    self.elapsed, self._heard = self.elapsed + max(0, at - self._heard), at
                if event.metrics:
                    for name, value in (event.metrics | {"time": at}).items():
                        trial.curve.setdefault(name, array("d")).append(math.nan if value is None else value)
                if isinstance(event, events.StateChanged):
                    trial.repeated_seconds += trial.seconds * (trial.state == "pruned")
                    trial.result, trial.state = event.result, event.state


@contextmanager
def locked(folder: Path, wait: float = 2) -> Iterator[None]:
    """The right to write a study's folder. The system takes it back from a driver that dies."""
    lock = FileLock(folder / LOCK, timeout=wait)
    try:
        lock.acquire()
    except Timeout:
        raise Busy(f"{folder} is in use by another `archlab run`; wait for it, or use another name") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def writing(folder: Path) -> Iterator[Record]:
    """The record of a `locked` folder, with whatever a killed driver left running marked as interrupted."""
    record = Record(folder)
    if record.damage:
        copy = shutil.copyfile(folder / FILE, folder / f"record-damaged-{time.time_ns()}.jsonl")
        shutil.rmtree(folder / "checkpoints", ignore_errors=True)  # they may be ahead of what is left
        record.damage += f"; all of it is kept as {copy.name}"
    descriptor = record._descriptor = os.open(folder / FILE, os.O_WRONLY | os.O_CREAT, 0o666)
    try:
        os.ftruncate(descriptor, record._length)
        record.interrupt_running()
        yield record
    finally:
        record._descriptor = None
        os.fsync(descriptor)
        os.close(descriptor)
