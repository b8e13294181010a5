"""Orthogonalised momentum (Muon) for conv kernels, with Nesterov SGD for everything else.

torch's own Muon takes only matrices, and computes in bf16, which most CPUs emulate slowly.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.sgd import sgd

ITERATIONS = 3
_QUINTIC = (3.4445, -4.7750, 2.0315)  # Keller Jordan's coefficients, which lift small singular values fastest


class Muon(torch.optim.Optimizer):
    """A kernel moves by `lr` times its own norm, and keeps that norm, so that no family needs its own rate."""

    def __init__(self, groups: Iterable[dict[str, Any]]) -> None:
        super().__init__(groups, {})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            weights = [weight for weight in group["params"] if weight.grad is not None]
            for weight in weights:
                if not self.state[weight]:
                    self.state[weight]["velocity"] = torch.zeros_like(weight)
            if weights:
                (self._turn if group["orthogonal"] else self._descend)(weights, group)

    def _descend(self, weights: list[Any], group: dict[str, Any]) -> None:
        velocities = [self.state[weight]["velocity"] for weight in weights]
        settings = {name: group[name] for name in ("lr", "momentum", "weight_decay")}
        gradients = [weight.grad for weight in weights]
        sgd(
            weights, gradients, velocities, fused=True, dampening=0, nesterov=True, maximize=False, **settings
        )

    def _turn(self, weights: list[Any], group: dict[str, Any]) -> None:
        alike = defaultdict(list)
        for weight in weights:
            velocity = self.state[weight]["velocity"].mul_(group["momentum"]).add_(weight.grad)
            alike[weight.shape].append((weight, _matrix(weight.grad.add(velocity, alpha=group["momentum"]))))
        for pairs in alike.values():
            directions = orthogonalised(torch.stack([update for _, update in pairs]))
            kernels = torch.stack([_matrix(weight) for weight, _ in pairs])
            norms = _norms(kernels)
            kernels.addcmul_(directions, norms / _norms(directions), value=-group["lr"])
            kernels.mul_(norms / _norms(kernels))
            for (weight, _), kernel in zip(pairs, kernels, strict=True):
                view = weight.permute(0, 2, 3, 1)
                view.copy_(kernel.view(view.shape))


def orthogonalised(matrices: Tensor) -> Tensor:
    """Each matrix with its singular values brought near to one another, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    a, b, c = _QUINTIC
    x = (matrices / _norms(matrices)).to(torch.bfloat16 if matrices.is_cuda else matrices.dtype)
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.to(matrices.dtype)


def _matrix(kernel: Tensor) -> Tensor:
    return kernel.permute(0, 2, 3, 1).flatten(1)


def _norms(matrices: Tensor) -> Tensor:
    return torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True).clamp_(min=1e-12)
