"""Runs a schedule against the record: which trial starts next, and what each report means."""

import re
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from archlab.data import Dataset
from archlab.errors import StudyError
from archlab.studies.definition import Study
from archlab.studies.execution.job import Job, Report
from archlab.studies.execution.watchdog import Watchdog
from archlab.studies.schedules.base import Schedule
from archlab.studies.storage import ArtifactStore, Record, Trial
from archlab.studies.storage.events import EpochEnded, Metrics, State

MAX_LOSSES = 4  # of a trial's worker with no epoch gained in between
SAME_ERRORS = 3


@dataclass
class Runner:
    """A trial takes one of the executor's slots, or more (its `share`) after running out of memory."""

    study: Study
    dataset: Dataset
    record: Record
    schedule: Schedule
    left: int  # the most trials that have yet to end
    note: Callable[[str], None]
    ended: Callable[[Trial], None]
    interrupted: threading.Event

    def __post_init__(self) -> None:
        self.artifacts = ArtifactStore(self.record)
        self.waiting = deque(trial for trial in self.record.trials if not trial.ended)
        self.running: dict[int, Job] = {}
        self.shares: dict[int, int] = {}
        self.losses: Counter[int] = Counter()
        resources = self.study.spec.resources
        self.watchdog = Watchdog(resources.hang_seconds, resources.checkpoint_seconds)
        self.began = time.monotonic() - self.record.elapsed
        # None once any trial has ended otherwise.
        self.failures: list[Trial] | None = None if any(t.settled for t in self.record.trials) else []

    @property
    def time_spent(self) -> float:
        """As a share of a search's `hours`."""
        return self.study.spec.search.share_of_hours(self.record.elapsed)

    def share(self, number: int) -> int:
        return self.shares.get(number, 1)

    def next_job(self, slots: int, threads: int) -> Job | None:
        """A job that fits beside the running ones. With none running, None means that the study is done."""
        if self.interrupted.is_set():
            raise KeyboardInterrupt
        if self._all_failing() or self.time_spent >= 1:
            return None
        needed = self.share(self.waiting[0].number) if self.waiting else 1
        if self.running and sum(map(self.share, self.running)) + needed > slots:
            return None
        if (trial := self.waiting.popleft() if self.waiting else self.schedule.next_trial()) is None:
            return None
        if trial.state != "running":
            self.record.set_state(trial, "running")
        spec, candidate = self.study.spec, self.study.resolver.resolve(trial.knobs)
        recipe = candidate.recipe.model_copy(update={"precision": self.study.resolved.trainer.precision})
        options = threads, spec.resources.checkpoint_seconds, spec.resources.cuda_graphs
        job = Job(trial.number, candidate.network, recipe, trial.seed, spec.task, spec.diagnostics, *options)
        self.watchdog.forget(trial.number)
        return self.running.setdefault(trial.number, job)

    def on_report(self, number: int, report: Report, max_share: int) -> bool:
        """Record a trial's report, and say whether it goes on."""
        trial = self.record.trials[number]
        self.watchdog.hear(number)
        # A resumed trial repeats the epochs since its checkpoint.
        metrics = report.metrics if report.epoch > trial.epochs else None
        if report.state == "out_of_memory":
            self.on_out_of_memory(number, report.result["error"], max_share)
        elif report.state != "running":
            self._end(trial, report.state, metrics, **report.result)
        elif metrics:
            self.losses.pop(number, None)
            self.record.append(EpochEnded(trial=number, metrics=metrics))
            if self.schedule.should_stop(trial):
                self._end(trial, "pruned", **report.result)
        if self.time_spent >= 1 and number in self.running:
            self.record.set_state(trial, "interrupted")
            del self.running[number]
        return number in self.running

    def on_out_of_memory(self, number: int, error: str, max_share: int) -> None:
        trial = self.record.trials[number]
        if self.share(number) >= max_share:
            batch = self.running[number].recipe.batch_for(len(self.dataset.train))
            self._end(trial, "failed", error=f"out of memory at batch size {batch}: {error}")
        else:
            self.shares[number] = min(2 * self.share(number), max_share)
            self._retry(trial, f"ran out of memory, and restarts with {self.share(number)} times the share")

    def on_lost(self, number: int, error: str, own_fault: bool) -> None:
        """The trial's worker died. Losing a whole node is never held against a trial."""
        trial = self.record.trials[number]
        self.losses[number] += own_fault
        if self.losses[number] > MAX_LOSSES:
            self._end(trial, "failed", error=f"its worker died {self.losses[number]} times: {error}")
        else:
            self._retry(trial, "lost its worker, and goes on from its last checkpoint")

    def hung(self) -> list[int]:
        """The running trials whose workers the executor should stop."""
        out_of_time = self.study.spec.search.share_of_hours(time.monotonic() - self.began) >= 1
        return [number for number in self.running if self.watchdog.is_overdue(number, out_of_time)]

    def on_hung(self, number: int) -> None:
        trial = self.record.trials[number]
        self.watchdog.hangs[number] += 1
        self.record.set_state(trial, "interrupted", hung=True)
        if self.time_spent >= 1:
            self._retry(trial, "gave no sign of life at the end of the search's hours, and was stopped")
        elif self.watchdog.hangs[number] == 1:
            self._retry(trial, "seems to hang, and goes on from its last checkpoint")
        else:
            self._end(
                trial, "failed", error="it hung twice; if it is only slow, raise resources.hang_seconds"
            )

    def _retry(self, trial: Trial, why: str) -> None:
        del self.running[trial.number]
        self.waiting.append(trial)
        self.note(f"trial {trial.number} ({trial.model}) {why}")

    def _end(self, trial: Trial, state: State, metrics: Metrics | None = None, **result: Any) -> None:
        self.record.set_state(trial, state, metrics, **result)
        del self.running[trial.number]
        self.schedule.ended(trial)
        self.failures = [*self.failures, trial] if state == "failed" and self.failures is not None else None
        self.ended(trial)

    def _all_failing(self) -> bool:
        """While every trial so far has failed alike, start no more; stop if the running ones fail too."""
        failures = self.failures or []
        if len(failures) < SAME_ERRORS or len({re.sub(r"\d+", "", t.result["error"]) for t in failures}) > 1:
            return False
        if any(self.record.trials[number].epochs > failures[0].epochs for number in self.running):
            return False
        if not self.running:
            detail = failures[0].result.get("traceback") or failures[0].result["error"]
            raise StudyError(
                f"all {len(failures)} trials failed with the same error, so the study stopped:\n{detail}"
            )
        return True
