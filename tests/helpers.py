"""Small studies, and ways to run them."""

import math
import os
import random
import socket
import subprocess
import sys
import time
from contextlib import nullcontext
from types import SimpleNamespace

import psutil

from archlab import api
from archlab.nets import Dims
from archlab.studies.execution.job import Report
from archlab.studies.storage.record import Record
from archlab.trainers.devices import Device
from archlab.workflows.launching import locate
from archlab.workflows.run import run

DIGITS = Dims((1, 8, 8), 10)
TINY = {
    "data": {"source": "digits", "train_size": 128, "val_size": 200},
    "trainer": {"epochs": 3, "batch_size": 32},
}


def search(trials=4, space=None, **more):
    space = space or [{"family": "wrn", "depth": [10, 16], "k": [0.125, 0.25, 0.5]}]
    return {"name": "s", **TINY, "space": space, "search": {"trials": trials}} | more


def ablation(**design):
    design = design or {"vary": {"k": [0.5]}}
    return {
        "name": "a",
        **TINY,
        "ablation": {"baseline": {"family": "wrn", "depth": 10, "k": 0.25}, "seeds": 3} | design,
    }


class Studies:
    """Runs studies as `archlab.run` does, on another executor."""

    def __init__(self, connect):
        self.connect = connect

    def run(self, study, dir=None, set=(), small=False, quiet=False):
        with api._view(quiet) as view:
            return run(*locate(study, dir, set, small), self.connect, view, lambda _: [], "a test")


class Simulation(Studies):
    """An executor that trains nothing."""

    def __init__(self):
        super().__init__(lambda *_: nullcontext(SimpleNamespace(hardware=self.hardware, run=self.execute)))
        self.hardware = [Device("CPU", ("fp32",))]
        self.started = []
        self.epochs = 0

    def execute(self, runner):
        while job := runner.next_job(slots=1, threads=1):
            for report in self.reports(job, runner):
                if not runner.on_report(job.trial, report, max_share=4):
                    break

    def error(self, job, epoch):
        """Falls with size and epochs, with noise that depends on the network and the seed."""
        noise = random.Random(f"{job.network.name} {job.seed} {job.recipe.lr}").lognormvariate(0, 0.3)
        return min(90, 400 * noise / math.log(job.network.size(DIGITS).params) ** 1.5 * (1 + 1 / epoch))

    def latency(self, network, dims, *setting):
        return network.size(dims).convs / 10 + network.size(dims).macs / 1e7

    def reports(self, job, runner):
        self.started.append(job.trial)
        for epoch in range(1, job.recipe.epochs + 1):
            error = self.error(job, epoch)
            self.epochs += 1
            if isinstance(error, Report):
                yield error
                return
            metrics = {"train_loss": error / 40, "batch_error": error, "seconds": 1.0}
            metrics |= {"val_error": error} if len(runner.dataset.val) else {}
            if math.isnan(error):
                yield Report("diverged", epoch, metrics)
            elif epoch < job.recipe.epochs:
                yield Report("running", epoch, metrics)
            else:
                runner.artifacts.save_weights(job.trial, b"weights")
                yield Report("complete", epoch, metrics, {"test_error": error + 1})


def mlflow_runs(runs, name, uri=None):
    """A study's trial runs by number, and the client. Fails if a trial has two."""
    from archlab.backends.mlflow import store

    client = store.connect(runs, uri)
    found = client.search_runs([client.get_experiment_by_name(name).experiment_id], max_results=10_000)
    trials = [(int(run.data.tags["trial"]), run) for run in found if "trial" in run.data.tags]
    assert len(trials) == len(dict(trials))
    return dict(trials), client


def start(*arguments, prefix=(), **options):
    """The command line, as a user's shell would start it: MLflow goes quiet by itself when it sees pytest or CI."""
    plain = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST", "CI", "RAY_", "MLFLOW_"))}
    environment = plain | options.pop("env", {})
    command = [*prefix, sys.executable, "-m", "archlab", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(command, env=environment, text=True, start_new_session=True, **pipes | options)


def cli(*arguments, **options):
    """Exit status and output."""
    process = start(*arguments, **options)
    try:
        output, _ = process.communicate(timeout=300)
    finally:
        process.kill()
    return process.returncode, output


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def trials_of(folder):
    return Record(folder).trials


def alive(processes):
    def running(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(running, processes))
