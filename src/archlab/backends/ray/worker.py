"""The Ray Tune trainable. One worker runs trial after trial, with its imports and data kept."""

import dataclasses
import json
import os
import shutil
import socket
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import ray
from filelock import FileLock
from ray import tune

from archlab.backends.ray import checks, versions
from archlab.backends.ray.relay import Driver
from archlab.data import Dataset, cache_dir
from archlab.errors import InputError
from archlab.studies.execution.job import Report
from archlab.trainers import devices, faults

CHUNK_BYTES = 32 * 2**20


class Worker(tune.Trainable):
    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([config["bundle"]])

    def setup(self, config: dict[str, Any]) -> None:
        self.driver = Driver(config["driver"])
        self.node = checks.node_name(socket.gethostname(), ray.util.get_node_ip_address())
        # This node may have joined since the study began.
        self.driver.admit(self.node, versions.installed())
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.reports = self._run(new_config["trial"], new_config["bundle"].get("GPU", 0))
        return True

    def step(self) -> dict[str, str]:
        try:
            report = next(self.reports)
        except ray.exceptions.RayError:
            raise
        except Exception as error:
            report = _failure(error)
        return {"report": json.dumps(vars(report))}  # text, which Tune neither flattens nor averages

    def _run(self, trial: int, gpus: float) -> Iterator[Report]:
        if job := self.driver.job(trial):
            # Ray hides other trials' GPUs only from a trial that has one, so a trial with none must not look.
            kind = "cuda" if gpus else "cpu"
            try:
                device = devices.local(kind)
            except InputError as error:
                self.driver.refuse_gpu(self.node, error.message)
                raise
            if job.recipe.precision not in device.precisions:
                self.driver.emulates(self.node, device.name, job.recipe.precision)
            from archlab.trainers import memory, process

            process.dedicate(job.threads)
            if gpus:
                memory.confine(gpus, device)
            with suppress(OSError):  # so that a family's relative paths mean what they do on the driver
                os.chdir(self.driver.folder())
            reports = job.run(self.dataset, self.driver, kind)
            self.driver.begin(trial)
            yield from reports

    @cached_property
    def dataset(self) -> Dataset:
        """The driver's cache where this node can see it, or else a copy that is fetched once per node."""
        dataset, sizes = self.driver.dataset()
        if dataset.folder.is_dir():
            return dataset
        folder = cache_dir() / dataset.folder.name
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.fetch.lock"):
            if not folder.is_dir():
                partial = folder.with_name(f"{folder.name}.fetching")
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                for name, size in sizes.items():
                    with (partial / name).open("wb") as file:
                        for offset in range(0, size, CHUNK_BYTES):
                            file.write(self.driver.data_chunk(name, offset, CHUNK_BYTES))
                partial.rename(folder)
        return dataclasses.replace(dataset, folder=folder)


def _failure(error: Exception) -> Report:
    """A report of the error. One that spoils the process is raised, since Tune then reuses no worker."""
    report = Report.of_failure(error)
    if faults.spoils_the_process(error):
        kind = MemoryError if report.state == "out_of_memory" else RuntimeError
        raise kind(report.result["error"]) from None
    return report
