"""The optimiser that a recipe asks for. Each parameter group keeps its peak rate as `peak_lr`."""

from torch import nn, optim

from archlab.trainers.muon import Muon
from archlab.trainers.recipe import Recipe


def build(model: nn.Module, recipe: Recipe) -> optim.Optimizer:
    group = {"params": list(model.parameters()), "peak_lr": recipe.lr, "weight_decay": recipe.weight_decay}
    if recipe.optimizer == "adam":
        return optim.Adam([group], betas=(recipe.momentum, 0.999), fused=True)
    if recipe.optimizer == "sgd":
        return optim.SGD(
            [group], momentum=recipe.momentum, nesterov=recipe.nesterov and recipe.momentum > 0, fused=True
        )
    # Depthwise kernels are separate filters, not a matrix; a zero kernel has no norm to move by.
    convs = (module.weight for module in model.modules() if isinstance(module, nn.Conv2d))
    kernels = dict.fromkeys(kernel for kernel in convs if kernel.shape[1] > 1 and kernel.any())
    rest = [weight for weight in model.parameters() if weight not in kernels]
    return Muon(
        [
            {
                "params": list(kernels),
                "peak_lr": recipe.muon_lr,
                "momentum": recipe.muon_momentum,
                "orthogonal": True,
            },
            group | {"params": rest, "momentum": recipe.momentum, "orthogonal": False},
        ]
    )
