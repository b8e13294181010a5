import copy

import pytest
import torch
from hypothesis import given, settings, strategies as st
from torch import nn
from torch.nn import functional as F

from archlab import nets
from archlab.trainers import Recipe, diagnostics, muon, optimizers, speedups, winograd
from archlab.trainers.dataset import noise
from archlab.trainers.loop import Training
from tests.trainers.fake_cuda import Launches


def gap(found, expected):
    return ((found.double() - expected).norm() / expected.norm()).item()


@settings(max_examples=30)
@given(
    st.integers(1, 70),
    st.integers(1, 20),
    st.integers(1, 20),
    st.integers(1, 4),
    st.integers(1, 4),
    st.booleans(),
)
def test_winograd_is_the_convolution_and_its_gradients(count, channels, width, rows, columns, channels_last):
    torch.manual_seed(0)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    x, weight = torch.randn(count, channels, 4 * rows, 4 * columns), torch.randn(width, channels, 3, 3)
    dy = torch.randn(count, width, 4 * rows, 4 * columns)

    def run(convolve, dtype):
        inputs = [t.to(dtype, memory_format=layout, copy=True).requires_grad_() for t in (x, weight)]
        y = convolve(*inputs)
        return y, *torch.autograd.grad(y, inputs, dy.to(dtype))

    expected = run(lambda *inputs: F.conv2d(*inputs, padding=1), torch.float64)
    assert max(map(gap, run(winograd.conv3x3, torch.float32), expected)) < 2e-5


@pytest.mark.parametrize("name", ["wrn-10-3", "resnet-8"])
def test_a_training_step_has_the_plain_nets_loss_and_gradients(name, monkeypatch):
    dims, network, calls = nets.Dims((3, 16, 16), 10), nets.named(name), []
    monkeypatch.setattr(
        winograd, "conv3x3", lambda *inputs, real=winograd.conv3x3: calls.append(1) or real(*inputs)
    )
    # A ReLU whose input rounds to the other side of zero would change a gradient by far more than rounding does.
    monkeypatch.setattr(F, "relu", lambda x, inplace=False: F.silu(x))
    training = Training(network, Recipe(batch_size=64, precision="fp32"), noise(dims, 64), 0)
    plain = network.build(dims).double()
    plain.load_state_dict(training.model.state_dict())
    images, labels = next(training.batches.training(0))
    loss = F.cross_entropy(training.model(images), labels)
    loss.backward()
    expected = F.cross_entropy(plain(images.double().contiguous()), labels)
    expected.backward()
    assert calls
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)
    assert (
        max(gap(a.grad, b.grad) for a, b in zip(training.model.parameters(), plain.parameters(), strict=True))
        < 1e-4
    )


@pytest.mark.parametrize("rate", [0.001, 0.3, 0.5, 0.9])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_dropout_drops_its_share_independently_and_keeps_the_mean(rate, dtype):
    torch.manual_seed(0)
    layer = speedups.Dropout(rate)
    x = torch.ones(63, 15, 31, 33).to(dtype, memory_format=torch.channels_last).requires_grad_()
    y = layer(x)
    y.sum().backward()
    dropped = (y == 0).permute(0, 2, 3, 1).flatten().double()
    assert y.unique().tolist() == pytest.approx([0, 1 / (1 - rate)], rel=max(1e-4, torch.finfo(dtype).eps))
    assert all(
        dropped[lane::4].mean().item()
        == pytest.approx(rate, abs=4 * (4 * rate * (1 - rate) / len(dropped)) ** 0.5)
        for lane in range(4)
    )
    assert torch.corrcoef(torch.stack([dropped[1:], dropped[:-1]]))[0, 1].abs() < 0.005
    assert torch.equal(x.grad, y)
    assert layer.eval()(x) is x


@pytest.mark.parametrize("shape", [(16, 144), (64, 16)])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_the_values(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    values = torch.logspace(0, -1.3, 16)
    found = left.T @ muon.orthogonalised((left * values @ right)[None])[0] @ right.T
    torch.testing.assert_close(found, found.diag().diag(), atol=1e-4, rtol=0)
    assert found.diag().max() / found.diag().min() < 2


def test_muon_keeps_each_kernels_norm_and_is_nesterov_sgd_for_the_rest():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(4, 8, 3), nn.Conv2d(8, 8, 3, groups=8), nn.Flatten(), nn.Linear(8, 2))
    twin, start = copy.deepcopy(model), model[0].weight.detach().clone()
    pair = [
        optimizers.build(m, Recipe(optimizer=o), 3, torch.float32)
        for m, o in ((model, "muon"), (twin, "sgd"))
    ]
    for step in range(3):
        for weight, same in zip(model.parameters(), twin.parameters(), strict=True):
            weight.grad = torch.randn_like(weight)
            same.grad = weight.grad.clone()
        for optimizer in pair:
            optimizers.set_rates(optimizer, 1)
            optimizer.step()
        if step == 0:
            assert gap(model[0].weight, start) == pytest.approx(Recipe().muon_lr, rel=0.05)
    assert model[0].weight.norm().item() == pytest.approx(start.norm().item())
    torch.testing.assert_close(list(model.parameters())[1:], list(twin.parameters())[1:])


def muon_steps(name, padded):
    """The weights after two steps on fixed gradients, and the calls that the last one made."""
    torch.manual_seed(0)
    model = nets.named(name).build(nets.Dims((3, 8, 8), 10)).to(memory_format=torch.channels_last)
    optimizer = optimizers.build(model, Recipe(optimizer="muon"), 2, torch.float32)
    optimizer.padded = padded
    optimizers.set_rates(optimizer, 1)
    for _ in range(2):
        for weight in model.parameters():
            weight.grad = torch.randn_like(weight)
        with Launches() as launches:
            optimizer.step()
    return list(model.parameters()), launches.count


def test_padding_gives_muon_the_same_step_in_far_fewer_launches_than_the_passes_take():
    (by_shape, _), (padded, launches) = (muon_steps("densenet-bc-100-12", padded) for padded in (False, True))
    torch.testing.assert_close(padded, by_shape, atol=1e-5, rtol=0)
    model = nets.named("densenet-bc-100-12").build(nets.Dims((3, 8, 8), 10))
    with Launches() as passes:
        model(torch.zeros(2, 3, 8, 8)).sum().backward()
    assert launches < passes.count / 2


def test_step_time_is_of_the_plain_module(monkeypatch):
    recipe = Recipe(batch_size=64, precision="fp32")
    training = Training(nets.named("wrn-10-3"), recipe, noise(nets.Dims((3, 8, 8), 10), 64), 0)
    monkeypatch.setattr(winograd, "conv3x3", lambda *_: pytest.fail("Winograd was timed"))
    assert diagnostics.step_milliseconds(training) > 0
    assert any(isinstance(module, speedups.Conv3x3) for module in training.model.modules())
