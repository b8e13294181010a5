"""Tries a user's module as training and evaluation will use it, to refuse what would give wrong numbers."""

import hashlib
import inspect
import linecache
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from archlab.nets.custom.code import is_library
from archlab.nets.network import Dims, FamilyError, Network

IMAGES = 3  # another number than the module was sized with


def rehearse(network: Network, dims: Dims) -> None:
    model, images = _built(network, dims, 0), torch.randn(IMAGES, *dims.shape, generator=torch.Generator())
    if inspect.ismethod(getattr(model.body, "loss", None)):
        fix = "archlab trains on cross-entropy and would never call it; remove or rename it"
        raise _refusal(model, "it has a `loss` method", r"def loss\b", fix)
    with torch.random.fork_rng([]), torch.enable_grad():
        _check_training(model.train(), images)
        _check_evaluation(model.eval(), images)


def loaded_digest(network: Network, dims: Dims) -> str:
    """Of the values that no seed changes, such as those from a file. In 16 bits, so that CPUs agree."""
    first, second = (_built(network, dims, seed).state_dict() for seed in (0, 1))
    hasher = hashlib.sha256()
    for name, values in first.items():
        if isinstance(values, Tensor) and values.is_floating_point() and values.equal(second[name]):
            hasher.update(values.half().numpy().tobytes())
    return hasher.hexdigest()[:16]


def _built(network: Network, dims: Dims, seed: int) -> Any:
    with torch.random.fork_rng([]), warnings.catch_warnings(action="ignore"):
        torch.default_generator.manual_seed(seed)
        return network.build(dims)


def _check_training(model: nn.Module, images: Tensor) -> None:
    scores = model(images)
    if not scores.requires_grad:
        fix = "let the scores depend on a parameter that can be trained"
        raise _refusal(
            model, "no gradient reaches its weights", r"detach|no_grad|requires_grad|\.data\b", fix
        )
    _check_logits(model, scores)
    own = set(model.parameters())
    if any(isinstance(leaf, nn.Parameter) and leaf not in own for leaf in _leaves(scores)):
        what = "it uses weights that are not among its parameters, and would be neither trained nor counted"
        raise _refusal(
            model, what, r"self\.\w+ = [\[{]", "make layers in __init__, and keep several in an nn.ModuleList"
        )
    scores.sum().backward()


def _check_evaluation(model: nn.Module, images: Tensor) -> None:
    with torch.no_grad():
        scores, again, alone = model(images), model(images), model(images[:1])
    _check_logits(model, scores)
    tolerance = 1e-3 * float(scores.nan_to_num().abs().max()) + 1e-6
    if not scores.allclose(again, atol=tolerance, equal_nan=True):
        fix = "draw random numbers only if self.training, as in F.dropout(x, p, self.training)"
        raise _refusal(
            model, "its scores are random in evaluation", r"\bF\.dropout|functional\.dropout|rand", fix
        )
    if not scores[:1].allclose(alone, atol=tolerance, equal_nan=True):
        what = "an image's scores depend on the other images of its batch, in evaluation too"
        fix = "keep running statistics, and reduce over no batch dimension"
        raise _refusal(model, what, r"track_running_stats|batch_norm\(|\.(mean|std|max)\((0|dim=0)?\)", fix)


def _check_logits(model: nn.Module, scores: Tensor) -> None:
    sums_to_one = bool((scores >= 0).all()) and scores.sum(1).allclose(torch.ones(len(scores)), atol=1e-4)
    if sums_to_one or type(scores.grad_fn).__name__.startswith("Sigmoid"):
        fix = "return the logits, since the loss and the export apply softmax themselves"
        raise _refusal(
            model, "its outputs are probabilities, not logits", r"(?i)(?<!log_)softmax|sigmoid", fix
        )


def _leaves(scores: Tensor) -> Iterator[Tensor | None]:
    seen, ahead = set(), [scores.grad_fn]
    while ahead:
        if (node := ahead.pop()) and node not in seen:
            seen.add(node)
            ahead += [each for each, _ in node.next_functions]
            yield getattr(node, "variable", None)


def _refusal(model: nn.Module, what: str, pattern: str, fix: str) -> FamilyError:
    """With the likeliest line of the user's code: the last that matches the pattern."""
    functions = (member for module in model.modules() for member in vars(type(module)).values())
    files = [function.__code__.co_filename for function in functions if inspect.isfunction(function)]
    for file in (file for file in dict.fromkeys(files) if not is_library(file)):
        linecache.checkcache(file)
        for number, line in reversed(list(enumerate(linecache.getlines(file), 1))):
            if re.search(pattern, line):
                return FamilyError(f"{what} ({Path(file).name}, line {number}: {line.strip()}); {fix}")
    return FamilyError(f"{what}; {fix}")
