"""Through the Python API, on real Ray."""

import os
import re
import time
from pathlib import Path

import numpy as np
import pytest
import ray
import torch
from torch import nn

import archlab
from archlab import nets
from archlab.backends.ray.connection import connected
from tests.helpers import ablation

SMALLEST = {
    "wrn": {"depth": 10, "k": 0.5, "se": True, "stochastic_depth": 0.1},
    "resnet": {"depth": 8, "k": 0.5},
    "resnext": {"depth": 11, "k": 0.125, "cardinality": 2, "group_width": 4},
    "densenet": {"depth": 10, "growth_rate": 8, "bottleneck": True, "save_memory": True},
    "dpn": {"depth": 11, "k": 0.25, "cardinality": 2, "growth_rate": 4},
    "nasnet": {"cells": 1, "filters": 4, "drop_path": 0.1, "auxiliary_weight": 0.4},
    "capsnet": {"channels": 16, "primary_capsules": 4},
    "torchvision": {"model": "shufflenet_v2_x0_5", "trainer.recipe": "sgd", "trainer.lr": 0.03},
}


@pytest.fixture(scope="module", autouse=True)
def callers_own_ray():
    with connected(None):
        yield


def test_every_family_learns_real_images(runs):
    def perceptron(shape, classes, *, width=32):
        return nn.Sequential(
            nn.Flatten(),
            nn.Linear(shape[0] * shape[1] * shape[2], width),
            nn.ReLU(),
            nn.Linear(width, classes),
        )

    assert set(SMALLEST) == set(nets.FAMILIES)
    space = [{"family": name, **knobs} for name, knobs in SMALLEST.items()] + [{"family": perceptron}]
    study = {
        "data": {"source": "digits", "train_size": 960},
        "space": space,
        "diagnostics": ["train_error", "responses"],
    }
    study |= {
        "trainer": {"epochs": 4, "batch_size": 32, "crop": "none"},
        "search": {"trials": 9, "pruner": "none"},
    }
    trials = archlab.run(study, dir=runs).trials
    assert set(trials["family"]) == {*SMALLEST, "perceptron"}
    assert (trials["test_error"] < np.where(trials["family"] == "torchvision", 55, 25)).all(), trials[
        ["model", "state", "test_error"]
    ]
    assert ray.is_initialized()


def test_the_documented_own_family_runs(runs):
    study = Path(__file__).parents[2] / "examples" / "own_family" / "study.yaml"
    assert archlab.run(study, dir=runs, set={"search.trials": 3}).front["val_error"].min() < 45


def test_a_crash_and_a_dying_worker_cost_only_their_own_trials(runs, tmp_path, monkeypatch):
    marker = tmp_path / "died"

    def fragile(shape, classes, *, fault="none"):
        class Net(nn.Linear):
            def forward(self, images):
                if len(images) > 3 and fault == "raises":
                    raise ArithmeticError("no good")
                if len(images) > 3 and fault == "dies once" and not marker.exists():
                    marker.touch()
                    os._exit(1)
                if len(images) > 3 and fault == "no memory":
                    raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")
                return super().forward(images.flatten(1))

        return Net(int(Path("inputs.txt").read_text()), classes)

    monkeypatch.chdir(tmp_path)
    Path("inputs.txt").write_text("64")
    space = {"family": fragile, "fault": ["none", "raises", "dies once", "no memory"]}
    trials = archlab.run(
        {"data": "digits", "trainer": {"epochs": 2}, "space": space}, dir=runs
    ).trials.set_index("fault")
    assert trials["state"].to_dict() == {
        "none": "complete",
        "raises": "failed",
        "dies once": "complete",
        "no memory": "failed",
    }
    assert re.match("out of memory at batch size.*CUBLAS", trials.loc["no memory", "failure"])
    assert trials.loc["raises", "failure"] == "ArithmeticError: no good"
    assert trials.loc["dies once", "val_error"] == trials.loc["none", "val_error"]
    assert marker.exists()


def test_a_trial_that_hangs_is_started_again(runs, tmp_path):
    marker = tmp_path / "hung"

    class Net(nn.Linear):
        def __init__(self, shape, classes):
            super().__init__(64, classes)

        def forward(self, images):
            if len(images) > 3 and not marker.exists():
                marker.touch()
                time.sleep(1000)
            return super().forward(images.flatten(1))

    study = {"data": "digits", "trainer": {"epochs": 2}, "space": {"family": Net}}
    results = archlab.run(study | {"resources": {"hang_seconds": 20, "checkpoint_seconds": 1}}, dir=runs)
    assert (list(results.trials["state"]), marker.exists()) == (["complete"], True)


def test_in_this_process_a_study_has_the_same_numbers_and_leaves_the_caller_as_it_was(runs):
    before = torch.get_rng_state(), torch.get_num_threads()
    study = ablation(vary={"dropout": ["between"]}, seeds=2) | {"resources": {"cpus_per_trial": 1}}
    on_ray, here = (archlab.run(study | {"name": str(x)}, dir=runs, in_process=x) for x in (False, True))
    assert here.curves.drop(columns="seconds").equals(on_ray.curves.drop(columns="seconds"))
    assert torch.equal(before[0], torch.get_rng_state())
    assert before[1] == torch.get_num_threads()
