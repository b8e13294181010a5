"""How soon `fast` reaches the error of other recipes, and whether it ranks networks as a long one does.

Runs go side by side on one thread each, as trials do, and are timed by their own CPU time.
"""

import math
import multiprocessing
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any

import torch
from scipy.stats import spearmanr

from archlab import data, nets
from archlab.config import catalog
from archlab.search_space.candidates import Resolver
from archlab.search_space.matching import match
from archlab.trainers import Recipe, devices, process
from archlab.trainers.loop import Training
from benchmarks.measuring import header, remembered, row
from benchmarks.training import expert, plain, speed

IMAGES, SEEDS = 4000, (0, 1, 2)
EXPERT_EPOCHS, FULL_SIZE_EPOCHS = 10, 5
LADDER = [1, 2, 3, 4, 5, 6, 8, 11, 16]
FAMILIES = {
    "wrn-16-1": ({}, partial(plain.wrn, 16, 1)),
    "resnext-11-2x8d": ({"k": 0.25}, partial(plain.resnext, 11, 2, 8)),
    "densenet-bc-22-8": ({}, partial(plain.densenet_bc, 22, 8)),
}
# What `fast` was in the first release.
FULL_SIZE_MUON = {"optimizer": "muon", "lr": 0.2, "warmup": 0.1, "label_smoothing": 0.1, "clip_norm": 2}
FULL_SIZE_MUON |= {"shift": 0.0625, "mirror": "alternating"}

LONG_EPOCHS, SHORT_EPOCHS = 20, 8
RANKED_PARAMS = 20_000
RANKED = [  # each with the knob that is solved for that size
    ({"family": "wrn", "depth": 10}, "k"),
    ({"family": "wrn", "depth": 16}, "k"),
    ({"family": "wrn", "depth": 22}, "k"),
    ({"family": "wrn", "depth": 16, "dropout": "between", "dropout_rate": 0.1}, "k"),
    ({"family": "wrn", "depth": 16, "block": "B(3,1)"}, "k"),
    ({"family": "wrn", "depth": 10, "stem_stride": 2}, "k"),
    ({"family": "resnet", "depth": 8}, "k"),
    ({"family": "resnet", "depth": 14}, "k"),
    ({"family": "resnext", "depth": 11, "cardinality": 2, "group_width": 4}, "k"),
    ({"family": "densenet", "depth": 16, "bottleneck": True}, "growth_rate"),
]

Outcome = tuple[float, float]  # the validation error, and the seconds of training


def _dataset(source: str, images: int = IMAGES) -> data.Dataset:
    name, _, root = source.partition("=")
    spec = {"source": name, "root": root or None, "train_size": images, "val_size": 5000, "flip": True}
    return data.prepare(data.DataSpec.parse(spec).anchored(Path()))


def _settings(recipe: str, epochs: int) -> dict[str, Any]:
    return vars(Recipe.read(catalog.find("trainers", recipe))) | {"epochs": epochs}


def _ours(source: str, images: int, name: str, knobs: Any, settings: Any, seed: int) -> Outcome:
    process.dedicate(threads=1)
    dataset, recipe = _dataset(source, images), Recipe.parse(settings)
    training, start = Training(nets.named(name, knobs), recipe, dataset, seed), time.process_time()
    for _ in range(recipe.epochs):
        list(training.epoch())
    seconds = time.process_time() - start
    return training.evaluate(dataset.val).metrics["error"], seconds


def _experts(source: str, images: int, name: str, settings: Any, seed: int) -> Outcome:
    process.dedicate(threads=1)  # these processes are shared, so it gets our allocator's setting too
    torch.manual_seed(seed)
    dataset = _dataset(source, images)
    model, start = FAMILIES[name][1](channels=dataset.shape[0]), time.process_time()
    expert.one_cycle(model, dataset, *settings)
    seconds = time.process_time() - start
    return expert.error(model, dataset), seconds


def _compiling(source: str, name: str) -> tuple[float, float]:
    """The share of a step's time that is left after compiling, and the seconds that compiling takes."""
    shape = (expert.BATCH, *_dataset(source).shape)
    eager, compiled = (
        speed.experts_step(FAMILIES[name][1](channels=shape[1]), shape, c) for c in (False, True)
    )
    start = time.monotonic()
    compiled()
    seconds = time.monotonic() - start
    return speed.step_seconds(compiled, 2) / speed.step_seconds(eager, 2), seconds


