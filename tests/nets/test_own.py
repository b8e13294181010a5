"""The user's own family: loading it, its knobs, its faults, and its way to another machine."""

import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from textwrap import dedent

import cloudpickle
import pytest
import torch
from torch import nn

from archlab.errors import InputError
from archlab.nets import Dims, FamilyError, Size, family, named

EXAMPLE = f"{Path(__file__).parents[2]}/examples/own_family/separable.py:separable_net"
DIMS = Dims((1, 8, 8), 3)
NET = """
from __future__ import annotations
from typing import Literal
from torch import nn
import sizes
from parts import Flat

def mlp(shape, classes, *, width: int = 4, mode: Literal["wide", "thin"] = "wide", cap: float | None = 2.0):
    hidden = width * sizes.factor()
    return nn.Sequential(Flat(), nn.Linear(64, hidden), nn.Linear(hidden, classes))
"""
PARTS = """
from torch import nn
SHIFT = 0

class Flat(nn.Module):
    def forward(self, x):
        return x.view(len(x), -1) + SHIFT
"""
SIZES = """
import functools

@functools.cache
def factor():
    return 2
"""


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    for name, text in {"net.py": NET, "parts.py": PARTS, "sizes.py": SIZES}.items():
        (folder / name).write_text(text)
    return folder


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_the_example_has_knobs_a_name_and_a_size():
    net = named(EXAMPLE, {"width": 8, "blocks": 1, "activation": "GELU"})
    assert net.knobs() == {"width": 8, "blocks": 1, "kernel": 3, "activation": "gelu"}
    assert net.name == "separable_net-width=8-blocks=1-activation=gelu"
    assert net.size(DIMS) == Size(params=243, macs=16 * (32 + 72 + 64) + 24, convs=3)
    assert net.build(DIMS).memory_format == torch.contiguous_format
    with pytest.raises(InputError, match="did you mean 'width'"):
        named(EXAMPLE, {"widht": 8})


def test_a_value_error_means_that_the_combination_cant_exist():
    with pytest.raises(InputError, match="kernel must be odd") as caught:
        named(EXAMPLE, {"kernel": 4}).size(DIMS)
    assert not isinstance(caught.value, FamilyError)
    assert caught.value.where == ("kernel",)


@pytest.mark.parametrize("ref", ["net.py:mlp", "net:mlp"])
def test_loading_is_cached_and_leaves_no_trace(project, ref):
    path = list(sys.path)
    cls = family(ref, project)
    assert family(ref, project) is cls
    assert cls.family == "mlp"
    assert cls.parse(cls.parse({"cap": None}).knobs()).cap is None
    assert sys.path == path
    assert not {"net", "parts", "sizes"} & sys.modules.keys()
    assert len(list(project.iterdir())) == 3


@pytest.mark.parametrize(
    ("file", "old", "new", "changes"),
    [
        ("net.py", "    hidden =", '    """Docs."""\n    # a comment\n\n    hidden   =', False),
        ("parts.py", "class Flat", "def unused(): pass\n\nclass Flat", False),
        ("net.py", "width * ", "width + ", True),
        ("parts.py", "SHIFT = 0", "SHIFT = 1", True),
        ("parts.py", "+ SHIFT", "- SHIFT", True),
        ("sizes.py", "return 2", "return 3", True),
    ],
)
def test_the_digest_follows_the_code_that_the_function_reaches(project, file, old, new, changes):
    before = family("net.py:mlp", project).code_digest
    edit(project / file, old, new)
    assert (family("net.py:mlp", project).code_digest != before) == changes


def test_a_moved_project_keeps_its_digest(project):
    moved = shutil.copytree(project, project.with_name("moved"))
    assert family("net.py:mlp", moved).code_digest == family("net.py:mlp", project).code_digest


