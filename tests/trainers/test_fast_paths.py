import copy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from archlab import nets
from archlab.trainers import Recipe, muon, optimizers, speedups, winograd
from archlab.trainers.loop import Training
from archlab.trainers.source import noise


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
    task, network, calls = nets.Task((3, 16, 16), 10), nets.named(name), []
    monkeypatch.setattr(
        winograd, "conv3x3", lambda *inputs, real=winograd.conv3x3: calls.append(1) or real(*inputs)
    )
    # A ReLU whose input rounds to the other side of zero would change a gradient by far more than rounding does.
    monkeypatch.setattr(F, "relu", lambda x, inplace=False: F.silu(x))
    training = Training(network, Recipe(batch_size=64), noise(task, 64), 0)
    plain = network.build(task).double()
    plain.load_state_dict(training.model.state_dict())
    images, labels = next(training.batches.training(0))
    loss, _ = training.backward(images, labels)
    expected = F.cross_entropy(plain(images.double().contiguous()), labels)
    expected.backward()
    assert calls
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)
    assert (
        max(gap(a.grad, b.grad) for a, b in zip(training.model.parameters(), plain.parameters(), strict=True))
        < 1e-4
    )


@pytest.mark.parametrize("rate", [0.001, 0.3, 0.5, 0.9])
def test_dropout_drops_its_share_independently_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    layer = speedups.Dropout(rate)
    x = torch.ones(63, 15, 31, 33).to(memory_format=torch.channels_last).requires_grad_()
    y = layer(x)
    y.sum().backward()
    dropped = (y == 0).permute(0, 2, 3, 1).flatten().double()
    assert y.unique().tolist() == pytest.approx([0, 1 / (1 - rate)], rel=1e-4)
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
    pair = optimizers.build(model, Recipe(optimizer="muon")), optimizers.build(twin, Recipe())
    for step in range(3):
        for weight, same in zip(model.parameters(), twin.parameters(), strict=True):
            weight.grad = torch.randn_like(weight)
            same.grad = weight.grad.clone()
        for optimizer in pair:
            for group in optimizer.param_groups:
                group["lr"] = group["peak_lr"]
            optimizer.step()
        if step == 0:
            assert gap(model[0].weight, start) == pytest.approx(Recipe().muon_lr, rel=0.05)
    assert model[0].weight.norm().item() == pytest.approx(start.norm().item())
    torch.testing.assert_close(list(model.parameters())[1:], list(twin.parameters())[1:])