class Runs:
    """Each run is kept, so that the benchmark can be stopped and resumed."""

    def __init__(self, pool: Executor, keep: Path | None) -> None:
        self.pool, self.keep = pool, keep

    def each(self, function: Callable[..., Any], calls: Iterable[tuple[Any, ...]]) -> list[Any]:
        futures = [self.pool.submit(remembered, self.keep, function, *call) for call in calls]
        return [future.result() for future in futures]

    def mean(self, function: Callable[..., Outcome], *arguments: Any) -> Outcome:
        errors, seconds = zip(*self.each(function, ((*arguments, seed) for seed in SEEDS)), strict=True)
        return fmean(errors), fmean(seconds)

    def ours(self, source: str, name: str, settings: Any, images: int = IMAGES) -> Outcome:
        return self.mean(_ours, source, images, name, FAMILIES[name][0], settings)

    def experts(self, source: str, name: str, epochs: int, images: int = IMAGES) -> Outcome:
        return self.mean(_experts, source, images, name, (epochs, expert.BATCH, expert.PEAK_LR))

    def to_reach(self, target: float, source: str, name: str, first: int) -> float:
        """The seconds of a whole `fast` schedule that ends at `target`, between two lengths that bracket it."""
        found, index = {}, LADDER.index(first)
        while 0 <= index < len(LADDER) and index not in found:
            found[index] = self.ours(source, name, _settings("fast", LADDER[index]))
            index += -1 if found[index][0] <= target else 1
        for (worse, shorter), (better, longer) in pairwise(found[index] for index in sorted(found)):
            if worse > target >= better:
                return shorter * (longer / shorter) ** ((worse - target) / (worse - better))
        return found[0][1] if index < 0 else math.inf

    def compare(self, source: str, name: str) -> list[tuple[float, float, float]]:
        """For the expert and for Muon at full size: the error, its seconds, and the seconds that `fast` needs."""
        error, seconds = self.experts(source, name, EXPERT_EPOCHS)
        [(left, compiling)] = self.each(_compiling, [(source, name)])
        theirs = [(error, min(seconds, left * seconds + compiling))]
        theirs += [self.ours(source, name, FULL_SIZE_MUON | {"epochs": FULL_SIZE_EPOCHS})]
        return [(*each, self.to_reach(each[0], source, name, first=4)) for each in theirs]


def _pool(sources: list[str]) -> ProcessPoolExecutor:
    print(devices.cpu())
    list(map(_dataset, sources))
    return ProcessPoolExecutor(devices.usable_cores(), multiprocessing.get_context("spawn"))


def _name(source: str) -> str:
    return Path(source.partition("=")[0]).name


def recipe(sources: list[str], keep: Path | None) -> None:
    """The time for `fast` to reach the error of an expert's one-cycle SGD, and of Muon at full size."""
    cases, leads = list(product(sources, FAMILIES)), []
    with _pool(sources) as pool, ThreadPoolExecutor(len(cases)) as waiting:
        titles = (
            f"{way}: {what}" for way in ("expert", "Muon") for what in ("error %", "s", "fast, s", "lead")
        )
        header("data", "net", *titles)
        compared = waiting.map(Runs(pool, keep).compare, *zip(*cases, strict=True))
        for (source, name), both in zip(cases, compared, strict=True):
            cells = (
                (f"{e:.1f}", f"{theirs:.0f}", f"{ours:.1f}", f"{theirs / ours:.1f}x")
                for e, theirs, ours in both
            )
            row(_name(source), name, *(cell for four in cells for cell in four))
            leads.append([theirs / ours for _, theirs, ours in both])
    print("Geometric means:", *(f"{geometric_mean(each):.2f}x" for each in zip(*leads, strict=True)))


def few_steps(sources: list[str], keep: Path | None) -> None:
    """Five epochs of wrn-16-1 on 1,000 images."""
    with _pool(sources) as pool:
        header("data", "expert: error % (s)", "Muon at full size", "fast")
        for source in sources:
            runs = Runs(pool, keep)
            found = [runs.experts(source, "wrn-16-1", 5, 1000)]
            for settings in (FULL_SIZE_MUON | {"epochs": 5}, _settings("fast", 5)):
                found.append(runs.ours(source, "wrn-16-1", settings, 1000))
            row(_name(source), *(f"{error:.1f} ({seconds:.0f})" for error, seconds in found))


def ranking(sources: list[str], keep: Path | None) -> None:
    """How a short `fast` run ranks ten nets of one size, beside a long `sgd` run from seed to seed."""
    ways = {
        f"sgd, seed {seed}": (_settings("sgd", LONG_EPOCHS) | {"batch_size": 64}, seed) for seed in (0, 1)
    }
    ways |= {f"fast, seed {seed}": (_settings("fast", SHORT_EPOCHS), seed) for seed in (2, 3)}
    with _pool(sources) as pool:
        for source in sources:
            dataset, defaults = _dataset(source), {name: {} for name in nets.FAMILIES}
            dims = nets.Dims(dataset.shape, len(dataset.classes))
            resolver = Resolver(dims, nets.FAMILIES, defaults, {"": Recipe()}, "")
            ranked = [match(resolver, knobs, knob, "params", RANKED_PARAMS) for knobs, knob in RANKED]
            models = [(source, IMAGES, net.network.family, net.network.knobs()) for net in ranked]
            found = Runs(pool, keep).each(
                _ours, ((*model, *how) for how in ways.values() for model in models)
            )
            by_way = {way: found[n * len(ranked) :][: len(ranked)] for n, way in enumerate(ways)}
            errors = {way: [error for error, _ in outcomes] for way, outcomes in by_way.items()}
            header("net", "params", *ways)
            for net, *its_errors in zip(ranked, *errors.values(), strict=True):
                row(net.network.name, net.size.params, *(f"{error:.1f}" for error in its_errors))
            row("seconds", "", *(f"{sum(s for _, s in outcomes):.0f}" for outcomes in by_way.values()))
            for long in list(ways)[:2]:
                row(
                    f"Spearman with {long}",
                    "",
                    *(f"{spearmanr(errors[long], e)[0]:.2f}" for e in errors.values()),
                )
