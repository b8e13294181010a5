"""The optimiser that a recipe asks for."""

from torch import nn, optim

from archlab.trainers.recipe import Recipe


def build(model: nn.Module, recipe: Recipe) -> optim.Optimizer:
    weights, lr, decay = model.parameters(), recipe.lr, recipe.weight_decay
    if recipe.optimizer == "adam":
        return optim.Adam(weights, lr, betas=(recipe.momentum, 0.999), weight_decay=decay, fused=True)
    nesterov = recipe.nesterov and recipe.momentum > 0
    return optim.SGD(weights, lr, recipe.momentum, weight_decay=decay, nesterov=nesterov, fused=True)
