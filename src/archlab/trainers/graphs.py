"""Replays the forward and backward pass as one CUDA graph, for nets whose time goes on launching kernels."""

from collections.abc import Callable

import torch
from torch import Tensor

Backward = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]

EAGER_STEPS = (
    12  # until cuDNN has chosen its kernels and BN's momentum has settled, since a graph freezes both
)


class Graphed:
    """Stands in for `backward`. The update stays outside the graph, as its rate changes at every step."""

    def __init__(self, backward: Backward) -> None:
        self.backward = backward
        self.calls = 0
        self.graph: torch.cuda.CUDAGraph | None = None
        self.stream = torch.cuda.Stream()

    def __call__(self, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        self.calls += 1
        if self.calls <= EAGER_STEPS:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):  # capture wants its warm-up off the default stream
                outputs = self.backward(images, labels)
            torch.cuda.current_stream().wait_stream(self.stream)
            return outputs
        if self.graph is None:
            self.graph, self.images, self.labels = torch.cuda.CUDAGraph(), images.clone(), labels.clone()
            with torch.cuda.graph(self.graph, stream=self.stream):
                self.outputs = self.backward(self.images, self.labels)
        self.images.copy_(images)
        self.labels.copy_(labels)
        self.graph.replay()
        return self.outputs
