"""Parsing, names and identities: everything that happens before a module exists."""

import subprocess
import sys
import time

import pytest

from archlab.errors import InputError
from archlab.nets import FAMILIES, Dims, family, named

DIMS = Dims((3, 32, 32), 10)
WRN = family("wrn")


@pytest.mark.parametrize("text", ["B(3,1)", "b(3, 1)", "3,1", "(3,1)", [3, 1]])
def test_a_block_is_read_however_it_is_written(text):
    assert WRN.check_knob("block", text) == "B(3,1)"


def test_choices_take_any_case_and_null():
    assert family("WRN") is WRN
    assert WRN.check_knob("dropout", "Between") == "between"
    assert WRN.check_knob("dropout", None) == "none"
    assert family("resnet").check_knob("projection", "b") == "B"
    assert family("resnet").check_knob("stride_on", None) is None


@pytest.mark.parametrize(
    ("knob", "value", "fix"),
    [
        ("depth", 10**9, "less than or equal to 10000"),
        ("depth", True, "not a number"),
        ("depth", 16.5, "integer"),
        ("k", 0, "greater than 0"),
        ("k", float("nan"), "not valid"),
        ("block", "B(3,2)", "odd sizes"),
        ("block", "B(3,999)", "odd sizes"),
        ("block", "B(3", "kernel sizes"),
        ("block", "B(3,,3)", "kernel sizes"),
        ("dropout", 0.3, "'between'"),
        ("dropout_rate", 1, "less than 1"),
    ],
)
def test_a_bad_value_is_refused_alone_and_in_a_network(knob, value, fix):
    for attempt in lambda: WRN.check_knob(knob, value), lambda: WRN.parse({knob: value}):
        with pytest.raises(InputError, match=fix) as caught:
            attempt()
        assert caught.value.where == (knob,)


def test_a_misspelt_knob_gets_its_likely_spelling():
    with pytest.raises(InputError, match="did you mean 'depth'"):
        WRN.parse({"dept": 16})


@pytest.mark.parametrize(
    ("name", "knobs", "message"),
    [
        ("wrn", {"depth": 20}, "a WRN with l=2 has depth 6n+4, so 20 can't be built; use 16 or 22"),
        ("wrn", {"depth": 16, "l": 3}, "9n+4, so 16 can't be built; use 13 or 22"),
        ("wrn", {"depth": 4}, "use 10"),
        ("wrn", {"depth": 1}, "use 10"),
        ("resnext", {"depth": 28}, "use 20 or 29"),
        ("densenet", {"depth": 43, "bottleneck": True}, "use 40 or 46"),
        ("resnet", {"layout": "imagenet"}, "use one of 18, 34, 50, 101, 152, 200"),
        ("dpn", {"depth": 30}, "use 29 or 38"),
    ],
)
def test_an_impossible_depth_names_the_nearest_ones(name, knobs, message):
    with pytest.raises(InputError) as caught:
        named(name, knobs)
    assert caught.value.message.endswith(message)
    assert caught.value.where == ("depth",)


@pytest.mark.parametrize(
    ("name", "fix"),
    [
        ("wrm", "'wrn'"),
        ("alexnt", "'alexnet'"),
        ("nasnet-a-6@770", "768 or 792"),
        ("net.py", "net.py:my_net"),
    ],
)
def test_an_unknown_name_gets_a_fix(name, fix):
    with pytest.raises(InputError, match=fix):
        named(name)


def test_inactive_knobs_are_ignored():
    assert WRN.is_active("l", {})
    assert not WRN.is_active("l", {"block": "B(3,1)"})
    assert not WRN.is_active("depth", {"blocks": 2})
    assert not WRN.is_active("dropout_rate", {})
    net = WRN.parse({"block": "B(3,1)", "l": 4, "blocks": 2, "depth": 21, "dropout_rate": 0.1})
    assert net == WRN.parse({"block": "B(3,1)", "blocks": 2})
    assert not {"l", "depth", "dropout_rate"} & net.knobs().keys()


@pytest.mark.parametrize("cls", FAMILIES.values())
def test_every_knob_is_described_and_has_a_valid_default(cls):
    for knob, field in cls.model_fields.items():
        assert field.description, knob
        assert repr(cls.check_knob(knob, field.default)) == repr(field.default)


