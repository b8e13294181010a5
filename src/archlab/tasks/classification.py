"""One class for each image."""

import math
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from archlab.nets.classifier import Classifier
from archlab.tasks.base import Evaluation

MOST_CLASSES = 1000  # whose errors are recorded one by one


class Classification:
    def targets(self, dataset: Any) -> Tensor:
        return torch.tensor(np.asarray(dataset.labels))

    def loss(
        self, model: Classifier, images: Tensor, targets: Tensor, smoothing: float = 0, progress: float = 0
    ) -> tuple[Tensor, Tensor]:
        scores, auxiliary, penalties = model(images, targets, progress)
        if model.gives_lengths:  # the margins do the work of label smoothing
            loss = margin_loss(scores, targets)
        else:
            loss = F.cross_entropy(scores, targets, label_smoothing=smoothing)
        early = (w * F.cross_entropy(each, targets, label_smoothing=smoothing) for w, each in auxiliary)
        return sum([*early, *penalties], loss), (scores.argmax(1) != targets).float().mean()

    def judge(self, outputs: Tensor, targets: Tensor) -> Tensor:
        outside_five = (outputs.topk(min(5, outputs.shape[1])).indices != targets[:, None]).all(1)
        finite = outputs.isfinite().all(1)
        return torch.stack([targets, outputs.argmax(1) != targets, outside_five, finite], 1)

    def evaluation(self, judged: np.ndarray, classes: int) -> Evaluation:
        labels, wrong, outside_five, finite = judged.T
        counts = {"error": wrong} | ({"top5_error": outside_five} if classes > 5 else {})
        metrics = {k: 100 * int(n.sum()) / len(n) if finite.all() else math.nan for k, n in counts.items()}
        images, missed = (np.bincount(labels, weights, classes).tolist() for weights in (None, wrong))
        errors = [100 * m / n if n else None for m, n in zip(missed, images, strict=True)]
        details: dict[str, Any] = {"val_balanced_error": fmean(e for e in errors if e is not None)}
        details |= {"class_errors": [e and round(e, 2) for e in errors]} if classes <= MOST_CLASSES else {}
        return Evaluation(metrics, details, wrong.nonzero()[0].tolist())

    def predictions(self, model: Classifier, images: Tensor) -> Tensor:
        """Each class's probability."""
        return model(images) if model.gives_lengths else model(images).softmax(1)


def margin_loss(lengths: Tensor, labels: Tensor) -> Tensor:
    present = torch.zeros_like(lengths).scatter_(1, labels[:, None], 1.0)
    losses = present * (0.9 - lengths).relu() ** 2 + 0.5 * (1 - present) * (lengths - 0.1).relu() ** 2
    return losses.sum(1).mean()


TASK = Classification()
