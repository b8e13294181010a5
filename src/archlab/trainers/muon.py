"""Orthogonalised momentum (Muon) for conv kernels, with Nesterov SGD for everything else.

torch's own Muon takes only matrices, launches its kernels for one matrix at a time, and computes in bf16
where that is emulated.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.optim.sgd import sgd

ITERATIONS = 3
_QUINTIC = (3.4445, -4.7750, 2.0315)  # Keller Jordan's coefficients, which lift small singular values fastest


class Muon(torch.optim.Optimizer):
    """A kernel moves by `lr` times its own norm, and keeps that norm, so that no family needs its own rate.

    Kernels of one shape are treated as one batch. With `padded`, so are all that share their short side,
    which takes more arithmetic and far fewer calls.
    """

    _step_supports_amp_scaling = True  # a loss scaler then sets `found_inf`, and never waits to read it

    def __init__(self, groups: Iterable[dict[str, Any]], dtype: torch.dtype, padded: bool) -> None:
        super().__init__(groups, {})
        self.dtype, self.padded = dtype, padded

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        overflow = getattr(self, "found_inf", None)
        for group in self.param_groups:
            if weights := [weight for weight in group["params"] if weight.grad is not None]:
                for weight in weights:
                    if not self.state[weight]:
                        self.state[weight]["velocity"] = torch.zeros_like(weight)
                velocities = [self.state[weight]["velocity"] for weight in weights]
                move = self._turn if group["orthogonal"] else self._descend
                move(weights, [weight.grad for weight in weights], velocities, group, overflow)

    def _descend(
        self, weights: Any, gradients: Any, velocities: Any, group: dict[str, Any], overflow: Tensor | None
    ) -> None:
        settings = {name: group[name] for name in ("lr", "momentum", "weight_decay")}
        settings |= {"dampening": 0, "nesterov": True, "maximize": False, "found_inf": overflow}
        sgd(weights, gradients, velocities, fused=True, **settings)

    def _turn(
        self, weights: Any, gradients: Any, velocities: Any, group: dict[str, Any], overflow: Tensor | None
    ) -> None:
        rate = -group["lr"]
        if overflow is None:
            torch._foreach_mul_(velocities, group["momentum"])
            torch._foreach_add_(velocities, gradients)
        else:  # SGD at a rate of 0 moves only the velocities, and skips a step that overflowed
            self._descend(weights, gradients, velocities, group | {"lr": 0.0, "weight_decay": 0}, overflow)
            rate = rate * (overflow == 0)
        updates = torch._foreach_add(gradients, velocities, alpha=group["momentum"])
        batches = defaultdict(list)
        for weight, update in zip(weights, updates, strict=True):
            pair = [_matrix(tensor, weight) for tensor in (weight, update)]
            if self.padded and len(pair[0]) < pair[0].shape[1]:
                pair = [matrix.T for matrix in pair]
            batches[pair[0].shape[1] if self.padded else weight.shape].append(pair)
        for pairs in batches.values():
            views, updates = zip(*pairs, strict=True)
            directions = _stacked(updates) if overflow is None else _stacked(updates).nan_to_num_(0, 0, 0)
            directions = orthogonalised(directions, self.dtype)
            kernels = _stacked(views)
            norms = _norms(kernels)
            sizes = norms / _norms(directions)
            kernels.addcmul_(directions.mul_(rate), sizes)
            kernels.mul_(norms / _norms(kernels))
            torch._foreach_copy_(views, [k[: len(view)] for k, view in zip(kernels, views, strict=True)])


def orthogonalised(matrices: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """Each matrix with its singular values brought near to one another, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT, dtype).mT
    a, b, c = _QUINTIC
    x = (matrices / _norms(matrices)).to(dtype)
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.to(matrices.dtype)


def _matrix(tensor: Tensor, weight: Tensor) -> Tensor:
    """A row for each filter, in the order of the weight's memory, so that the weight's own is a view."""
    return (tensor if weight.is_contiguous() else tensor.permute(0, 2, 3, 1)).flatten(1)


def _stacked(matrices: Any) -> Tensor:
    """Rows of zeros, which change no singular value, fill up the shorter ones."""
    alike = len({matrix.shape for matrix in matrices}) == 1
    return torch.stack(matrices) if alike else pad_sequence(list(matrices), batch_first=True)


def _norms(matrices: Tensor) -> Tensor:
    return torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True).clamp_(min=1e-12)