@pytest.mark.parametrize(
    ("name", "one", "other"),
    [
        ("wrn", {"k": 1}, {"k": 1.005}),
        ("wrn", {}, {"dropout": "between", "dropout_rate": 0}),
        ("wrn", {"l": 1}, {"l": 1, "dropout": "between"}),
        ("wrn", {"l": 3, "depth": 22}, {"block": "B(3,3,3)", "depth": 22}),
        ("wrn", {"depth": 22}, {"blocks": 3}),
        ("densenet", {}, {"save_memory": True}),
        ("densenet", {"bottleneck": True}, {"bottleneck": True, "compression": 0.5, "stem": 24}),
        ("resnet", {"shortcut": "conv"}, {"projection": "C"}),
        ("resnet", {"shortcut": "none"}, {"shortcut": "scale", "shortcut_scale": 0}),
        ("resnet", {}, {"shortcut": "scale", "shortcut_scale": 1}),
        ("nasnet", {}, {"stem": 96}),
        ("capsnet", {}, {"kernel": 9}),
    ],
)
def test_one_network_has_one_identity(name, one, other):
    assert named(name, one).identity(DIMS) == named(name, other).identity(DIMS)


def test_different_networks_have_different_identities_and_names():
    nets = [named(name) for name in FAMILIES]
    nets += [named("wrn", {"dropout": place}) for place in ("between", "before", "after", "head")]
    nets += [named("wrn", {"dropout": "head", "dropout_rate": 0.1}), named("wrn", {"stochastic_depth": 0.5})]
    nets += [named("wrn-40-2", {"l": l}) for l in (1, 2, 3, 4)]
    nets += [named("resnet", {"activation": order}) for order in ("bn_after_add", "relu_pre", "full_pre")]
    nets += [named("resnet", {"shortcut": "exclusive_gate", "gate_bias": bias}) for bias in (0, -6)]
    nets += [named("resnet", {"depth": 164, "block": block}) for block in ("single", "basic", "bottleneck")]
    nets += [named("resnet", {"depth": 50, "layout": layout}) for layout in ("cifar", "imagenet")]
    nets += [named("densenet-bc-40-12", {"compression": share}) for share in (0.25, 0.5, 1)]
    assert len({net.identity(DIMS) for net in nets}) == len({net.name for net in nets}) == len(nets)


@pytest.mark.parametrize(
    ("name", "knobs", "side"),
    [
        ("densenet-40-12", {"family": "densenet", "depth": 40, "growth_rate": 12}, 32),
        ("densenet-bc-100-12", {"family": "densenet", "depth": 100, "bottleneck": True}, 32),
        ("wrn-34-3", {"family": "wrn", "depth": 34, "k": 3}, 32),
        ("wrn-16-0.5-B(3,1)", {"family": "wrn", "k": 0.5, "block": "3,1"}, 32),
        ("wrn-34-2-imagenet", {"family": "resnet", "layout": "imagenet", "depth": 34, "k": 2}, 224),
        ("wrn-50-2", {"family": "resnet", "layout": "imagenet", "depth": 50, "inner_k": 2}, 224),
        (
            "preact200",
            {"family": "resnet", "layout": "imagenet", "depth": 200, "activation": "full_pre"},
            224,
        ),
        ("resnet-50-cifar", {"family": "resnet", "depth": 50}, 32),
        ("resnet-110-single", {"family": "resnet", "depth": 110, "block": "single"}, 32),
        ("resnext-101-8x64d-cifar", {"family": "resnext", "depth": 101}, 32),
        ("dpn-29-8x4d-8", {"family": "dpn"}, 32),
        (
            "nasnet-a-2@192-imagenet",
            {"family": "nasnet", "layout": "imagenet", "cells": 2, "filters": 8},
            224,
        ),
        ("torchvision-vgg16", {"family": "torchvision", "model": "VGG16"}, 224),
    ],
)
def test_names_and_knobs_agree(name, knobs, side):
    net = named(knobs["family"], {knob: value for knob, value in knobs.items() if knob != "family"})
    assert net.name == name
    assert named(name.upper()) == net
    assert net.published_dims().shape == (3, side, side)


def test_sizing_needs_no_torch():
    code = (
        "import sys; from archlab.nets import *\n"
        "for name in 'wrn-28-10 resnext-29-8x64d densenet121 resnet-1202 dpn92'.split():\n"
        "    net = named(name); t = net.published_dims(); net.size(t), net.identity(t), net.stages(t)\n"
        "assert 'torch' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("name", ["wrn", "resnext", "densenet", "resnet", "dpn"])
def test_a_thousand_candidates_a_second_at_any_depth(name):
    depth, start = {"wrn": 1000, "densenet": 1000}.get(name, 992), time.process_time()
    for i in range(300):
        net = family(name).parse({"depth": depth, "dropout": "after", "dropout_rate": i / 300})
        net.size(DIMS), net.identity(DIMS)
    assert time.process_time() - start < 0.3
