"""The measurements that the papers argue from. None of them changes the run."""

import copy
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from archlab.nets.classifier import Classifier
from archlab.tasks.base import Evaluation
from archlab.trainers import speedups
from archlab.trainers.loop import Training
from archlab.trainers.timing import median_seconds

TRAIN_SAMPLE = 2000


def on_training_images(training: Training) -> Evaluation:
    """Of a fixed sample of the training images, evaluated as validation images are."""
    return training.evaluate(np.sort(_sample(training, TRAIN_SAMPLE)))


def responses(training: Training) -> list[float]:
    """The deviation of each spatial conv's output, in running order, after the norm that follows it, if any."""
    deviations: list[Tensor] = []
    last: Tensor | None = None

    def note(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        nonlocal last
        if isinstance(module, nn.Conv2d):
            deviations.append(output.float().std())
            last = output
        elif inputs[0] is last:
            deviations[-1] = output.float().std()

    training.model.eval()
    with ExitStack() as hooks, torch.no_grad():
        for module in training.model.modules():
            if isinstance(module, nn.BatchNorm2d) or _is_spatial(module):
                hooks.enter_context(module.register_forward_hook(note))
        training.model(_batch(training)[0])
    return [deviation.item() for deviation in deviations]


def gradient_norms(training: Training) -> list[float]:
    """The norm of each spatial conv's weight gradient, on one fixed batch, in float32."""
    with _undone(training):
        _backward(training, training.model, _batch(training), autocast=False)
        gradients = [m.get_parameter("weight").grad for m in training.model.modules() if _is_spatial(m)]
        return [gradient.norm().item() for gradient in gradients if gradient is not None]


def step_milliseconds(training: Training) -> float:
    """Forward plus backward, for one batch. The module is plain, since our fast paths favour some shapes."""
    with _undone(training):
        model, batch = speedups.plain_copy(training.model), _batch(training)
        step = partial(_backward, training, model, batch, training.precision != "fp32")
        return 1000 * median_seconds(step, training.device)


def _backward(training: Training, model: Classifier, batch: tuple[Tensor, Tensor], autocast: bool) -> None:
    model.zero_grad()
    with training.autocast() if autocast else nullcontext():
        loss, _ = training.loss(model, *batch)
    loss.backward()


def _is_spatial(module: nn.Module) -> bool:
    return isinstance(module, nn.Conv2d) and module.kernel_size != (1, 1)


def _sample(training: Training, count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(training.batches.source.train)[:count]


def _batch(training: Training) -> tuple[Tensor, Tensor]:
    return next(training.batches.evaluation(_sample(training, training.batches.size)))


@contextmanager
def _undone(training: Training) -> Iterator[None]:
    """Training mode, with running statistics and random state put back afterwards."""
    state = copy.deepcopy(training.model.state_dict())
    with torch.random.fork_rng([training.device] if training.device.type == "cuda" else []):
        training.model.train()
        yield
    training.model.load_state_dict(state)
