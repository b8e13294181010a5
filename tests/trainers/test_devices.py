"""Runs with only PyTorch and pytest beside the training layers. With no GPU, graphs are emulated on the CPU."""

import gc
import threading
import warnings
import weakref

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from archlab import InputError, nets
from archlab.trainers import Recipe, batches, checkpoint, devices, faults, graphs, memory, selfcheck
from archlab.trainers.dataset import noise
from archlab.trainers.devices import Device
from archlab.trainers.loop import Training
from tests.trainers import fake_cuda

DIMS = nets.Dims((3, 16, 16), 10)
NET = nets.named("wrn-10-0.25", {"se": True, "dropout": "between"})
RECIPES = [
    Recipe(batch_size=4, epochs=2, precision="fp32", padding="zeros", clip_norm=5, start_scale=0.5),
    Recipe(
        batch_size=4, epochs=2, precision="fp16", optimizer="muon", crop="resized", normalize="pixel_mean"
    ),
    Recipe(batch_size=4, epochs=2, precision="bf16", optimizer="adam", lr=0.003, crop="none"),
]
HAS_GPU = torch.cuda.is_available()


@pytest.fixture
def device(monkeypatch):
    if not HAS_GPU:
        fake_cuda.with_graphs(monkeypatch)
    return "cuda" if HAS_GPU else "cpu"


def trained(recipe, device, graphed, network=NET):
    training = Training(network, recipe, noise(DIMS, 36), 0, device, graphed)
    for _ in range(recipe.epochs):
        list(training.epoch())
        training.evaluate(np.arange(6))
    return training


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.optimizer)
def test_a_graph_trains_as_eager_steps_do(recipe, device):
    eager, graphed = (trained(recipe, device, graphed) for graphed in (False, True))
    assert (graphed.graphs.problem, graphed.graphs.replays > 0) == ("", True)
    assert graphed.epoch_means()[0] == pytest.approx(eager.epoch_means()[0], rel=0.02 * HAS_GPU)
    assert HAS_GPU or checkpoint.weights(graphed) == checkpoint.weights(eager)


@pytest.mark.skipif(HAS_GPU, reason="it breaks the emulation")
@pytest.mark.parametrize(
    ("broken", "problem"),
    [
        ("tests.trainers.fake_cuda.Graph.replay", "away from the eager one"),
        ("torch.nn.utils.clip_grad_norm_", "capturing a step failed"),
    ],
)
def test_a_graph_that_fails_or_disagrees_is_dropped_and_leaves_no_trace(broken, problem, device, monkeypatch):
    monkeypatch.setattr(broken, lambda *_: torch.zeros(1).item())
    eager, graphed = (trained(RECIPES[0], device, graphed) for graphed in (False, True))
    assert problem in graphed.graphs.problem
    assert checkpoint.weights(graphed) == checkpoint.weights(eager)


def test_a_run_with_a_graph_is_freed_without_the_garbage_collector(device):
    gc.disable()
    try:
        training = trained(RECIPES[0], device, graphed=True)
        watched = [weakref.ref(part) for part in (training, training.graphs, training.model)]
        del training
        assert [each() for each in watched] == [None] * 3
    finally:
        gc.enable()


def test_nets_whose_python_changes_a_step_are_never_replayed():
    def replayable(name, **knobs):
        return graphs.can_replay(nets.named(name, knobs).build(DIMS))

    assert replayable("densenet-10-4")
    assert not replayable("densenet-10-4", save_memory=True)
    assert not replayable("nasnet", cells=1, filters=2)


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "muon"])
def test_a_step_that_overflows_in_fp16_is_skipped_and_the_next_ones_learn(optimizer, device):
    recipe = Recipe(batch_size=4, epochs=1, precision="fp16", optimizer=optimizer, clip_norm=2)
    training = Training(NET, recipe, noise(DIMS, 8), 0, device)
    training.scaler = torch.GradScaler(device, init_scale=2.0**40, backoff_factor=2.0**-32)
    start, steps = [weight.clone() for weight in training.model.parameters()], training.epoch()
    next(steps), next(steps)
    torch.testing.assert_close(list(training.model.parameters()), start)
    list(steps)
    assert all(tensor.isfinite().all() for tensor in training.tensors())
    assert not torch.equal(next(training.model.parameters()), start[0])


@pytest.mark.parametrize(("name", "knobs"), selfcheck.NETS, ids=[name for name, _ in selfcheck.NETS])
def test_every_familys_gradients_agree_with_float64(name, knobs, device):
    ok, detail = selfcheck.gradients(nets.named(name, knobs), Recipe(batch_size=32, precision="bf16"), device)
    assert ok, detail


def test_the_checks_cover_every_family_and_see_a_wrong_gradient(device, monkeypatch):
    assert {nets.named(*net).family for net in selfcheck.NETS} == nets.FAMILIES.keys()
    recipe, real = selfcheck.RECIPE.model_copy(update={"precision": "fp32"}), F.avg_pool2d
    assert selfcheck.resumes(recipe, device)[0]

    def misplaced(x, *arguments):  # right going forward, and a pixel off going back
        off = x.roll(1, 3) if x.dtype == torch.float32 else x
        return real(x.detach() + off - off.detach(), *arguments)

    monkeypatch.setattr(F, "avg_pool2d", misplaced)
    assert not selfcheck.gradients(nets.named("nasnet", {"cells": 1, "filters": 8}), recipe, device)[0]


