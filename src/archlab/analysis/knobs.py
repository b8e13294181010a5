"""What each knob does to error, once size is accounted for."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

MOST_LEVELS = 6
LEAST_RUNS = 3  # at a level
RUNS_PER_KNOT = 15
MOST_KNOTS = 10
LEAST_SPARE = 4  # degrees of freedom
RANK_TOLERANCE = 1e-9
COLUMNS = ["family", "knob", "level", "runs", "effect", "low", "high", "importance", "p"]


def knob_effects(runs: pd.DataFrame, knobs: list[str], size: str) -> pd.DataFrame:
    """One row per family, knob and level, for those with enough fully trained runs.

    Within a family, error is fitted by a smooth curve in log size, with and without one term for each level
    of the knob. `effect` is a level's term less the mean of the levels', in points, with a 95% interval.
    `importance` is the share of the variance left by size that the knob explains, adjusted for chance.
    """
    rows = [
        {"family": family, "knob": knob, **row}
        for family, its_runs in runs.groupby("family")
        for knob in knobs
        if knob != "family"
        for row in _effects(its_runs[its_runs[knob].notna()], knob, size)
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


def levels(values: pd.Series, most: int = MOST_LEVELS) -> pd.Series:
    """Each value's level, as ordered labels: itself, or its range where a number takes too many values."""
    if not pd.api.types.is_numeric_dtype(values) or pd.api.types.is_bool_dtype(values):
        return values.astype(str).astype("category")
    numbers = values.astype(float)
    groups = numbers if numbers.nunique() <= most else pd.qcut(numbers, most, labels=False, duplicates="drop")
    spans = numbers.groupby(groups).agg(["min", "max"])
    labels = {
        g: f"{low:.4g}" if low == high else f"{low:.4g} to {high:.4g}" for g, (low, high) in spans.iterrows()
    }
    return groups.map(labels).astype(pd.CategoricalDtype(list(dict.fromkeys(labels.values())), ordered=True))


def _effects(runs: pd.DataFrame, knob: str, size: str) -> Iterator[dict[str, Any]]:
    if len(runs) < 2 * LEAST_RUNS:
        return
    level = levels(runs[knob], most=min(MOST_LEVELS, max(2, len(runs) // (2 * LEAST_RUNS))))
    counts = level.value_counts(sort=False)
    counts = counts[counts >= LEAST_RUNS]
    kept = level.isin(counts.index)
    if len(counts) < 2:
        return
    error, x = runs.loc[kept, "val_error"].to_numpy(), np.log(runs.loc[kept, size].to_numpy(float))
    curve = _spline(x - x.mean())
    alone = np.column_stack([np.ones(len(x)), curve])
    both = np.column_stack([*(level[kept] == name for name in counts.index), curve]).astype(float)
    (before, spare_before), (after, spare) = _residual(alone, error), _residual(both, error)
    # Where size follows from the knob alone, the two can't be told apart.
    if spare < LEAST_SPARE or spare_before - spare < len(counts) - 1 or after <= 1e-12:
        return
    importance = max(0, 1 - (after / spare) / (before / spare_before))
    p = stats.f.sf((before - after) / (len(counts) - 1) / (after / spare), len(counts) - 1, spare)
    terms = np.linalg.pinv(both, RANK_TOLERANCE)[: len(counts)]
    terms -= terms.mean(0)
    halves = stats.t.ppf(0.975, spare) * np.sqrt(after / spare * (terms**2).sum(1))
    for (name, count), effect, half in zip(counts.items(), terms @ error, halves, strict=True):
        interval = {"effect": effect, "low": effect - half, "high": effect + half}
        yield {"level": name, "runs": count, **interval, "importance": importance, "p": p}


def _spline(x: np.ndarray) -> np.ndarray:
    """A quadratic spline's basis. Too stiff a curve would leave some of size's effect for the knobs to claim."""
    knots = np.unique(np.quantile(x, np.linspace(0, 1, 2 + min(MOST_KNOTS, len(x) // RUNS_PER_KNOT))[1:-1]))
    return np.column_stack([x, x**2, *(np.maximum(x - knot, 0) ** 2 for knot in knots)])


def _residual(design: np.ndarray, error: np.ndarray) -> tuple[float, int]:
    """The sum of squares that a fit leaves, and its degrees of freedom."""
    weights, _, rank, _ = np.linalg.lstsq(design, error, RANK_TOLERANCE)
    return float(((error - design @ weights) ** 2).sum()), len(error) - int(rank)
