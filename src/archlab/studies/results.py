"""The one owner of a study's front, its progress and its tables."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from archlab.analysis.front import front
from archlab.files import write_atomically
from archlab.processes import lazy_import
from archlab.search_space.ablation import LR
from archlab.search_space.ablation_spec import AblationSpec
from archlab.search_space.candidates import TRAINER, Knobs, trainer_knobs
from archlab.studies.definition import Resolved
from archlab.studies.storage import Record, Trial, manifest as manifests
from archlab.trainers import Recipe

if TYPE_CHECKING:
    import pandas as pd
else:
    pd = lazy_import("pandas")  # the front and the progress need none

COLUMNS = ["trial", "model", "state", "seed", "epochs", "params", "macs", "convs"]
COLUMNS += ["val_error", "test_error", "seconds"]
_ABLATION_COLUMNS = ["arm", "n", "params", "convs", "metric", "mean", "sd", "delta", "ci_low", "ci_high"]
_ABLATION_COLUMNS += ["p_adjusted", "verdict", "test_mean", "test_sd"]
_LAYER_MEASURES = ("responses", "initial_gradients", "gradients")


def front_of(trials: Iterable[Trial], size: str | None) -> list[Trial]:
    """A search's fully trained trials that none beats on both error and this size, smallest first.

    Of exact ties, the first stands. With no size it is the best alone, and of equals the one with fewest parameters.
    """
    by = size or "params"
    rivals = [t for t in trials if t.state == "complete" and t.entry is not None and t.size(by) >= 0]
    members = front([trial.size(by) for trial in rivals], [trial.error for trial in rivals])
    return [rivals[index] for index in (members if size else members[-1:])]


def weights_kept(trials: list[Trial], resolved: Resolved) -> set[Trial]:
    """Of every trial that `pick` could name, and of every run of an arm."""
    runs = (trial for trial in trials if trial.arm and trial.state == "complete")
    return {*front_of(trials, resolved.search.size), *runs}


@dataclass(frozen=True)
class Progress:
    planned: int | None  # None where only `hours` limits the trials
    ended: int
    settled: int  # those that have ended and will not run again
    states: Counter[str]

    @classmethod
    def of(cls, record: Record, resolved: Resolved) -> Progress:
        trials, asked = list(record.trials), resolved.trials if resolved.ablation else resolved.search.limit
        planned = record.plan.trials if record.plan else asked
        ended, settled = sum(trial.ended for trial in trials), sum(trial.settled for trial in trials)
        return cls(planned and max(planned, len(trials)), ended, settled, Counter(t.state for t in trials))


class Results:
    """What a study holds so far. Errors are in percent."""

    PAGE = "report.html"

    def __init__(self, record: Record, manifest: manifests.Manifest) -> None:
        self.record, self.manifest, self.resolved = record, manifest, manifest.resolved
        self.folder = record.folder

    @classmethod
    def read(cls, folder: Path) -> Results:
        manifest = manifests.read(folder)
        return cls(Record(folder), manifest)

    def __repr__(self) -> str:
        return f"<Results of {self.folder}: {dict(self.progress.states)}>"

    def __fspath__(self) -> str:
        """Results stand for their folder, in any function that takes one."""
        return str(self.folder)

    @property
    def report(self) -> Path:
        return self.folder / self.PAGE

    @cached_property
    def trials(self) -> pd.DataFrame:
        """One row per trial, with its knobs. A pruned trial's error is that of the epoch where it stopped."""
        trials = self.record.trials
        table = pd.DataFrame(map(self._row, trials), columns=None if trials else self._columns)
        table = table[[*self._columns, *table.columns.difference(self._columns, sort=False)]]
        knobs = pd.DataFrame(self._knob_values, dtype=object).convert_dtypes()
        return table.join(knobs.rename(columns=lambda knob: f"knob.{knob}" if knob in table else knob))

    @cached_property
    def knobs(self) -> list[str]:
        """The knobs whose value differs between trials. Lacking a trainer's setting counts as another value."""
        rows = self._knob_values
        return [
            knob
            for knob in dict.fromkeys(knob for row in rows for knob in row)
            if len({row.get(knob) for row in rows if knob in row or knob.startswith(TRAINER)}) > 1
        ]

    @cached_property
    def _knob_values(self) -> list[Knobs]:
        """Each trial's knobs, with its recipe's value of any setting that is a knob of another trial."""
        trials = self.record.trials
        settings = dict.fromkeys(name for trial in trials for name in trainer_knobs(trial.knobs))
        trainings = (vars(self.resolved.training(trial.knobs)) for trial in trials)
        return [
            trial.knobs | {TRAINER + s: training[s] for s in settings if Recipe.is_active(s, training)}
            for trial, training in zip(trials, trainings, strict=True)
        ]

    @property
    def design(self) -> AblationSpec:
        assert self.resolved.ablation, "a search has none"
        return self.resolved.ablation

    @property
    def progress(self) -> Progress:
        return Progress.of(self.record, self.resolved)

    @cached_property
    def front(self) -> pd.DataFrame:
        """The fully trained trials that none beats on the objectives, smallest first. An ablation has none."""
        members = front_of(self.record.trials, self.resolved.search.size_objective)
        return self.trials.iloc[[trial.number for trial in members]].reset_index(drop=True)

    @cached_property
    def curves(self) -> pd.DataFrame:
        """One row per trial and epoch."""
        trials = self.record.trials
        metrics = dict.fromkeys(metric for trial in trials for metric in trial.curve if metric != "time")
        columns: dict[str, list[Any]] = {
            "trial": [np.full(trial.epochs, trial.number) for trial in trials],
            "epoch": [np.arange(1, trial.epochs + 1) for trial in trials],
            **{m: [trial.curve.get(m, np.full(trial.epochs, np.nan)) for trial in trials] for m in metrics},
        }
        return pd.DataFrame({name: np.concatenate(parts) if parts else [] for name, parts in columns.items()})

    def class_errors(self, trial: int) -> dict[str, float]:
        """A fully trained trial's validation error in each class."""
        errors = self.record.trials[trial].result.get("class_errors", ())
        return {name: e for name, e in zip(self.manifest.data.classes, errors, strict=False) if e is not None}

    @cached_property
    def layers(self) -> pd.DataFrame:
        """The per-layer diagnostics: one row per trial, measure and layer."""
        rows = [
            (trial.number, measure, layer, value)
            for trial in self.record.trials
            for measure in _LAYER_MEASURES
            for layer, value in enumerate(trial.result.get(measure, ()), 1)
        ]
        return pd.DataFrame(rows, columns=["trial", "measure", "layer", "value"])

    @cached_property
    def ablation(self) -> pd.DataFrame | None:
        """One row per arm, compared with the baseline."""
        if not (spec := self.resolved.ablation):
            return None
        from archlab.analysis.ablation import compare

        runs, metric = self.trials, self.manifest.metric
        if "tunes" in runs:  # a failed try holds its arm up, so it counts against it
            runs = runs.assign(arm=runs["arm"].fillna(runs["tunes"].where(runs["state"] == "failed")))
        table = compare(runs, list(self.manifest.arms), metric, spec.margin).assign(metric=metric)
        table = table.join(pd.DataFrame(map(vars, self.manifest.arms.values())).drop(columns="levels"))
        table["mismatch"] = 100 * table["mismatch"].astype(float)
        if spec.tune_lr:
            table["lr"] = [self._chosen_lr(arm) for arm in table["arm"]]
        table["label"] = table["arm"].map(self.manifest.label)
        if spec.published:
            table["published"] = pd.Series([spec.published.get(arm) for arm in table["arm"]], dtype=object)
        complete = self.trials[self.trials["state"] == "complete"]
        for measure in complete.columns.intersection(["train_error", "step_ms"]):
            table[measure] = table["arm"].map(complete.groupby("arm")[measure].mean())
            table[f"{measure}_sd"] = table["arm"].map(complete.groupby("arm")[measure].std())
        return table[[*_ABLATION_COLUMNS, *table.columns.difference(_ABLATION_COLUMNS, sort=False)]]

    @cached_property
    def effects(self) -> pd.DataFrame | None:
        """A factorial's main effects and two-way interactions."""
        levels = {arm: facts.levels for arm, facts in self.manifest.arms.items() if facts.levels}
        if not levels:
            return None
        from archlab.analysis.ablation import effects

        return effects(self.trials, levels, self.manifest.metric)

    def write_tables(self) -> None:
        frames = {"trials": self.trials, "ablation": self.ablation, "effects": self.effects}
        frames |= {"front": None if self.manifest.arms else self.front}
        for name, frame in (frames | {"layers": self.layers if len(self.layers) else None}).items():
            if frame is not None:
                write_atomically(self.folder / f"{name}.csv", to_csv(frame))

    def unpruned_seconds(self, trial: Trial) -> float:
        """The training that it took, or would have taken in full at its own speed."""
        recipe, size = self.resolved.training(trial.knobs), self.manifest.data.shape[1:]
        return trial.seconds / (recipe.work_done(size, trial.epochs) if trial.state == "pruned" else 1)

    @cached_property
    def seconds_saved(self) -> float:
        """The training that pruning left out, less what it caused to be repeated."""
        return sum(self.unpruned_seconds(t) - t.seconds - t.repeated_seconds for t in self.record.trials)

    @property
    def _columns(self) -> list[str]:
        return [*COLUMNS, "arm"] if self.manifest.arms else COLUMNS

    def _row(self, trial: Trial) -> dict[str, Any]:
        errors = {m: trial.last(m) for m in trial.curve if m.endswith("error") and m != "batch_error"}
        row = {name: getattr(trial, name, math.nan) for name in self._columns} | {"trial": trial.number}
        row |= {"latency": trial.latency} if self.record.latencies else {}
        row |= errors if trial.state not in ("diverged", "failed") else {}
        row |= {name: value for name, value in trial.result.items() if isinstance(value, float)}
        row |= {"tunes": trial.tunes} if trial.tunes else {}
        return row | ({"failure": trial.result["error"]} if trial.state == "failed" else {})

    def _chosen_lr(self, arm: str) -> float:
        return next((trial.knobs[LR] for trial in self.record.trials if trial.arm == arm), math.nan)


def to_csv(table: pd.DataFrame | dict[str, Any]) -> str:
    """A spreadsheet would run text that starts like a formula, so that gets an apostrophe ahead of it."""

    def inert(value: Any) -> Any:
        risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{value}" if risky else value

    frame = pd.DataFrame(table)
    words = {str(name): frame[name].map(inert) for name in frame.select_dtypes(exclude=["number", "bool"])}
    return frame.assign(**words).to_csv(index=False, float_format="%.10g")
