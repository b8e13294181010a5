"""Runs with only PyTorch and pytest installed beside the training layers. The GPU tests skip without one."""

import sys

import pytest
import torch
from torch._subclasses import FakeTensorMode

from archlab import nets
from archlab.trainers import Recipe, checkpoint, memory
from archlab.trainers.loop import Training
from archlab.trainers.source import noise

TASK = nets.Task((3, 16, 16), 10)
NET = nets.named("wrn-10-1", {"se": True})
RECIPES = [
    Recipe(batch_size=32, epochs=2, padding="zeros", clip_norm=5),
    Recipe(batch_size=32, epochs=2, optimizer="muon", crop="resized", normalize="pixel_mean"),
    Recipe(batch_size=32, epochs=2, optimizer="adam", lr=0.003, crop="none", normalize="zca"),
]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.optimizer)
def test_an_epoch_stays_on_its_device_and_never_reads_a_value(recipe, monkeypatch):
    """Fake tensors refuse to mix devices, and have no values for the host to wait for."""
    with monkeypatch.context() as setting_up:
        setting_up.setattr(torch.Tensor, "any", lambda _: True)
        training = Training(NET, recipe, noise(TASK, 64), 0, "meta")
    for name in ("sgd", "adam"):  # torch's fused kernels exist for real devices only
        monkeypatch.setattr(
            sys.modules[f"torch.optim.{name}"], "_device_dtype_check_for_fused", lambda _: None
        )
        monkeypatch.setattr(torch, f"_fused_{name}_", lambda *_, **__: None)
    with FakeTensorMode(allow_non_fake_inputs=True):
        list(training.epoch())
    assert training.step == 2
    assert {weight.grad.device.type for weight in training.model.parameters()} == {"meta"}


def test_the_memory_estimate_follows_the_activations():
    cifar, wide = nets.Task((3, 32, 32), 10), nets.named("wrn-28-10")
    per_image = (memory.training_bytes(wide, cifar, 256) - memory.training_bytes(wide, cifar, 128)) / 128
    by_hand = (
        2 * 2 * 8 * (160 * 32**2 + 320 * 16**2 + 640 * 8**2)
    )  # bytes, a BN and a conv input, 8 convs a stage
    assert per_image == pytest.approx(memory.SLACK * by_hand, rel=0.05)


@needs_gpu
@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.optimizer)
def test_a_gpu_trains_as_the_cpu_does_and_resumes(recipe):
    source = noise(TASK, 512)
    cpu, gpu, resumed = (Training(NET, recipe, source, 0, device) for device in ("cpu", "cuda", "cuda"))
    for training in (cpu, gpu):
        list(training.epoch())
    assert gpu.epoch_means()[0] == pytest.approx(cpu.epoch_means()[0], rel=0.03)
    checkpoint.restore(resumed, checkpoint.save(gpu))
    for training in (gpu, resumed):
        list(training.epoch())
    assert resumed.epoch_means()[0] == pytest.approx(gpu.epoch_means()[0], rel=0.01)


@needs_gpu
def test_a_graph_trains_as_eager_steps_do():
    source = noise(TASK, 1024)
    eager, graphed = (Training(NET, RECIPES[0], source, 0, "cuda", graphs) for graphs in (False, True))
    for training in (eager, graphed, eager, graphed):
        list(training.epoch())
        training.evaluate(source.train)
    assert graphed.graphed.graph is not None
    assert graphed.epoch_means()[0] == pytest.approx(eager.epoch_means()[0], rel=0.01)
