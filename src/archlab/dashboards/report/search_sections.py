"""What the report says of a search, or of several on the same data."""

from collections.abc import Iterator

import pandas as pd

from archlab.analysis.knobs import knob_effects
from archlab.dashboards.report import search_figures as figures, style
from archlab.dashboards.report.page import Figure, Section
from archlab.dashboards.tables import class_view, search_view
from archlab.dashboards.tables.formats import SIZES, p_value
from archlab.dashboards.tables.table import Table
from archlab.studies.results import Results

MOST_KNOBS = 8  # in the figure of effects
ENOUGH_RUNS = 30
_DEPTHS = ("depth", "blocks", "cells")
_WIDTHS = ("k", "growth_rate", "group_width", "filters", "channels", "width")


def shared_front(studies: list[Results], name: str = "front") -> Iterator[Section]:
    """The answer, the trade-off and the front's table. The studies must have the same data and split."""
    points = pd.concat(map(search_view.points, studies), ignore_index=True)
    several, images = len(studies) > 1, studies[0].manifest.data.counts["val"]
    if not (points["state"] == "complete").any():
        yield Section("", lead="No trial has finished yet.")
        return
    titles = {size: SIZES[size].name for size in ("params", "macs")} | {"seconds": "Training time (s)"}
    settings = {study.record.latency_setting for study in studies}
    if len(settings) == 1 and (setting := settings.pop()):
        titles["latency"] = f"Latency (ms; {setting})"
    else:
        points = points.drop(columns="latency", errors="ignore")
    objectives = {study.resolved.search.size_objective for study in studies}
    objective = objectives.pop() if len(objectives) == 1 and objectives <= {*titles, None} else "params"
    front, size = search_view.members(points, objective), objective or "params"
    axes = [a for a in dict.fromkeys([size, *SIZES]) if a in titles and len(search_view.members(points, a))]
    by = "study" if several else "family"
    views = {SIZES[axis].name: figures.trade_off(points, axis, images, by, titles[axis]) for axis in axes}
    caption = (
        "The staircase is the front on this axis, labelled by trial, in a band of one standard error from the "
        "validation set. A cross is a pruned trial at its error when stopped. Higher errors sit on the top edge."
    )
    by_error = any(_pruned_by_error(study) for study in studies)
    caveat = "Trials were pruned on error alone, so small models that are nearly as good may be missing."
    lines = [search_view.noise(front, studies[0])] + [caveat] * by_error
    yield Section("", cards=list(search_view.answers(front, size, several)), lines=lines)
    yield Section("Error against size", figures=[Figure.of(name, caption, views)])
    yield Section("The Pareto front", table=search_view.front_table(front, several))


def details(results: Results) -> Iterator[Section]:
    points = search_view.points(results)
    runs = results.trials[results.trials["state"] == "complete"]
    if runs.empty:
        return
    size = results.resolved.search.size
    yield from _classes(results, results.front, size)
    caption = f"Heavy lines are the front's. A cross marks where a trial was pruned. {style.ERROR_SCALE}"
    caption += " An even sample of the trials is shown." * (
        len(points) >= figures.MOST_CURVES or len(results.front) >= figures.MOST_LABELS
    )
    yield Section("Learning curves", figures=[Figure.of("curves", caption, figures.curves(results, points))])
    if len(runs) < 3:
        return
    caption = (
        "The area between the front and the 90th percentile of final errors, over log size. "
        "A curve that has levelled off suggests that more trials would add little."
    )
    yield Section("How the front grew", figures=[Figure.of("growth", caption, figures.growth(results, size))])
    bias = _bias(results)
    yield _knobs(results, runs, size, bias)
    if maps := dict(_maps(runs)):
        caption = "Each cell's lowest validation error (%), whatever the other knobs; size is not held equal."
        yield Section("Depth by width", figures=[Figure.of("depth-width", caption, maps)])
    caption = "A pruned trial counts as not reaching any error, so a line may end below 100%. Size is not held equal."
    chart = Figure.of("distributions", caption, figures.distributions(points))
    few = [str(family) for family, n in points["family"].value_counts().items() if n < ENOUGH_RUNS]
    warnings = [f"Fewer than {ENOUGH_RUNS} trials, so a rough guide only: {', '.join(few)}."] if few else []
    yield Section("Errors by family", figures=[chart], lines=[*warnings, *bias])


def _classes(results: Results, front: pd.DataFrame, size: str) -> Iterator[Section]:
    answers = front.iloc[list(search_view.answering(front, size))]
    models = {f"Trial {number}": results.class_errors(number) for number in answers["trial"]}
    if all(models.values()):
        lines = [line for title, errors in models.items() for line in class_view.warnings(title, errors)]
        yield Section("Errors by class", table=class_view.table(models), lines=lines)


def _pruned_by_error(results: Results) -> bool:
    ours = results.resolved.search.pruner == "front"
    return _any_pruned(results) and not (ours and results.resolved.search.size_objective)


def _any_pruned(results: Results) -> bool:
    return any(trial.state == "pruned" for trial in results.record.trials)


def _bias(results: Results) -> list[str]:
    blind = results.resolved.search.sampler in ("random", "grid")
    causes = ["the sampler chose trials by earlier results"] * (not blind)
    causes += ["pruning removed the weaker ones"] * _any_pruned(results)
    if not causes:
        return []
    why = ", and ".join(causes)
    return [f"These trials are no fair sample of the space: {why}. Test a lead with an ablation."]


def _knobs(results: Results, runs: pd.DataFrame, size: str, bias: list[str]) -> Section:
    title = "What each knob does at equal size"
    effects = knob_effects(runs, [f"knob.{k}" if f"knob.{k}" in runs else k for k in results.knobs], size)
    if effects.empty:
        return Section(title, lead="There are too few fully trained trials of any one family to say.")
    effects = effects.sort_values(["importance", "family", "knob"], ascending=[False, True, True])
    by_knob = effects.groupby(["family", "knob"], sort=False)
    knobs = by_knob.agg({"runs": "sum", "importance": "first", "p": "first"}).reset_index()
    columns = {
        "Family": list(knobs["family"]),
        "Knob": list(knobs["knob"]),
        "Trials": [str(n) for n in knobs["runs"]],
        "Importance": [f"{share:.0%}" for share in knobs["importance"]],
        "p": list(map(p_value, knobs["p"])),
        "": ["too few trials to trust" if n < ENOUGH_RUNS else "" for n in knobs["runs"]],
    }
    caption = (
        "Importance is the share of the variance in error, left after size, that the knob explains within its family. "
        "Knobs are fitted one at a time, so those that were chosen together share the credit; p is not adjusted."
    )
    shown = effects.merge(knobs[["family", "knob"]].head(MOST_KNOBS))
    chart = Figure.of("knobs", "Bars are 95% intervals. Lower is better.", figures.knob_effects(shown))
    return Section(title, table=Table(columns, ["Family", "Knob", ""], caption), figures=[chart], lines=bias)


def _maps(runs: pd.DataFrame) -> Iterator[tuple[str, object]]:
    for family, its_runs in runs.groupby("family"):
        varied = [knob for knob in (*_DEPTHS, *_WIDTHS) if knob in its_runs and its_runs[knob].nunique() > 1]
        depth, width = (next((knob for knob in kind if knob in varied), None) for kind in (_DEPTHS, _WIDTHS))
        if depth and width and len(both := its_runs.dropna(subset=[depth, width])) >= 4:
            yield str(family), figures.depth_by_width(both, depth, width).properties(title=str(family))