@pytest.mark.parametrize("stride", [1, 2])
def test_nasnet_never_asks_for_a_padded_average_pool(stride):
    from archlab.nets.families.nasnet_cells import PaddedAveragePool

    x = torch.randn(2, 3, 5, 6).to(memory_format=torch.channels_last)
    found = PaddedAveragePool(stride)(x)
    torch.testing.assert_close(found, F.avg_pool2d(x, 3, stride, 1, count_include_pad=False))
    assert found.is_contiguous(memory_format=torch.channels_last)
    modules = nets.named("nasnet", {"cells": 1, "filters": 2, "auxiliary_weight": 1}).build(DIMS).modules()
    assert not any(module.padding for module in modules if isinstance(module, torch.nn.AvgPool2d))


@pytest.mark.parametrize(
    ("flags", "limit", "precision"),
    [
        ("avx2 avx512f", "", "fp32"),
        ("avx512f avx512_bf16", "", "bf16"),
        ("amx_bf16", "avx512_core_amx", "bf16"),
        ("avx512f avx512_bf16", "AVX2", "fp32"),
        ("avx512f avx512_bf16", "AVX512_CORE", "fp32"),
    ],
)
def test_a_cpu_takes_bf16_only_where_it_is_native(flags, limit, precision, monkeypatch):
    monkeypatch.setattr(devices, "_cpu_facts", lambda: f"model name\t: Some\nflags\t\t: fpu {flags}\n")
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", limit)
    assert devices.settle("auto", [devices.cpu()]) == precision


@pytest.mark.parametrize(
    ("majors", "precision"), [([9], "bf16"), ([7], "fp16"), ([8, 7], "fp16"), ([6], "fp32")]
)
def test_cards_take_the_fastest_precision_that_all_have(majors, precision, monkeypatch):
    fake_cuda.with_cards(monkeypatch, *majors)
    assert devices.settle("auto", devices.gpus()) == precision
    assert devices.settle("bf16", devices.gpus()) == "bf16"


def test_a_card_with_no_kernels_is_refused_in_pytorchs_words(monkeypatch):
    def fault():
        warnings.warn("Tesla V100 with CUDA capability sm_70 is not compatible", stacklevel=1)
        raise RuntimeError("CUDA error: no kernel image is available\nCompile with TORCH_USE_CUDA_DSA")

    fake_cuda.with_cards(monkeypatch, 7, fault=fault)
    with pytest.raises(
        InputError, match=r"sm_70 is not compatible CUDA error: no kernel image is available$"
    ):
        devices.gpus()


@pytest.mark.parametrize(
    ("error", "no_memory", "spoils"),
    [
        (torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB"), True, False),
        (RuntimeError("CUDA error: out of memory"), True, True),
        (
            RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
            True,
            True,
        ),
        (RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"), True, True),
        (RuntimeError("cuDNN error: CUDNN_STATUS_EXECUTION_FAILED"), False, True),
        (RuntimeError("CUDA error: an illegal memory access was encountered"), False, True),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), True, False),
        (ValueError("my code ran out of memory banks"), False, False),
    ],
)
def test_faults(error, no_memory, spoils):
    assert (faults.is_out_of_memory(error), faults.spoils_the_process(error)) == (no_memory, spoils)


def test_data_too_large_for_the_card_is_pinned_ahead_of_the_step_by_another_thread(device, monkeypatch):
    images, pinned, real = noise(DIMS, 40).images, [], torch.Tensor.pin_memory
    rows = np.split(np.random.default_rng(0).permutation(40), 10)

    def pin(tensor):
        pinned.append(threading.current_thread())
        return real(tensor) if HAS_GPU else tensor

    monkeypatch.setattr(torch.Tensor, "pin_memory", pin)
    reading = batches.prefetched(images, rows, torch.device(device))
    next(reading)
    reading.close()
    assert len(pinned) == 1 + batches.PREFETCHED
    assert threading.current_thread() not in pinned
    found = torch.cat(list(batches.prefetched(images, rows, torch.device(device))))
    assert np.array_equal(found.cpu(), images[np.concatenate(rows)])


def test_the_memory_estimate_follows_the_activations():
    cifar, wide = nets.Dims((3, 32, 32), 10), nets.named("wrn-28-10")

    def per_image(precision):
        return (
            memory.training_bytes(wide, cifar, 256, precision)
            - memory.training_bytes(wide, cifar, 128, precision)
        ) / 128

    by_hand = (
        2 * 2 * 8 * (160 * 32**2 + 320 * 16**2 + 640 * 8**2)
    )  # bytes, a BN and a conv input, 8 convs a stage
    assert per_image("bf16") == pytest.approx(memory.SLACK * by_hand, rel=0.05)
    assert per_image("fp32") == 2 * per_image("bf16")


def test_the_memory_of_a_net_that_reads_its_own_values_is_estimated_too():
    assert (
        memory.training_bytes(nets.named("regnet_x_400mf"), nets.Dims((3, 32, 32), 10), 128, "bf16") > 2**28
    )


def test_the_shares_of_a_card_leave_room_for_their_contexts(monkeypatch):
    limits, card = [], Device("T4", ("fp16", "fp32"), 16 * 2**30)
    monkeypatch.setattr(torch.cuda, "set_per_process_memory_fraction", limits.append)
    memory.confine(0.25, card)
    memory.confine(1, card)
    assert limits == [3 / 16, 1]
