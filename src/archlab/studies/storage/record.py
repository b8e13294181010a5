"""The record: an append-only log of what happened in a study. Everything else is derived from it."""

import math
import os
import time
from array import array
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout
from pydantic_core import from_json, to_json

from archlab.errors import InputError
from archlab.search_space.candidates import model_knobs

FILE = "record.jsonl"
LOCK = ".lock"

State = Literal["running", "complete", "pruned", "diverged", "failed", "interrupted"]
ENDED = ("complete", "pruned", "diverged", "failed")
Metrics = Mapping[str, float | None]


class Busy(InputError):
    """Another driver is writing this study."""


@dataclass(eq=False)
class Trial:
    number: int
    model: str
    knobs: dict[str, Any]
    seed: int
    planned_epochs: int
    params: int
    macs: int
    convs: int
    entry: int | None = None  # of the space
    arm: str | None = None
    tunes: str | None = None  # the arm whose learning rate this run helps to choose
    latency: float = math.nan  # in milliseconds
    started: float = 0.0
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
        return self.state in ENDED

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
    return " ".join(
        [knobs["family"], *(f"{knob}={value}" for knob, value in sorted(model_knobs(knobs).items()))]
    )


class Record:
    """What a folder's log holds. Inside `writing`, the methods that change it also append to the log."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.trials: list[Trial] = []
        self.launches: list[dict[str, Any]] = []
        self.latencies: dict[str, float] = {}  # by `network_key`
        self.latency_setting = ""  # the device and batch size that they are for
        self.elapsed = 0.0  # seconds from each launch to the last that it heard from a trial
        self._heard = 0.0
        self._descriptor: int | None = None
        self._length = 0  # of the whole lines
        if (folder / FILE).exists():
            with (folder / FILE).open("rb") as log:
                for number, line in enumerate(log, 1):
                    if line.endswith(b"\n"):  # a crash or a full disk can cut the last line short
                        self._replay(line, number)
                        self._length += len(line)

    @property
    def settled(self) -> int:
        """How many trials will not run again. A failed one may."""
        return sum(trial.ended and trial.state != "failed" for trial in self.trials)

    def launch(self, **facts: Any) -> None:
        self._append("launch", **facts)

    def add(self, **fields: Any) -> Trial:
        self._append("trial", number=len(self.trials), **fields)
        return self.trials[-1]

    def add_epoch(self, trial: Trial, metrics: Metrics) -> None:
        self._append("epoch", trial=trial.number, metrics=metrics)

    def set_state(self, trial: Trial, state: State, metrics: Metrics | None = None, **result: Any) -> None:
        """`metrics` are those of a last epoch, written in the same line so that neither stands alone."""
        self._append("state", trial=trial.number, state=state, metrics=metrics, result=result)

    def add_latencies(self, setting: str, milliseconds: dict[str, float]) -> None:
        """These replace any that were measured in another setting."""
        self._append("latency", setting=setting, milliseconds=milliseconds)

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

    def _append(self, event: str, **fields: Any) -> None:
        assert self._descriptor is not None, "the record is open for reading only"
        line = to_json({"event": event, "time": round(time.time(), 3), **fields}, inf_nan_mode="null") + b"\n"
        written = 0
        while written < len(line):
            written += os.pwrite(self._descriptor, line[written:], self._length + written)
        self._length += written
        self._apply(from_json(line))

    def _replay(self, line: bytes, number: int) -> None:
        try:
            self._apply(from_json(line))
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(
                f"{self.folder / FILE}:{number} is damaged ({error}); restore it from a copy"
            ) from None

    def _apply(self, event: dict[str, Any]) -> None:
        kind, at = event.pop("event"), event.pop("time")
        if kind == "launch":
            self.launches.append({"time": at, **event})
            self._heard = at
            return
        if kind == "trial":
            latency = self.latencies.get(network_key(event["knobs"]), math.nan)
            self.trials.append(Trial(**event, latency=latency, started=at, updated=at))
            return
        if kind == "latency":
            kept = self.latencies if event["setting"] == self.latency_setting else {}
            self.latencies, self.latency_setting = kept | event["milliseconds"], event["setting"]
            for trial in self.trials:
                trial.latency = self.latencies.get(network_key(trial.knobs), math.nan)
            return
        trial = self.trials[event["trial"]]
        trial.updated = at
        if event["metrics"]:
            self.elapsed, self._heard = self.elapsed + max(0, at - self._heard), at
            for name, value in (event["metrics"] | {"time": at}).items():
                trial.curve.setdefault(name, array("d")).append(math.nan if value is None else value)
        if kind == "state":
            trial.repeated_seconds += trial.seconds * (trial.state == "pruned")
            trial.result, trial.state = event["result"], event["state"]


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
    descriptor = record._descriptor = os.open(folder / FILE, os.O_WRONLY | os.O_CREAT, 0o666)
    try:
        os.ftruncate(descriptor, record._length)
        record.interrupt_running()
        yield record
    finally:
        record._descriptor = None
        os.fsync(descriptor)
        os.close(descriptor)
