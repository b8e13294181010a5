import dataclasses
import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies as st
from torch.nn import functional as F

from archlab import InputError, data, nets
from archlab.config import catalog
from archlab.trainers import Recipe, augment, checkpoint, diagnostics, normalize
from archlab.trainers.batches import Batches
from archlab.trainers.dataset import noise
from archlab.trainers.loop import Training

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
    source = noise(nets.Dims((1, 4, 4), 64), 64)
    source.images[:, :, 0], source.images[:, :, -1] = 0, 255
    source = dataclasses.replace(source, labels=np.arange(64), flip=allowed)
    batches = Batches(
        source,
        torch.arange(64),
        Recipe(crop="none", mirror=mirror, batch_size=16),
        0,
        CPU,
        torch.channels_last,
    )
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
@pytest.mark.parametrize(("stop", "precision"), [(0, "fp32"), (3, "fp32"), (10, "bf16"), (14, "fp16")])
def test_a_run_resumed_at_any_step_equals_an_unbroken_one(digits, optimizer, stop, precision):
    settings = Recipe(epochs=2, batch_size=32, optimizer=optimizer, lr=0.01, precision=precision)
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


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_the_last_evaluation_counts_every_image_once_in_float32(digits, precision):
    training = Training(NET, Recipe(epochs=1, batch_size=50, precision=precision), digits, 0)
    finish(training)
    dtypes = set()
    training.model.register_forward_hook(lambda _, __, scores: dtypes.add(scores.dtype))
    errors = training.evaluate(digits.val)
    assert dtypes == {torch.float32}
    pixels = torch.from_numpy(digits.images[digits.val]).permute(0, 3, 1, 2) / 255
    ranks = training.model((pixels - digits.mean[0]) / digits.std[0]).argsort(1, descending=True)
    hits = ranks.numpy() == digits.labels[digits.val, None]
    assert (errors.metrics["error"], errors.metrics["top5_error"]) == pytest.approx(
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
    assert 0 < diagnostics.on_training_images(training).metrics["error"] <= 100
    assert finish(training) == expected


def test_a_hold_keeps_the_peak_rate_before_it_falls():
    held = Recipe(warmup=0.2, hold=0.5)
    assert [held.lr_factor(step, 100) for step in (9, 20, 60, 80)] == pytest.approx([0.5, 1, 1, 0.5])


def test_an_automatic_batch_grows_with_the_run_and_a_written_one_is_kept():
    def batch(images, epochs, size="auto"):
        return Recipe(epochs=epochs, batch_size=size).batch_for(images)

    assert [batch(1000, 5), batch(5000, 5), batch(20_000, 6), batch(50_000, 30)] == [16, 40, 88, 128]
    assert (batch(1000, 5, 128), batch(10, 5)) == (128, 10)
    with pytest.raises(
        InputError, match="batch_size: 1 is not valid: use a whole number from 2 to 65,536, or auto"
    ):
        Recipe.parse({"batch_size": 1})


def test_images_grow_from_two_fifths_of_their_side():
    sides = [(p.start, p.size[0]) for p in recipe("fast").phases((32, 32), 100)]
    assert sides == [(0, 12), (20, 16), (40, 20), (60, 24), (80, 28), (90, 32)]
    half = recipe("fast").work_done((32, 32), 15)
    assert half == pytest.approx((2 * 12**2 + 2 * 16**2 + 20**2) / 4560)


@given(st.integers(1, 300), st.integers(1, 300), st.floats(0.01, 1), st.integers(1, 50))
def test_phases_cover_a_run_and_end_at_the_whole_size(height, width, scale, steps):
    phases = Recipe(start_scale=scale).phases((height, width), steps)
    assert [step for phase in phases for step in range(phase.start, phase.end)] == [*range(steps)]
    assert phases[-1].size == (height, width)
    assert all(min(12, height, width) <= min(phase.size) for phase in phases)
    assert all(a <= b for x, y in itertools.pairwise(phases) for a, b in zip(x.size, y.size, strict=True))


@pytest.mark.parametrize(("name", "sides"), [("wrn-10-0.25", {12, 16, 20}), ("capsnet", {20})])
def test_a_net_of_any_size_reads_the_small_images_and_another_gets_them_enlarged(name, sides):
    network = nets.named(
        name, {"channels": 4, "primary_capsules": 1, "decoder": False} if sides == {20} else {}
    )
    source, settings = noise(nets.Dims((1, 20, 20), 3), 80), Recipe(epochs=2, batch_size=16, start_scale=0.5)
    training, seen = Training(network, settings, source, 0), []
    training.model.body.stem.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    list(training.epoch())
    saved = checkpoint.save(training)
    training.evaluate(source.train[:16])
    assert seen[-1].shape == seen[-2].shape
    expected = finish(training)
    assert {images.shape[2] for images in seen} == sides
    assert seen[0].std() < 0.8 * seen[-1].std()  # shrinking smooths noise
    checkpoint.restore(resumed := Training(network, settings, source, 0), saved)
    assert finish(resumed) == expected
