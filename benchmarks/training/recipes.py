"""How soon `fast` reaches the paper recipe's error, and whether it ranks networks alike.

Runs go side by side on one thread each, as trials do, and are timed by their own CPU time.
"""

import math
import multiprocessing
import time
from concurrent.futures import Future, ProcessPoolExecutor
from itertools import combinations, pairwise
from pathlib import Path
from typing import Any

import torch
from scipy.stats import spearmanr

from archlab import catalog, data, nets
from archlab.search_space.candidates import Resolver
from archlab.search_space.matching import match
from archlab.trainers import Recipe
from archlab.trainers.loop import Training
from benchmarks.measuring import header, remembered, row

PAPER_EPOCHS = 16
LADDER = [1, 2, 3, 4, 6, 8, 11, 16, 23]
FAMILIES = [
    {"family": "wrn", "depth": 16, "k": 1},
    {"family": "resnext", "depth": 11, "k": 0.25, "cardinality": 2, "group_width": 8},
    {"family": "densenet", "depth": 22, "growth_rate": 8, "bottleneck": True},
]
RANKED_PARAMS = 30_000
RANKED = [  # each with the knob that is solved for that size
    ({"family": "wrn", "depth": 10}, "k"),
    ({"family": "wrn", "depth": 22}, "k"),
    ({"family": "wrn", "depth": 16, "dropout": "between"}, "k"),
    ({"family": "wrn", "depth": 10, "block": "B(3,1)"}, "k"),
    ({"family": "wrn", "depth": 10, "block": "B(1,3,1)"}, "k"),
    ({"family": "wrn", "depth": 16, "block": "B(1,1)"}, "k"),
    ({"family": "resnet", "depth": 14}, "k"),
    ({"family": "resnet", "depth": 26, "shortcut": "none"}, "k"),
    ({"family": "resnext", "depth": 11, "cardinality": 2, "group_width": 4}, "k"),
    ({"family": "densenet", "depth": 10}, "growth_rate"),
]


def _dataset(source: str) -> data.Dataset:
    name, _, root = source.partition("=")
    spec = {
        "source": name,
        "root": root or None,
        "image_size": 16,
        "train_size": 10_000,
        "val_size": 10_000,
        "flip": True,
    }
    return data.prepare(data.DataSpec.parse(spec).anchored(Path()))


def _train(source: str, knobs: dict[str, Any], settings: dict[str, Any], seed: int) -> tuple[float, float]:
    """The validation error, and the seconds of training."""
    torch.set_num_threads(1)
    dataset, recipe = _dataset(source), Recipe.parse(settings)
    network = nets.named(knobs["family"], {knob: value for knob, value in knobs.items() if knob != "family"})
    training, start = Training(network, recipe, dataset, seed), time.process_time()
    for _ in range(recipe.epochs):
        list(training.epoch())
    seconds = time.process_time() - start
    return training.evaluate(dataset.val).top1, seconds


def _run(
    keep: Path | None, source: str, knobs: dict[str, Any], recipe: str, epochs: int, seed: int = 0
) -> Any:
    settings = vars(Recipe.read(catalog.find("trainers", recipe))) | {"epochs": epochs}
    return remembered(keep, _train, source, knobs, settings, seed)


def _to_reach(target: float, first: int, *run: Any) -> float:
    """The seconds of a whole schedule that ends at `target`, between the two lengths that bracket it."""
    found, index = {}, LADDER.index(first)
    while 0 <= index < len(LADDER) and index not in found:
        found[index] = _run(*run, LADDER[index])
        index += -1 if found[index][0] <= target else 1
    for (worse, shorter), (better, longer) in pairwise(found[index] for index in sorted(found)):
        if worse > target >= better:
            return shorter * (longer / shorter) ** ((worse - target) / (worse - better))
    return found[0][1] if index < 0 else math.inf


def _compare(keep: Path | None, source: str, knobs: dict[str, Any]) -> tuple[float, ...]:
    target, seconds = _run(keep, source, knobs, "wrn-paper", PAPER_EPOCHS)
    return (
        target,
        seconds,
        *(_to_reach(target, first, keep, source, knobs, name) for name, first in (("fast", 4), ("sgd", 11))),
    )


def _pool(sources: list[str]) -> ProcessPoolExecutor:
    list(map(_dataset, sources))
    return ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn"))


def recipe(sources: list[str], keep: Path | None) -> None:
    """The time for `fast` and `sgd` to reach the error that `wrn-paper` ends at."""
    header(
        "data", "family", "paper's error %", "paper, s", "sgd, s", "fast, s", "against paper", "against sgd"
    )
    with _pool(sources) as pool:
        cases = [(source, knobs) for source in sources for knobs in FAMILIES]
        for (source, knobs), future in zip(
            cases, [pool.submit(_compare, keep, *case) for case in cases], strict=True
        ):
            error, paper, fast, sgd = future.result()
            times = (f"{seconds:.0f}" for seconds in (paper, sgd, fast))
            name = Path(source.partition("=")[0]).name
            row(name, knobs["family"], f"{error:.1f}", *times, f"{paper / fast:.1f}x", f"{sgd / fast:.1f}x")


def ranking(sources: list[str], keep: Path | None) -> None:
    """How a short `fast` run ranks ten nets of one size, beside `wrn-paper` from seed to seed."""
    ways = {
        "paper, seed 0": ("wrn-paper", PAPER_EPOCHS, 0),
        "paper, seed 1": ("wrn-paper", PAPER_EPOCHS, 1),
        "fast, 5 epochs": ("fast", 5, 2),
    }
    with _pool(sources) as pool:
        for source in sources:
            dataset, defaults = _dataset(source), {name: {} for name in nets.FAMILIES}
            resolver = Resolver(
                nets.Task(dataset.shape, len(dataset.classes)), nets.FAMILIES, defaults, {"": Recipe()}, ""
            )
            ranked = [match(resolver, knobs, knob, "params", RANKED_PARAMS) for knobs, knob in RANKED]
            runs: dict[str, list[Future[Any]]] = {
                way: [pool.submit(_run, keep, source, net.knobs, *how) for net in ranked]
                for way, how in ways.items()
            }
            errors = {way: [future.result()[0] for future in futures] for way, futures in runs.items()}
            header("net", "params", *ways)
            for net, *its_errors in zip(ranked, *errors.values(), strict=True):
                row(net.network.name, net.size.params, *(f"{error:.1f}" for error in its_errors))
            for one, other in combinations(ways, 2):
                print(
                    f"Spearman of {one} with {other}: {spearmanr(errors[one], errors[other]).statistic:.2f}"
                )
