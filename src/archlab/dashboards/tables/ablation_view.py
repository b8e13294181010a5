"""An ablation's results in words and tables."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import pandas as pd

from archlab.analysis.front import standard_error
from archlab.dashboards.tables.formats import (
    MISSING,
    SIZES,
    count,
    fixed,
    is_missing,
    p_value,
    plural,
    trainer_words,
)
from archlab.dashboards.tables.search_view import setup
from archlab.dashboards.tables.table import Table
from archlab.search_space.ablation import BASELINE
from archlab.search_space.ablation_spec import MAX_SEEDS
from archlab.studies.results import Results

SPLITS = {"val": "validation", "test": "test"}
EFFECTS = (
    "A main effect is the change in error, in points, from the baseline's level, averaged over the other factors. "
    "An interaction is how much one such change grows at the other factor's level. Intervals are "
    "Welch-Satterthwaite and per-comparison; p is Holm-adjusted over this table."
)


def arm_table(results: Results) -> Table:
    arms, spec = _arms(results), results.design
    rows = arms.to_dict("records")
    on_val = results.manifest.split == "val"
    columns = {"Arm": list(arms["label"]), "Model": [_model(results, row) for row in rows]}
    columns["Convs"] = [str(n) for n in arms["convs"]]
    for size in ("params", "macs"):
        title = SIZES[size].heading
        if size in spec.match:
            others = (f"{count(row[size])} ({row['mismatch']:+z.1f}%)" for row in rows[1:])
            columns[title] = [count(rows[0][size]), *others]
        elif size == "params" or spec.match:
            columns[title] = [count(value) for value in arms[size]]
    if "lr" in arms:
        columns["LR"] = [MISSING if is_missing(lr) else f"{lr:g}" for lr in arms["lr"]]
    columns["n"] = [str(n) for n in arms["n"]]
    columns["Val error %" if on_val else "Test error %"] = [_spread(row["mean"], row["sd"]) for row in rows]
    columns["Median"] = [fixed(value) for value in arms["median"]]
    columns["Δ [95% CI]"] = ["", *map(_difference, rows[1:])]
    columns["p (Holm)"] = ["", *(p_value(row["p_adjusted"]) for row in rows[1:])]
    columns["Verdict"] = [_verdict(row, first=index == 0) for index, row in enumerate(rows)]
    if on_val and arms["test_mean"].notna().any():
        columns["Test error %"] = [_spread(row["test_mean"], row["test_sd"]) for row in rows]
    for measure, title in (("train_error", "Train error %"), ("step_ms", "Step ms")):
        if measure in arms:
            columns[title] = [_spread(row[measure], row[f"{measure}_sd"]) for row in rows]
    if "published" in arms:
        columns["Published"] = [each if isinstance(each, str) else fixed(each) for each in arms["published"]]
    return Table(columns, ["Arm", "Model", "Verdict"], " ".join([setup(results), *method(results)]))


def effect_table(results: Results) -> Table:
    effects = results.effects
    assert effects is not None
    columns = {
        "Term": list(effects["term"]),
        "Kind": list(effects["kind"]),
        "Δ [95% CI]": [_difference(row) for row in effects.to_dict("records")],
        "p (Holm)": [p_value(value) for value in effects["p_adjusted"]],
    }
    caption = " ".join([setup(results), EFFECTS, *_fairness(results), *_limits(results)])
    return Table(columns, ["Term", "Kind"], caption)


def method(results: Results) -> Iterator[str]:
    """What a reader must know to weigh the table. It travels with the table as its caption."""
    arms, spec, split = _arms(results), results.design, SPLITS[results.manifest.split]
    margin = f"; equivalent means within a margin of ±{spec.margin or 0:g} by a Holm-adjusted TOST"
    yield (
        f"Errors are mean ± SD over n seeds, at the last epoch. Δ is the arm's {split} error less the baseline's, "
        "in points, with a per-comparison Welch 95% interval. Verdicts use Holm-adjusted p over "
        f"{plural(len(arms) - 1, 'comparison')}{margin * bool(spec.margin)}."
    )
    if ((arms["verdict"] == "inconclusive") & (arms["ci_low"] * arms["ci_high"] > 0)).any():
        yield "Intervals are not adjusted, so one can exclude 0 where the verdict is inconclusive."
    yield from _fairness(results)
    if spec.match:
        yield "Parentheses give the remaining difference."
    if spec.published:
        yield "Published figures are test errors under the paper's own data, recipe and statistic."
    yield from _limits(results)


def _fairness(results: Results) -> Iterator[str]:
    """What was held equal, or tuned, for each arm."""
    arms, manifest, spec = _arms(results), results.manifest, results.design
    for size in spec.match:
        others = f", except {', '.join(map(manifest.label, spec.unmatched))}" if spec.unmatched else ""
        yield f"Arms are matched to the baseline's {SIZES[size].unit}{others}."
    if not spec.tune_lr:
        return
    yield f"Each arm's LR is its best of {', '.join(f'{lr:g}' for lr in spec.tune_lr)} on a separate seed."
    if any(results.resolved.training(knobs).optimizer == "muon" for knobs in manifest.resolved.arms.values()):
        yield "Under Muon, that rate moves all but the conv kernels, whose own was not tuned."
    edge = arms.loc[arms["lr"].isin([min(spec.tune_lr), max(spec.tune_lr)]), "label"]
    if len(spec.tune_lr) > 1 and len(edge):
        yield f"The best rate lay at an end of those tried for: {', '.join(edge)}. A wider search may matter."


def _limits(results: Results) -> Iterator[str]:
    """What holds for every comparison in the study."""
    arms, spec, split = _arms(results), results.design, SPLITS[results.manifest.split]
    if not is_missing(error := arms["mean"].iloc[0]):
        images = results.manifest.data.counts[results.manifest.split]
        noise = 1.96 * standard_error(error, images)
        yield (
            f"Intervals cover the choice of seed, not the finite {split} set: its {images:,} images leave the "
            f"baseline's error uncertain by ±{noise:.2f} points (95%), in part shared by all arms."
        )
    if split == "test":
        yield "There is no validation split, so arms are compared on test data."
    if arms["diverged"].any() or arms["failed"].any():
        yield "An arm with a diverged or failed run shows its other seeds, and is not compared."
    if unfinished := int((len(spec.seeds) - arms["n"] - arms["diverged"]).sum()):
        yield f"Unfinished: {plural(unfinished, 'run')} of {len(arms) * len(spec.seeds)} still to come."
    yield from _changes_after_results(results)


def power_notes(results: Results) -> Iterator[str]:
    """What these seeds could have shown, and what more would settle."""
    arms, spec = _arms(results).iloc[1:], results.design
    if len(hopeless := arms.loc[arms["detectable"] >= 100, "label"]):
        yield f"These seeds are too few to count on detecting any difference in: {', '.join(hopeless)}."
    if len(detectable := arms.loc[arms["detectable"] < 100, "detectable"]):
        span = " to ".join(dict.fromkeys([fixed(detectable.min()), fixed(detectable.max())]))
        yield (
            f"If the spreads seen are true, these seeds would detect a difference of about {span} points "
            "(80% power, after adjustment)."
        )
    for arm in arms[arms["verdict"] == "inconclusive"].itertuples():
        if is_missing(arm.seeds_needed):
            yield f"{arm.label}: with fewer than two seeds, or no spread between them, nothing can be concluded."
        elif arm.seeds_needed == math.inf:
            hint = "" if spec.margin else "; set ablation.margin to test for equivalence"
            yield f"{arm.label}: {MAX_SEEDS:,} seeds would not settle a difference like the one seen{hint}."
        else:
            seeds = f"about {arm.seeds_needed:.0f} seeds"
            yield f"{arm.label}: {seeds} would show the {arm.would_show}, if the estimates hold."


def _changes_after_results(results: Results) -> Iterator[str]:
    for before, after in pairwise(results.record.launches):
        old, new, seen = before.ablation or {}, after.ablation or {}, after.results_seen
        when = f"after {plural(seen, 'result')} had been seen"
        if seen and set(new["seeds"]) - set(old["seeds"]):
            counts = f"{len(old['seeds'])} to {len(new['seeds'])}"
            yield f"Seeds were added ({counts}) {when}; p-values don't allow for that second look."
        if seen and (added := [arm for arm in new["arms"] if arm not in old["arms"]]):
            yield f"Added {when}: {', '.join(map(results.manifest.label, added))}."
        if seen and new["margin"] != old["margin"]:
            yield f"The margin was set {when}."


def _arms(results: Results) -> pd.DataFrame:
    assert results.ablation is not None
    return results.ablation


def _model(results: Results, row: dict[Any, Any]) -> str:
    """With the arm's changes to the training, unless its name says them."""
    arms = results.resolved.arms
    own, base = arms[row["arm"]], arms[BASELINE]
    changes = {k: v for k, v in own.items() if v != base.get(k) and k not in row["label"]}
    return f"{row['model']} {trainer_words(changes)}".strip()


def _spread(mean: float, sd: float) -> str:
    return fixed(mean) + ("" if is_missing(sd) else f" ± {sd:.2f}")


def _difference(row: dict[Any, Any]) -> str:
    interval = "" if is_missing(row["ci_low"]) else f" [{row['ci_low']:+.2f}, {row['ci_high']:+.2f}]"
    return fixed(row["delta"], signed=True) + interval


def _verdict(row: dict[Any, Any], first: bool) -> str:
    words = [] if is_missing(row["verdict"]) else [row["verdict"]]
    words += [f"{row[state]} {state}" for state in ("diverged", "failed") if row[state]]
    return ", ".join(words) or ("" if first else MISSING)
