"""A search's results in words and tables."""

import pandas as pd

from archlab.analysis.front import standard_error
from archlab.dashboards.formats import count, duration, fixed, plural
from archlab.dashboards.table import Table
from archlab.studies.results import Results


def trial_table(trials: pd.DataFrame) -> Table:
    columns = {
        "Trial": [str(number) for number in trials["trial"]],
        "Model": [label(row) for _, row in trials.iterrows()],
        "Params": [count(value) for value in trials["params"]],
        "MACs": [count(value) for value in trials["macs"]],
        "Val error %": [fixed(value) for value in trials["val_error"]],
        "Test error %": [fixed(value) for value in trials["test_error"]],
        "Time": [duration(value) for value in trials["seconds"]],
    }
    return Table(columns, left=["Model"])


def label(row: pd.Series) -> str:
    """A trial's model, with the trainer settings that were searched."""
    settings = row[[str(name).startswith("trainer.") for name in row.index]].dropna()
    return " ".join([row["model"], *(f"{str(k).removeprefix('trainer.')}={v}" for k, v in settings.items())])


def setup(results: Results) -> str:
    """What every figure of the study rests on."""
    data, trainer = results.manifest.data, results.manifest.resolved["trainer"]
    source = results.manifest.resolved["data"]["source"].rsplit("/", 1)[-1]
    parts = {"train": "training", "val": "validation", "test": "test"}
    images = ", ".join(f"{n:,} {parts[split]}" for split, n in data["counts"].items() if n)
    epochs = sorted({trial.planned_epochs for trial in results.record.trials}) or [trainer["epochs"]]
    length = plural(epochs[0], "epoch") if len(epochs) == 1 else f"{epochs[0]} to {epochs[-1]} epochs"
    recipes = dict.fromkeys([trainer["recipe"], *results.manifest.resolved["other_trainers"]])
    shape = "x".join(map(str, data["shape"]))
    return f"{source} at {shape} ({images} images); recipe {' or '.join(recipes)}, {length}."


def progress(results: Results) -> str:
    states = results.trials["state"].value_counts()
    ended = sum(trial.ended for trial in results.record.trials)
    text = f"{ended:,} of {plural(results.planned, 'trial')} ended"
    text += ": " * bool(len(states)) + ", ".join(f"{n:,} {state}" for state, n in states.items()) + "."
    if saved := results.seconds_saved:
        spent = results.trials["seconds"].sum()
        share = saved / (saved + spent)
        text += f" Training took {duration(spent)}; pruning saved about {duration(saved)} ({share:.0%})."
    return text


def noise(results: Results) -> str:
    images, best = results.manifest.data["counts"]["val"], results.front["val_error"].min()
    # At least one mistake is assumed, so that a perfect score is not shown as a certain one.
    error = standard_error(max(best, 100 / images), images)
    return (
        f"Each point is one run, chosen on {images:,} validation images (standard error {error:.2f} points at the "
        "best), so close neighbours may swap places. Test error chose nothing."
    )
