"""A search's results in words and tables."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import PurePath

import pandas as pd

from archlab.analysis.front import knee, smallest_within, standard_error
from archlab.dashboards.tables.formats import SIZES, duration, fixed, plural, trainer_words
from archlab.dashboards.tables.table import Table
from archlab.search_space.ablation import BASELINE
from archlab.search_space.candidates import TRAINER, model_knobs
from archlab.studies.results import Results, front_of

_NUMBERS: dict[str, tuple[str, Callable[[float], str]]] = {
    **{name: (size.heading, size.text) for name, size in SIZES.items()},
    "val_error": ("Val error %", fixed),
    "test_error": ("Test error %", fixed),
}


@dataclass(frozen=True)
class Card:
    title: str
    model: str
    facts: str


def points(results: Results) -> pd.DataFrame:
    """The trials that have an error to show, with what labels and tooltips need."""
    shown = results.trials[results.trials["state"].isin(["complete", "pruned"])]
    trials, varied = [results.record.trials[number] for number in shown["trial"]], set(results.knobs)

    knobs = [{knob: value for knob, value in trial.knobs.items() if knob in varied} for trial in trials]
    return shown[["trial", "state", "epochs", *shown.columns.intersection(list(_NUMBERS))]].assign(
        run=trials,
        study=results.manifest.name,
        family=[trial.knobs["family"] for trial in trials],
        model=[
            f"{trial.model} {trainer_words(its)}".strip() for trial, its in zip(trials, knobs, strict=True)
        ],
        knobs=[", ".join(f"{knob}={value}" for knob, value in model_knobs(its).items()) for its in knobs],
    )


def members(points: pd.DataFrame, size: str | None) -> pd.DataFrame:
    """The rows that are on the front of error against this size."""
    rows = {trial: row for row, trial in enumerate(points["run"])}
    return points.iloc[[rows[trial] for trial in front_of(rows, size)]]


def front_table(front: pd.DataFrame, with_study: bool = False) -> Table:
    columns = {"Study": list(front["study"])} if with_study else {}
    columns |= {"Trial": [str(number) for number in front["trial"]], "Model": list(front["model"])}
    keys = {"Trial": list(front["trial"])}
    for name, (title, text) in _NUMBERS.items():
        if name in front and front[name].notna().any():
            columns[title], keys[title] = list(map(text, front[name])), list(front[name])
    return Table(columns, left=["Study", "Model"], keys=keys)


def answering(front: pd.DataFrame, size: str) -> dict[int, list[str]]:
    """The positions of the members that answer a question, the best first, each with its titles."""
    sizes, errors = list(front[size]), list(front["val_error"])
    chosen = {
        "best": smallest_within(sizes, errors, 0),
        "smallest within 0.5 points": smallest_within(sizes, errors, 0.5),
        "smallest within 1 point": smallest_within(sizes, errors, 1),
        "knee of the front": knee(sizes, errors),
    }
    return {at: [t for t in chosen if chosen[t] == at] for at in chosen.values() if at is not None}


def answers(front: pd.DataFrame, size: str, with_study: bool = False) -> Iterator[Card]:
    *_, unit, text = SIZES[size]
    for position, titles in answering(front, size).items():
        row = front.iloc[position]
        share = "" if "best" in titles else f" (best: {text(front[size].iloc[-1])})"
        place = f"{row['study']}, trial" if with_study else "Trial"
        facts = [f"{fixed(row['val_error'])}% validation error", f"{text(row[size])} {unit}{share}"]
        facts.append(f"{place} {row['trial']}")
        yield Card(", and ".join(titles).capitalize(), row["model"], "\n".join(facts))


def setup(results: Results) -> str:
    """What every figure of the study rests on."""
    data, trainer = results.manifest.data, results.resolved.trainer
    source = PurePath(results.resolved.data.source).name
    parts = {"train": "training", "val": "validation", "test": "test"}
    images = ", ".join(f"{n:,} {parts[split]}" for split, n in data.counts.items() if n)
    epochs = sorted({trial.planned_epochs for trial in results.record.trials}) or [trainer.epochs]
    length = plural(epochs[0], "epoch") if len(epochs) == 1 else f"{epochs[0]} to {epochs[-1]} epochs"
    shape = "x".join(map(str, data.shape))
    precision = f" in {trainer.precision}" * (trainer.precision != "auto")
    return f"{source} at {shape} ({images} images); recipe {_recipe(results)}, {length}{precision}."


def _recipe(results: Results) -> str:
    """The baseline's, or what all of a search's trials share, with what differs from the named recipe or an arm."""
    resolved, trials = results.manifest.resolved, results.record.trials
    shared = {k: v for trial in trials[:1] for k, v in trial.knobs.items() if k not in results.knobs}
    knobs = resolved.arms.get(BASELINE, shared)
    settings = vars(resolved.training(knobs))
    name = settings["recipe"]
    compared = results.knobs if results.manifest.arms and not results.design.tune_lr else []
    changes = [
        f"{key} {settings[key]}"
        for key, value in resolved.recipes[name]
        if key not in ("epochs", "precision") and (settings[key] != value or TRAINER + key in compared)
    ]
    varied = any(knob.startswith(TRAINER) for knob in results.knobs)
    return name + (f" with {', '.join(changes)}" if changes else "") + " (except as marked)" * varied


def progress(results: Results) -> str:
    counts = results.progress
    text = f"{counts.ended:,} of {plural(counts.planned or counts.states.total(), 'trial')} ended"
    states = ", ".join(f"{n:,} {state}" for state, n in counts.states.most_common())
    text += f": {states}." if states else "."
    if saved := results.seconds_saved:
        spent = sum(trial.seconds + trial.repeated_seconds for trial in results.record.trials)
        effect, share = "saved" if saved > 0 else "cost", abs(saved) / (saved + spent)
        took = f" Training took {duration(spent)}"
        text += f"{took}; pruning {effect} about {duration(abs(saved))} ({share:.0%})."
    return text


def noise(front: pd.DataFrame, results: Results) -> str:
    images = results.manifest.data.counts
    error = standard_error(front["val_error"].min(), images["val"])
    test = "; archlab pick --confirm tests a choice. Test error chose nothing" * bool(images["test"])
    return (
        f"Each model is one run, chosen on {images['val']:,} validation images (standard error {error:.2f} points "
        f"at the best), so close neighbours may swap places{test}."
    )
