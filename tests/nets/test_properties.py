"""What must hold for any description of any family, on any input."""

import copy
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings, strategies as st
from safetensors.torch import load, save
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from archlab.nets import Dims, family
from archlab.tasks.classification import TASK

EXAMPLES = Path(__file__).parents[2] / "examples" / "own_family"
OWN = "separable.py:separable_net"


def one_of(*values):
    return st.sampled_from(values)


SMALL = st.integers(1, 6)
K = one_of(0.125, 0.2, 0.25, 0.4, 0.75)
STEM = {"stem_stride": one_of(None, 1, 2, 4)}
DROPOUT = {"dropout": one_of("none", "between", "before", "after", "head")}
RESIDUAL = {"k": K, "se": st.booleans(), "stochastic_depth": one_of(0, 0.3), **DROPOUT, **STEM}
GROUPED = {
    "depth": one_of(11, 20),
    "cardinality": SMALL,
    "group_width": SMALL,
    **RESIDUAL,
    "k": st.floats(0.02, 0.2),
}
RESNET = {
    "shortcut": one_of("identity", "none", "scale", "exclusive_gate", "shortcut_gate", "conv", "dropout"),
    "projection": one_of("A", "B", "C"),
    "activation": one_of("original", "bn_after_add", "relu_before_add", "relu_pre", "full_pre"),
    "stride_on": one_of("first", "3x3"),
    **RESIDUAL,
}
SPACES = {
    "wrn": {
        "block": st.lists(one_of(1, 3, 5), min_size=1, max_size=3).map(str),
        "l": st.integers(1, 3),
        "blocks": st.integers(1, 3),
        **RESIDUAL,
    },
    "resnet": {"block": one_of("single", "basic", "bottleneck"), "depth": one_of(20), **RESNET},
    "resnet imagenet": {
        "layout": one_of("imagenet"),
        "depth": one_of(18),
        **RESNET,
        "k": one_of(0.05, 0.125),
    },
    "resnext": GROUPED,
    "dpn": {"growth_rate": SMALL, **GROUPED},
    "densenet": {
        **STEM,
        "bottleneck": st.booleans(),
        "depth": one_of(10, 16),
        "growth_rate": SMALL,
        "compression": one_of(None, 0.3, 1),
        "save_memory": st.booleans(),
        "dropout": DROPOUT["dropout"] | one_of("every_conv"),
    },
    "nasnet": {
        **STEM,
        "layout": one_of("cifar", "imagenet"),
        "cells": one_of(1),
        "filters": st.integers(2, 5),
        "stem": one_of(None, 3, 4),
        "skip_reduction": st.booleans(),
        "auxiliary_weight": one_of(0, 0.4),
    },
    "capsnet": {
        **STEM,
        "channels": SMALL,
        "kernel": one_of(None, 1, 2),
        "primary_capsules": SMALL,
        "decoder": st.booleans(),
    },
    OWN: {"width": SMALL, "blocks": SMALL, "kernel": one_of(1, 3, 5), "activation": one_of("relu", "gelu")},
}
SHAPES = one_of((1, 8, 8)) | st.tuples(st.integers(1, 4), st.integers(5, 19), st.integers(5, 19))
TASKS = st.builds(Dims, SHAPES, st.integers(2, 5))


def quick(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)


def draw(data, space):
    net = family(space.split()[0], EXAMPLES).parse(data.draw(st.fixed_dictionaries(SPACES[space])))
    torch.manual_seed(0)
    return net, data.draw(TASKS)


def step(model, dims, dtype=torch.float32):
    """A forward and backward pass on a fixed batch; the float64 reference runs in the default layout."""
    layout = model.memory_format if dtype == torch.float32 else torch.contiguous_format
    generator = torch.Generator().manual_seed(1)
    x, y = torch.randn(6, *dims.shape, generator=generator), torch.arange(6) % dims.classes
    model.to(dtype, memory_format=layout)
    loss, _ = TASK.loss(model, x.to(dtype, memory_format=layout), y, 0.1, 0.5)
    loss.backward()
    return loss


@pytest.mark.parametrize("space", SPACES)
def test_counts_equal_the_built_modules(space):
    @quick(2 if space == "nasnet" else 10)
    @given(st.data())
    def check(data):
        net, dims = draw(data, space)
        model = net.build(dims)
        with FlopCounterMode(display=False) as counter, torch.no_grad():
            model.eval()(torch.zeros(1, *dims.shape), torch.tensor([0]))
        size = net.size(dims)
        assert size.params == sum(parameter.numel() for parameter in model.parameters())
        assert size.macs == counter.get_total_flops() // 2
        assert size.convs == sum(isinstance(module, nn.Conv2d) for module in model.modules())
        assert type(net).parse(net.knobs()) == net

        step(model.train(), dims)
        assert model(torch.zeros(2, *dims.shape)).shape == (2, dims.classes)
        assert all(parameter.grad is not None for parameter in model.parameters())

    check()


def smoothed(model):
    """Without ReLU's kink, where rounding alone can switch a unit on and so change every gradient."""
    for parent in model.modules():
        for name, child in parent.named_children():
            if isinstance(child, nn.ReLU):
                parent.add_module(name, nn.Softplus())
    return model


@pytest.mark.parametrize("threads", [1, 2], indirect=True)
@pytest.mark.parametrize("space", SPACES)
def test_gradients_equal_those_in_float64(space, threads):
    examples = 12 if threads == 1 else 3  # two threads crawl on a busy machine

    @quick(2 if space == "nasnet" else examples)
    @given(st.data())
    def check(data):
        net, dims = draw(data, space)
        still = {"dropout_rate", "stochastic_depth", "shortcut_dropout", "drop_path"} & vars(net).keys()
        model = smoothed(type(net).parse(net.knobs() | dict.fromkeys(still, 0)).build(dims))
        reference = copy.deepcopy(model)
        step(model, dims)
        step(reference, dims, torch.float64)
        floor = 1e-5 * max(parameter.grad.norm() for parameter in reference.parameters())
        for (name, got), wanted in zip(model.named_parameters(), reference.parameters(), strict=True):
            assert (got.grad - wanted.grad).norm() <= 1e-2 * wanted.grad.norm() + floor, name

    check()


@pytest.mark.parametrize("space", SPACES)
def test_modules_are_seeded_saveable_and_run_in_bfloat16(space):
    @quick(2)
    @given(st.data())
    def check(data):
        net, dims = draw(data, space)
        losses = []
        for _ in range(2):
            torch.manual_seed(3)
            model = net.build(dims)
            with torch.autocast("cpu", torch.bfloat16):
                losses.append(step(model, dims))
        assert losses[0].isfinite()
        assert losses[0] == losses[1]
        state = {key: value.contiguous() for key, value in model.state_dict().items()}
        net.build(dims).load_state_dict(load(save(state)))

    check()
