"""A setting either has its effect, or can't be compared."""

import pytest

import archlab
from archlab import InputError, nets
from archlab.studies.definition import resolve, study_file
from archlab.trainers import optimizers
from tests.helpers import DIGITS, ablation, search


@pytest.mark.parametrize(
    ("knob", "value", "changes"),
    [
        ("mirror", "never", {}),
        ("shift", 0.25, {"data.cache_size": 12}),
        ("padding", "zeros", {"data.cache_size": 12}),
        ("shift", 0.13, {}),  # one pixel of 8, as the baseline has
        ("start_scale", 0.5, {}),
        ("nesterov", False, {"trainer.momentum": 0}),
        ("init", "pytorch", {"ablation.baseline": {"family": "torchvision"}}),
        ("label_smoothing", 0.1, {"ablation.baseline": {"family": "capsnet"}, "data.image_size": 28}),
    ],
)
def test_an_arm_that_would_train_as_the_baseline_is_refused(knob, value, changes):
    with pytest.raises(InputError, match=r"has no effect|would compare nothing"):
        archlab.plan(ablation(vary={f"trainer.{knob}": [value]}), set=changes)


@pytest.mark.parametrize(("flip", "candidates"), [(False, 1), (True, 2)])
def test_a_search_spends_no_trial_on_one(flip, candidates):
    study = search(space={"family": "wrn", "trainer.mirror": ["never", "random"]})
    assert len(archlab.plan(study, set={"data.flip": flip}).candidates) == candidates


@pytest.mark.parametrize("trainer", [{"recipe": "fast"}, {"recipe": "sgd", "optimizer": "muon"}])
def test_lr_scales_every_rate_under_muon(trainer):
    resolver, model = (
        resolve(study_file.read(search(trainer=trainer))).resolver,
        nets.named("wrn-10-1").build(DIGITS),
    )
    recipes = (resolver.resolve({"family": "wrn", "trainer.lr": lr}).recipe for lr in (0.1, 0.3))
    low, high = ([g["peak_lr"] for g in optimizers.build(model, r, 100, None).param_groups] for r in recipes)
    assert high == pytest.approx([3 * rate for rate in low])