def test_a_network_reaches_a_process_without_the_users_files(project, tmp_path):
    def local(shape, classes, width=2):
        return nn.Sequential(nn.Flatten(), nn.LazyLinear(width), nn.Linear(width, classes))

    (project / "package").mkdir()
    (project / "package" / "sizes.py").write_text(SIZES)
    (project / "package" / "net.py").write_text(NET.replace("sizes", "package.sizes"))
    refs = "net.py:mlp", "package.net:mlp", local
    nets = [family(ref, project).parse({"width": 5}) for ref in refs]
    sent = cloudpickle.dumps([(net, net.size(DIMS), net.identity(DIMS), net.name) for net in nets])
    shutil.rmtree(project)
    code = """
        import pickle, sys, torch
        from archlab.nets import Dims
        dims = Dims((1, 8, 8), 3)
        for net, *expected in pickle.load(sys.stdin.buffer):
            assert [net.size(dims), net.identity(dims), net.name] == expected
            assert pickle.loads(pickle.dumps(net)) == net
            print(tuple(net.build(dims)(torch.zeros(2, 1, 8, 8)).shape))
    """
    done = subprocess.run([sys.executable, "-c", dedent(code)], input=sent, cwd=tmp_path, capture_output=True)
    assert done.stdout == b"(2, 3)\n" * 3, done.stderr.decode()


def test_a_function_object_is_a_family_until_what_it_reads_changes():
    hidden = 2

    def net(shape, classes, scale, *, layer=nn.Linear):
        return nn.Sequential(nn.Flatten(), layer(64, hidden * scale), layer(hidden * scale, classes))

    first = family(net)
    assert family(net) is first
    assert list(first.model_fields) == ["scale"]
    with pytest.raises(InputError, match="required"):
        first.parse({})
    hidden = 3
    assert family(net).code_digest != first.code_digest
    assert family(partial(net, scale=2)).parse({}).size(DIMS).macs == 6 * (64 + 3)


def test_grey_batches_with_channels_last_strides_reach_a_module_in_the_default_layout():
    class Viewing(nn.Conv2d):
        def forward(self, x):
            return super().forward(x).view(len(x), -1)[:, :3]

    model = family(lambda shape, classes: Viewing(1, 2, 1, stride=2)).parse({}).build(DIMS)
    x = torch.randn(2, 8, 8, 1).permute(0, 3, 1, 2).contiguous()  # already "contiguous", so not copied
    assert model(x).shape == (2, 3)


def test_modules_that_read_their_values_or_attend_are_counted_without_using_up_randomness():
    class Odd(nn.Module):
        def __init__(self, classes, peek):
            super().__init__()
            self.attention, self.peek = nn.MultiheadAttention(8, 1, batch_first=True), peek
            self.weight = nn.Parameter(torch.randn(64, classes))

        def forward(self, x):
            x = x[:, 0] + (x.max().item() if self.peek else 0)
            return self.attention(x, x, x, need_weights=False)[0].flatten(1) @ self.weight

    cls, state = family(lambda shape, classes, peek=False: Odd(classes, peek)), torch.get_rng_state()
    for peek in False, True:
        net = cls.parse({"peek": peek})
        assert net.size(DIMS).macs == sum(stage.macs for stage in net.stages(DIMS)) == 6 * 8**3 + 64 * 3
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("import sizes", "import sises", r"can't be imported: ModuleNotFoundError.*net.py, line 5"),
        ("import sizes", "import sizes +", "can't be imported: SyntaxError"),
        ("import sizes", "raise SystemExit", "can't be imported: SystemExit"),
        ("sizes.factor()", "factor", r"NameError.*net.py, line 9"),
        ("hidden, classes)", "hidden, 7)", r"returns shape \(2, 7\), not scores of shape \(2, 3\)"),
        ("Flat(), ", "", "fails on 1x8x8 images: RuntimeError"),
        ("Flat(), ", "nn.Conv2d(3, 1, 1), Flat(), ", "fails on 1x8x8 images: RuntimeError"),
        ("return nn", "nn", "returned NoneType, not an nn.Module"),
        ("shape, classes, *", "shape, *", "must start with two arguments"),
        ("cap:", "stages:", "can't be called 'stages'"),
    ],
)
def test_faults_in_the_code_are_explained(project, old, new, message):
    edit(project / "net.py", old, new)
    with pytest.raises(FamilyError, match=message):
        family("net.py:mlp", project).parse({}).size(DIMS)


@pytest.mark.parametrize(
    ("ref", "message"),
    [
        ("nett.py:mlp", "there is no file"),
        ("net.py:mpl", "did you mean 'mlp'"),
        ("nett:mlp", "No module named"),
    ],
)
def test_a_wrong_reference_is_explained(project, ref, message):
    with pytest.raises(InputError, match=message):
        family(ref, project)
