"""Replays a whole training step as one CUDA graph, once the graph has been seen to do what an eager step does."""

import math
from collections.abc import Callable
from functools import cache
from typing import Protocol

import torch
from torch import Tensor

from archlab.nets.classifier import Classifier
from archlab.trainers import faults

# Until cuDNN has chosen its kernels and BN's momentum has settled, since a graph freezes both.
EAGER_STEPS = 12
TOLERANCE = 0.05  # of a step's length: cuDNN sums in no fixed order, and in half precision
AGREEING = 0.9  # of the tensors, since the gradient of a few is nothing but rounding


class Stepper(Protocol):
    def update(self, images: Tensor, targets: Tensor) -> None: ...
    def tensors(self) -> list[Tensor]:
        """Everything that `update` changes."""


def can_replay(model: Classifier) -> bool:
    """A graph freezes whatever Python decides, and no check of one step could see that change later.

    That rules out modules written elsewhere and a family's own loss. Recomputing layers can't be captured.
    """
    return type(model) is Classifier and not any(getattr(m, "recompute", False) for m in model.modules())


class Graphs:
    """Keeps a graph for the current shape of batch. It holds no reference to the run, so that ending one frees it."""

    def __init__(self) -> None:
        self.problem = ""  # why steps are eager from now on
        self.replays = 0
        self._shape: tuple[int, ...] = ()
        self._steps = 0  # at this shape
        self._replay: Callable[[Tensor, Tensor], None] | None = None

    def update(self, run: Stepper, images: Tensor, targets: Tensor) -> None:
        if images.shape != self._shape:
            self._shape, self._steps, self._replay = images.shape, 0, None
        self._steps += 1
        if self.problem:
            run.update(images, targets)
        elif self._replay is None:
            self._warm_up(run, images, targets)
        elif self._steps == EAGER_STEPS + 1:  # a later batch and rate than the capture saw
            self._check(self._replay, run, images, targets)
        else:
            self._replay(images, targets)
            self.replays += 1

    def _warm_up(self, run: Stepper, images: Tensor, targets: Tensor) -> None:
        _stream().wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(_stream()):  # capture wants its warm-up off the default stream
            run.update(images, targets)
        torch.cuda.current_stream().wait_stream(_stream())
        if self._steps == EAGER_STEPS:
            try:
                self._replay = _captured(run, images.clone(), targets.clone())
            except RuntimeError as error:
                if faults.is_out_of_memory(error):
                    raise
                self.problem = f"capturing a step failed: {str(error).splitlines()[0]}"

    def _check(
        self, replay: Callable[[Tensor, Tensor], None], run: Stepper, images: Tensor, targets: Tensor
    ) -> None:
        """Take one step both ways from the same state, and keep the eager one."""
        tensors = [tensor.detach() for tensor in run.tensors()]
        before = [tensor.clone() for tensor in tensors]
        with torch.random.fork_rng([images.device] if images.is_cuda else []):
            replay(images, targets)
        replayed = [tensor.clone() for tensor in tensors]
        torch._foreach_copy_(tensors, before)
        run.update(images, targets)
        gaps, steps = (torch.stack(list(map(_distance, tensors, others))) for others in (replayed, before))
        shares = torch.where(gaps == 0, 0, gaps / steps).nan_to_num(math.inf).sort().values
        share = shares[int(AGREEING * (len(shares) - 1))].item()
        if share > TOLERANCE:
            self._replay, self.problem = None, f"a replayed step was {share:.0%} away from the eager one"


def _captured(run: Stepper, images: Tensor, targets: Tensor) -> Callable[[Tensor, Tensor], None]:
    graph = torch.cuda.CUDAGraph()
    # Only this thread is captured: another may be pinning the next batches.
    with torch.cuda.graph(graph, stream=_stream(), capture_error_mode="thread_local"):
        run.update(images, targets)

    def replay(new_images: Tensor, new_targets: Tensor) -> None:
        images.copy_(new_images)
        targets.copy_(new_targets)
        graph.replay()

    return replay


def _distance(one: Tensor, other: Tensor) -> Tensor:
    return torch.linalg.vector_norm((one - other).float())


@cache
def _stream() -> "torch.cuda.Stream":
    """One for the process, since cuBLAS keeps a workspace for every stream that it has met."""
    return torch.cuda.Stream()
