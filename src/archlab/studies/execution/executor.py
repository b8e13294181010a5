"""What runs a runner's jobs. Ray Tune does by default; the one here needs nothing but this process."""

import bdb
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Protocol

from archlab.errors import under
from archlab.files import DISK_FULL
from archlab.studies.definition import Study
from archlab.studies.execution import resources
from archlab.studies.execution.job import Job, Report
from archlab.studies.execution.runner import Runner
from archlab.trainers import devices


class Executor(Protocol):
    hardware: list[devices.Device]

    def run(self, runner: Runner) -> None:
        """Run jobs until the runner has none left."""


# Gives an executor that has been checked to be able to run the study's trials.
Connect = Callable[[Study, Callable[[str], None]], AbstractContextManager[Executor]]


@dataclass
class InProcess:
    """One trial at a time, with the threads and device that Ray would give it, and so with the same numbers."""

    hardware: list[devices.Device]
    threads: int = 1
    device: str = "cpu"

    def run(self, runner: Runner) -> None:
        while job := runner.next_job(slots=1, threads=self.threads):
            for report in self.reports(job, runner):
                if not runner.on_report(job.trial, report, max_share=1):
                    break

    def reports(self, job: Job, runner: Runner) -> Iterator[Report]:
        try:
            yield from job.run(runner.dataset, runner.artifacts, self.device)
        except bdb.BdbQuit:
            raise KeyboardInterrupt from None
        except Exception as error:
            if getattr(error, "errno", None) in DISK_FULL:  # which is no fault of the trial's
                raise
            yield Report.of_failure(error)


@contextmanager
def in_process(study: Study, note: Callable[[str], None]) -> Iterator[InProcess]:
    """The caller gets back its random state and its threads."""
    import torch

    from archlab.trainers.timing import using_threads

    with under("resources"):
        cards = devices.gpus()[:1] if study.spec.resources.gpus_per_trial != 0 and devices.has_gpu() else []
        machine = {"CPU": devices.usable_cores(), "GPU": len(cards)}
        slot = resources.choose_slot(study.spec.resources, [machine], study.resolved.trials, can_grow=False)
    [device] = hardware = cards or [devices.cpu()]
    if (precision := study.resolved.trainer.precision) not in ("auto", *device.precisions):
        note(resources.emulation("this machine", device.name, precision))
    with torch.random.fork_rng(range(len(cards))), using_threads(slot.cpus):
        yield InProcess(hardware, slot.cpus, "cuda" if cards else "cpu")
