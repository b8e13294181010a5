"""Stands in for CUDA on a CPU, so that the code for a GPU takes its own branches there."""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only


class Launches(TorchDispatchMode):
    """Counts the kernels that a GPU would launch. A list of tensors takes one, if they are laid out alike."""

    count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name = function.__name__
        if name.startswith("_foreach_copy") and any(
            a.stride() != b.stride() for a, b in zip(*args, strict=True)
        ):
            self.count += len(args[0])
        elif not (function.is_view or name.startswith(("_record", "empty", "_unsafe_view"))):
            self.count += 1
        return function(*args, **kwargs or {})


class Graph(TorchDispatchMode):
    """As a CUDA graph: capturing changes nothing, and a replay repeats the kernels with no Python between them."""

    def __init__(self):
        super().__init__()
        self.calls, self.made, self.before = [], set(), {}

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function is torch.ops.aten._local_scalar_dense.default:
            raise RuntimeError("operation not permitted when stream is capturing")
        for tensor in tensors((args, kwargs)):
            if (memory := tensor.untyped_storage()).data_ptr() not in self.made | self.before.keys():
                self.before[memory.data_ptr()] = memory, memory.clone()
        result = function(*args, **kwargs or {})
        self.made |= {tensor.untyped_storage().data_ptr() for tensor in tensors(result)} - self.before.keys()
        if function.namespace == "aten":
            self.calls.append(
                (function, *tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs or {}, result)))
            )
        return result

    @torch.no_grad()
    def replay(self):
        for function, args, kwargs, result in self.calls:
            for old, new in zip(tensors(result), tensors(function(*args, **kwargs)), strict=True):
                if old.data_ptr() != new.data_ptr():
                    old.copy_(new)


@contextmanager
def capturing(graph, **_):
    try:
        with torch.random.fork_rng([]), graph:
            yield
    finally:
        for memory, old in graph.before.values():
            memory.copy_(old)


def tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def with_graphs(monkeypatch):
    from archlab.trainers import graphs

    stream = SimpleNamespace(wait_stream=lambda _: None)
    monkeypatch.setattr(graphs, "_stream", lambda: stream)
    fakes = {"CUDAGraph": Graph, "graph": capturing, "stream": nullcontext, "current_stream": lambda: stream}
    for name, fake in fakes.items():
        monkeypatch.setattr(torch.cuda, name, fake)


def with_cards(monkeypatch, *majors, fault=None):
    """Cards of these compute capabilities. `fault` is called in place of their first kernel."""
    cards = [SimpleNamespace(name=f"sm_{major}0", major=major, total_memory=16 * 2**30) for major in majors]
    monkeypatch.setattr(torch.cuda, "init", lambda: None)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(cards))
    monkeypatch.setattr(torch.cuda, "get_device_properties", cards.__getitem__)
    monkeypatch.setattr(torch, "ones", lambda *_, **__: fault() if fault else torch.zeros(1))
