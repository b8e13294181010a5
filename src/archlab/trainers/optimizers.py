"""The optimiser that a recipe asks for. Rates are tensors, so that a captured step reads the current ones."""

from collections import defaultdict
from typing import Any

import torch
from torch import nn, optim

from archlab.trainers.muon import Muon
from archlab.trainers.recipe import Recipe

MOST_MUON_GAIN = 2  # of a very short run's rate over `muon_lr`


def build(model: nn.Module, recipe: Recipe, steps: int, muon_dtype: torch.dtype) -> optim.Optimizer:
    weights = list(model.parameters())
    on_cpu = weights[0].is_cpu

    def group(members: list[nn.Parameter], peak: float, **settings: Any) -> dict[str, Any]:
        rate = torch.zeros((), dtype=torch.float64 if on_cpu else torch.float32, device=weights[0].device)
        return dict(params=members, lr=rate, peak_lr=peak, weight_decay=recipe.weight_decay, **settings)

    if recipe.optimizer == "adam":
        betas = recipe.momentum, 0.999
        return optim.Adam([group(weights, recipe.lr)], betas=betas, fused=True, capturable=not on_cpu)
    if recipe.optimizer == "sgd":
        nesterov = recipe.nesterov and recipe.momentum > 0
        sgd = optim.SGD([group(weights, recipe.lr)], momentum=recipe.momentum, nesterov=nesterov, fused=True)
        # The fused kernel leaves a buffer of its own making unwritten if the first step overflows in fp16.
        for weight in weights if recipe.momentum else ():
            sgd.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
        return sgd

    # Depthwise kernels are separate filters, not a matrix; a zero kernel has no norm to move by.
    # Under weight_norm and its like, a conv has no weight of its own.
    owned = (
        module.named_parameters(recurse=False) for module in model.modules() if isinstance(module, nn.Conv2d)
    )
    convs = (weight for each in owned for name, weight in each if name == "weight")
    kernels: dict[Any, None] = {kernel: None for kernel in convs if kernel.shape[1] > 1 and kernel.any()}
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    multiples = {norm.bias: recipe.norm_bias_lr for norm in norms}
    multiples |= {norm.weight: recipe.norm_weight_lr for norm in norms}
    others: dict[float, list[nn.Parameter]] = defaultdict(list, {1.0: []})
    for weight in weights:
        if weight not in kernels:
            others[multiples.get(weight, 1.0)].append(weight)
    gain = min(MOST_MUON_GAIN, (recipe.muon_steps / steps) ** 0.5) if recipe.muon_steps else 1
    gain *= recipe.lr / recipe.muon_at_lr if recipe.muon_at_lr else 1
    groups = [group(list(kernels), gain * recipe.muon_lr, momentum=recipe.muon_momentum, orthogonal=True)]
    for multiple, members in others.items():
        groups.append(group(members, multiple * recipe.lr, momentum=recipe.momentum, orthogonal=False))
    return Muon(groups, muon_dtype, padded=not on_cpu)


def set_rates(optimizer: optim.Optimizer, factor: float) -> None:
    for group in optimizer.param_groups:
        group["lr"].fill_(factor * group["peak_lr"])
