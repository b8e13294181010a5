import dataclasses
import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from archlab import InputError, catalog, data, nets
from archlab.trainers import Recipe, augment, checkpoint, diagnostics, normalize
from archlab.trainers.batches import Batches
from archlab.trainers.loop import Training
from archlab.trainers.source import noise

NET = nets.named("wrn-10-0.25", {"dropout": "between"})
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def digits():
    return data.prepare(data.DataSpec.parse({"source": "digits", "train_size": 320}))


def recipe(name):
    return Recipe.read(catalog.find("trainers", name))


def finish(training):
    while training.step < training.steps:
        list(training.epoch())
    return checkpoint.weights(training)


def test_the_wrn_schedule_drops_at_its_epochs_and_scales():
    factors = [recipe("wrn-paper").lr_factor(epoch * 390, 200 * 390) for epoch in (0, 59, 60, 119, 120, 160)]
    assert factors == pytest.approx([1, 1, 0.2, 0.2, 0.04, 0.008])
    assert [recipe("wrn-paper").lr_factor(step, 10) for step in (2, 3)] == [1, 0.2]


def test_warm_ups():
    assert [recipe("preact-paper").lr_factor(step, 64_000) for step in (0, 399, 400, 32_000)] == [
        0.1,
        0.1,
        1,
        0.1,
    ]
    assert [recipe("sgd").lr_factor(step, 100) for step in (0, 9, 10, 55)] == pytest.approx([0.1, 1, 1, 0.5])
    assert recipe("sgd").lr_factor(0, 1) == 1


def test_milestones_in_epochs_are_refused():
    assert Recipe.parse({"milestones": [0.75, 0.5]}).milestones == "0.5,0.75"
    with pytest.raises(InputError, match="fractions of the run"):
        Recipe.parse({"milestones": [60, 120]})


@settings(max_examples=40)
@given(st.integers(4, 9), st.integers(4, 9), st.integers(0, 2), st.booleans(), st.integers(0, 99))
def test_a_shifted_crop_is_pad_then_crop_then_flip(height, width, pad, reflect, seed):
    generator = torch.Generator().manual_seed(seed)
    images, draws = (
        torch.rand(5, height, width, 3, generator=generator),
        torch.rand(5, 4, generator=generator),
    )
    flips = draws[:, 3] < 0.5
    found = augment.shifted(images, (height, width), pad, reflect, draws, flips)
    padded = F.pad(images.permute(0, 3, 1, 2), [pad] * 4, "reflect" if reflect else "constant").permute(
        0, 2, 3, 1
    )
    for image, window, (top, left), flip in zip(
        padded, found, (draws[:, :2] * (2 * pad + 1)).long(), flips, strict=True
    ):
        expected = image[top : top + height, left : left + width]
        assert torch.equal(window, expected.flip(1) if flip else expected)


def test_a_resized_crop_covers_the_area_and_place_that_were_drawn():
    ramp = torch.arange(64.0).view(1, 1, 64, 1).expand(2, 64, 64, 1)
    quarter = (0.25 - augment.MIN_AREA) / (1 - augment.MIN_AREA)
    draws = torch.tensor([[0.5, 1.0, quarter, 0.5]] * 2)
    found = augment.resized(ramp, (32, 32), draws, torch.tensor([False, True]))[:, 0, :, 0]
    torch.testing.assert_close(
        found, torch.stack([torch.arange(32.0, 64), torch.arange(63.0, 31, -1)]), atol=1e-3, rtol=0
    )


