"""What the training loop and an export ask of any task."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from torch import Tensor


class Evaluation(NamedTuple):
    metrics: dict[str, float]  # for every epoch: in percent, the lower the better; NaN after a bad output
    details: dict[str, Any]  # recorded for the validation images at the end
    mistakes: list[int]  # the positions of the images that were got wrong


class Task(Protocol):
    def targets(self, dataset: Any) -> Tensor:
        """With a row for each image."""

    def loss(
        self, model: Any, images: Tensor, targets: Tensor, smoothing: float = 0, progress: float = 0
    ) -> tuple[Tensor, Tensor]:
        """The batch's mean loss and its error, from 0 to 1. `progress` runs from 0 to 1 over training."""

    def judge(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """What `evaluation` needs of a batch, as a row for each image. It stays on the device."""

    def evaluation(self, judged: np.ndarray, classes: int) -> Evaluation: ...

    def predictions(self, model: Any, images: Tensor) -> Tensor: ...
