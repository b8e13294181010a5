"""A whole search on real images: how soon each way reaches the hypervolume that the usual script ends with."""

import math
import statistics
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

import archlab
from archlab import data, nets
from archlab.analysis.front import hypervolumes
from archlab.backends.mlflow import store
from benchmarks.measuring import header, isolated, remembered, row
from benchmarks.study import usual

Finished = list[tuple[float, int, float]]  # seconds since training began, parameters and error

DEPTHS, BLOCKS, WIDTHS, DROPOUT = [10, 16, 22], ["B(3,3)", "B(3,1)"], (0.25, 1.0), 0.3
# Each recipe's epochs are about those in which it reaches the paper's error: see `benchmarks.training recipe`.
WAYS: dict[
    str, tuple[str, int, float, dict[str, str] | None]
] = {  # recipe, epochs, seconds, archlab's search
    "usual script, paper's recipe": ("paper", 16, 160, None),
    "usual script, one-cycle SGD": ("one-cycle", 10, 100, None),
    "archlab, TPE, paper's recipe": ("wrn-paper", 16, 60, {"sampler": "tpe", "pruner": "none"}),
    "archlab, TPE, fast": ("fast", 5, 40, {"sampler": "tpe", "pruner": "none"}),
    "archlab, random, fast": ("fast", 5, 40, {"sampler": "random", "pruner": "none"}),
    "archlab": ("fast", 5, 40, {}),
}
GAINS = {"platform and training loop": 0, "recipe": 2, "search": 3}  # each from this way to the next of these


def _data(source: str) -> dict[str, Any]:
    name, _, root = source.partition("=")
    sizes = {"image_size": 12, "train_size": 2048, "val_size": 1000, "test_size": 100}
    return {"source": name, "root": root or None, "flip": True, **sizes}


def _ours(
    source: str, recipe: str, epochs: int, seconds: float, search: dict[str, str], seed: int
) -> Finished:
    space = {"family": "wrn", "depth": DEPTHS, "block": BLOCKS, "dropout": ["none", "between"]}
    study = {
        "data": _data(source),
        "trainer": {
            "recipe": recipe,
            "epochs": epochs,
            "batch_size": 64,
            "shift": 1 / 12,
        },  # a pixel, as theirs
        "space": space | {"k": {"min": WIDTHS[0], "max": WIDTHS[1], "log": True}, "dropout_rate": DROPOUT},
        "search": {"hours": seconds / 3600, "seed": seed, **search},
        "latency": {"after_search": False},
    }
    with tempfile.TemporaryDirectory() as runs:
        store.create_database(Path(runs))  # start-up is left out on both sides
        trials = archlab.run(study, dir=runs, quiet=True).record.trials
    began = min(trial.curve["time"][0] - trial.curve["seconds"][0] for trial in trials if trial.epochs)
    return sorted((t.updated - began, t.params, t.last("val_error")) for t in trials if t.state == "complete")


def _space(trial: Any) -> None:
    trial.suggest_int("depth", DEPTHS[0], DEPTHS[-1], step=6)
    trial.suggest_float("k", *WIDTHS, log=True)
    trial.suggest_categorical("block", BLOCKS)
    trial.suggest_categorical("dropout_rate", [0, DROPOUT])


def _theirs(source: str, recipe: str, epochs: int, seconds: float, seed: int) -> Finished:
    import archlab.backends.ray  # noqa: F401, I001
    from ray import tune

    from benchmarks.study.plain_trial import train

    dataset = data.prepare(data.DataSpec.parse(_data(source)).anchored(Path()))
    training, validation = (
        (dataset.images[part], dataset.labels[part]) for part in (dataset.train, dataset.val)
    )
    trial = tune.with_parameters(
        train, seed=seed, recipe=recipe, epochs=epochs, training=training, validation=validation
    )
    ends: list[dict[str, Any]] = []
    usual.run(trial, _space, -1, lambda t: ends.append(t.last_result | {"ended": time.time()}), seed, seconds)
    began = min(end["started"] for end in ends if "started" in end)
    return [
        (end["ended"] - began, end["params"], end["val_error"]) for end in ends if end.get("epoch") == epochs
    ]


def _search(source: str, recipe: str, epochs: int, seconds: float, search: Any, seed: int) -> Finished:
    if search is None:
        return isolated(_theirs, source, recipe, epochs, seconds, seed)[0]
    return isolated(_ours, source, recipe, epochs, seconds, search, seed)[0]


def _areas(source: str, searches: dict[str, list[Finished]]) -> dict[str, list[list[tuple[float, float]]]]:
    """Each search's hypervolume over time: up to the space's largest net, and the baselines' 90th percentile."""
    dims = nets.Dims(*data.peek(data.DataSpec.parse(_data(source)).anchored(Path())))
    largest = nets.named("wrn", {"depth": DEPTHS[-1], "k": WIDTHS[1]}).size(dims).params
    errors = [error for way in list(WAYS)[:2] for run in searches[way] for _, _, error in run]
    worst = statistics.quantiles(errors, n=10)[-1]

    def over_time(run: Finished) -> list[tuple[float, float]]:
        times, sizes, errors = zip(*run, strict=True)
        return list(zip(times, hypervolumes(sizes, errors, largest, worst), strict=True))

    return {way: list(map(over_time, runs)) for way, runs in searches.items()}


def main(source: str, seeds: int, keep: Path | None) -> None:
    searches: dict[str, list[Finished]] = {way: [] for way in WAYS}
    for seed in range(seeds):
        for way, settings in WAYS.items():
            searches[way].append(remembered(keep, _search, source, *settings, seed))
    areas = _areas(source, searches)
    header("way", "budget, s", "trials trained in full", "hypervolume at the end, by seed")
    for way, runs in areas.items():
        row(
            way, WAYS[way][2], ", ".join(str(len(run)) for run in runs), _listed([run[-1][1] for run in runs])
        )
    for baseline in list(WAYS)[:2]:
        header(f"to the hypervolume of: {baseline}", "seconds, by seed", "sooner, geometric mean")
        goals = [run[-1][1] for run in areas[baseline]]
        times = {way: list(map(_first, runs, goals)) for way, runs in areas.items()}
        for way, each in times.items():
            row(way, _listed(each), _ratio(times[baseline], each))
    header("gain of", "seconds before", "after", "sooner, to the lower hypervolume of the two")
    ways = [list(WAYS)[index] for index in (*GAINS.values(), -1)]
    for gain, (before, after) in zip(GAINS, pairwise(ways), strict=True):
        goals = [
            min(one[-1][1], other[-1][1]) for one, other in zip(areas[before], areas[after], strict=True)
        ]
        slow, quick = (list(map(_first, areas[way], goals)) for way in (before, after))
        row(gain, _listed(slow), _listed(quick), _ratio(slow, quick))


def _first(run: list[tuple[float, float]], goal: float) -> float:
    return next((seconds for seconds, area in run if area >= goal), math.inf)


def _listed(values: list[float]) -> str:
    return ", ".join(f"{value:.1f}" if value < math.inf else "never" for value in values)


def _ratio(slow: list[float], quick: list[float]) -> str:
    if math.inf in quick:
        return ""
    return f"{statistics.geometric_mean(a / b for a, b in zip(slow, quick, strict=True)):.1f}x"
