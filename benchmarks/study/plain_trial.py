"""A Tune trial as its users write one: a plain loop over a DataLoader, with one report an epoch."""

import time
from typing import Any

import numpy as np
import torch
from ray import tune
from torch.nn import functional as F
from torch.optim.lr_scheduler import LRScheduler, MultiStepLR, OneCycleLR

from benchmarks.training import plain

Split = tuple[np.ndarray, np.ndarray]


def train(
    config: dict[str, Any], seed: int, recipe: str, epochs: int, training: Split, validation: Split
) -> None:
    started = time.time()
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    last = {"B(3,3)": 3, "B(3,1)": 1}[config["block"]]
    model = plain.wrn(config["depth"], config["k"], config["dropout_rate"], last, training[0].shape[-1])
    for module in model.modules():
        if isinstance(module, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(module.weight)
    params = sum(weight.numel() for weight in model.parameters())
    loader = plain.loader(*training, batch_size=64, workers=0, device="cpu")
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9, weight_decay=5e-4, nesterov=True)
    schedule = _schedule(recipe, optimizer, epochs * len(loader))
    images = (torch.tensor(validation[0]).permute(0, 3, 1, 2).contiguous() / 255 - 0.5) / 0.25
    for epoch in range(1, epochs + 1):
        model.train()
        for batch, labels in loader:
            optimizer.zero_grad()
            loss = F.cross_entropy(model(batch), labels)
            loss.backward()
            optimizer.step()
            schedule.step()
        model.eval()
        with torch.no_grad():
            guesses = torch.cat([model(part).argmax(1) for part in images.split(256)]).numpy()
        error = 100 * float((guesses != validation[1]).mean())
        tune.report({"val_error": error, "params": params, "epoch": epoch, "started": started})


def _schedule(recipe: str, optimizer: torch.optim.Optimizer, steps: int) -> LRScheduler:
    if recipe == "one-cycle":
        return OneCycleLR(optimizer, 0.2, total_steps=steps)
    return MultiStepLR(optimizer, [round(share * steps) for share in (0.3, 0.6, 0.8)], 0.2)