@pytest.mark.parametrize(
    ("mirror", "allowed", "shares"),
    [("alternating", True, {1}), ("random", True, {0, 1, 2}), ("random", False, {0})],
)
def test_how_often_an_image_is_mirrored_in_two_epochs(mirror, allowed, shares):
    source = noise(nets.Task((1, 4, 4), 64), 64)
    source.images[:, :, 0], source.images[:, :, -1] = 0, 255
    source = dataclasses.replace(source, labels=np.arange(64), flip=allowed)
    batches = Batches(source, Recipe(crop="none", mirror=mirror, batch_size=16), 0, CPU, torch.channels_last)
    mirrored, seen = torch.zeros(64).long(), torch.zeros(64).long()
    for images, labels in itertools.chain(batches.training(0), batches.training(1)):
        mirrored[labels] += images[:, 0, 0, 0] > 0
        seen[labels] += 1
    assert set(mirrored.tolist()) == shares
    assert set(seen.tolist()) == {2}


def test_normalisation_uses_the_training_part(digits):
    pixels = torch.from_numpy(digits.images[digits.train])
    scaled = normalize.fit("mean_std", digits)(pixels)
    assert (scaled.mean().item(), scaled.std().item()) == pytest.approx((0, 1), abs=1e-3)
    assert normalize.fit("pixel_mean", digits)(pixels).mean(0).abs().max() < 1e-5
    assert normalize.fit("unit", digits)(pixels).max() == 1
    variances = torch.linalg.eigvalsh(torch.cov(normalize.fit("zca", digits)(pixels).flatten(1).T))
    assert 0.85 < variances[-10] < variances[-1] < 1.01


@pytest.mark.parametrize("name", catalog.ready_made("trainers"))
def test_every_recipe_lowers_the_loss(name, digits):
    changes = {"epochs": 4, "batch_size": 32, "lr": min(0.1, 10 * recipe(name).lr)}
    training = Training(nets.named("wrn-10-0.5"), recipe(name).model_copy(update=changes), digits, 0)
    losses = []
    for _ in range(4):
        list(training.epoch())
        losses.append(training.epoch_means()[0])
    assert losses[-1] < losses[0] - 0.03


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "muon"])
@pytest.mark.parametrize("stop", [0, 3, 10, 14])
def test_a_run_resumed_at_any_step_equals_an_unbroken_one(digits, optimizer, stop):
    settings = Recipe(epochs=2, batch_size=32, optimizer=optimizer, lr=0.01)
    unbroken = Training(NET, settings, digits, 7)
    expected = finish(unbroken)
    first = Training(NET, settings, digits, 7)
    for _ in itertools.chain(first.epoch(), first.epoch()):
        if first.step == stop:
            break
    saved = checkpoint.save(first, seconds=1.5)
    second = Training(NET, settings, digits, 7)
    torch.rand(5)
    assert checkpoint.restore(second, saved) == {"seconds": 1.5}
    assert finish(second) == expected
    assert second.epoch_means() == unbroken.epoch_means()
    assert finish(Training(NET, settings, digits, 8)) != expected


def test_evaluation_counts_every_image_once(digits):
    training = Training(NET, Recipe(epochs=1, batch_size=50), digits, 0)
    finish(training)
    errors = training.evaluate(digits.val)
    pixels = torch.from_numpy(digits.images[digits.val]).permute(0, 3, 1, 2) / 255
    ranks = training.model((pixels - digits.mean[0]) / digits.std[0]).argsort(1, descending=True)
    hits = ranks.numpy() == digits.labels[digits.val, None]
    assert (errors.top1, errors.top5) == pytest.approx(
        (100 - 100 * hits[:, 0].mean(), 100 - 100 * hits[:, :5].any(1).mean())
    )


def test_diagnostics_measure_each_layer_and_change_nothing(digits):
    settings = Recipe(epochs=1, batch_size=32)
    expected = finish(Training(NET, settings, digits, 0))
    training = Training(NET, settings, digits, 0)
    norms, responses = diagnostics.gradient_norms(training), diagnostics.responses(training)
    assert len(norms) == len(responses) == 7
    assert min(norms + responses) > 0
    assert diagnostics.step_milliseconds(training) > 0
    assert 0 < diagnostics.clean_train_error(training) <= 100
    assert finish(training) == expected
