"""A user's module is trained rightly, or refused before any trial with its line and the fix."""

import warnings

import pytest
import torch
from safetensors.torch import load_file

import archlab
from archlab import InputError
from tests.helpers import search

NET = """\
import sys
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional as F

class Net(nn.Module):
    def __init__(self, shape, classes):
        super().__init__()
        self.trunk = nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Conv2d(4, 4, 3))
        self.head = nn.Linear(64, classes)
        {init}

    def forward(self, x):
        features = self.trunk(x).flatten(1)
        scores = self.head(features)
        return {output}
"""
LOAD = "self.trunk[1].load_state_dict(torch.load(Path(__file__).with_name('norm.pt')))"


@pytest.fixture
def study(tmp_path):
    def study(init="", output="scores", variance=400):
        norm = torch.nn.BatchNorm2d(4)
        norm.running_var.fill_(variance)
        torch.save(norm.state_dict(), tmp_path / "norm.pt")
        (tmp_path / "net.py").write_text(NET.format(init=init, output=output))
        data = {"source": "digits", "train_size": 64, "val_size": 33, "test_size": 0}
        return search(1, {"family": f"{tmp_path}/net.py:Net"}, data=data, latency={"after_search": False})

    return study


@pytest.mark.parametrize(
    ("init", "output"),
    [
        ("", "features, scores"),
        ("", "{'logits': scores, 'other': -scores}"),
        ("", "(scores, -scores) if self.training else scores"),
        ("", "scores.squeeze()"),
        ("", "scores.log_softmax(1)"),
    ],
)
def test_other_forms_of_output_train_as_the_scores_do(inline, runs, study, init, output):
    plain = inline.run(study() | {"name": "plain"}, dir=runs).record.trials[0]
    [trial] = inline.run(study(init, output), dir=runs).record.trials
    assert trial.curve["train_loss"] == pytest.approx(plain.curve["train_loss"], rel=1e-3)


def test_a_conv_under_weight_norm_trains(inline, runs, study):
    [trial] = inline.run(
        study("nn.utils.parametrizations.weight_norm(self.trunk[3])"), dir=runs
    ).record.trials
    assert trial.last("train_loss") < trial.curve["train_loss"][0]


@pytest.mark.parametrize(
    ("init", "output", "message"),
    [
        ("", "F.softmax(scores, 1)", r"not logits \(net.py, line 18: .*\); return the logits"),
        ("", "scores.sigmoid()", "not logits"),
        ("", "F.dropout(scores)", "random in evaluation .*line 18"),
        ("", "scores - scores.mean(0)", "other images of its batch.*line 18"),
        ("", "scores.detach()", "no gradient .*line 18"),
        ("", "scores.view(2, -1)", "line 18|not scores of shape"),
        ("", "scores, -scores", "2 outputs that could be the scores"),
        ("self.more = [nn.Linear(10, 10)]", "self.more[0](scores)", "neither trained nor counted .*line 13"),
        ("\n    def loss(self, x, y): ...", "scores", "`loss` method .*line 14"),
        ("sys.exit()", "scores", "SystemExit.*line 13"),
    ],
)
def test_what_would_mislead_is_refused_beforehand(study, init, output, message):
    with pytest.raises(InputError, match=message):
        archlab.plan(study(init, output))


@pytest.mark.parametrize(
    ("init", "variance"),
    [
        ("self.trunk.requires_grad_(False).eval()", 1),
        (f"{LOAD}; self.trunk.requires_grad_(False)", 400),
        (f"{LOAD}; self.trunk[1].eval()", 400),
        (LOAD, 400 * 0.9**6),
    ],
)
def test_frozen_and_loaded_statistics_are_kept(inline, runs, study, init, variance):
    folder = inline.run(study(init), dir=runs).folder
    found = load_file(folder / "weights/0.safetensors")["body.trunk.1.running_var"]
    assert found.tolist() == pytest.approx([variance] * 4, rel=0.01)


def test_loaded_weights_are_part_of_a_study_and_cause_no_warning(inline, runs, study):
    with warnings.catch_warnings(action="error", category=UserWarning):
        archlab.plan(study(LOAD))
    inline.run(study(LOAD), dir=runs)
    assert len(inline.run(study(LOAD), dir=runs).trials) == 1
    with pytest.raises(InputError, match="the weights that Net loads have changed"):
        inline.run(study(LOAD, variance=5), dir=runs)


def test_a_branch_that_cant_be_exported_is_named_briefly(inline, runs, study, capfd):
    results = inline.run(study(output="scores if scores.max() > 99 else 2 * scores"), dir=runs)
    capfd.readouterr()
    archlab.export(results, 0)
    said = "".join(capfd.readouterr())
    assert "net.py, line 18" in said and len(said.splitlines()) == 2
