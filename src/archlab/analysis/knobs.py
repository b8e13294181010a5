"""What each knob does to error, once size is accounted for."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

MOST_LEVELS = 6
LEAST_RUNS = 3  # at a level
RUNS_PER_KNOT = 15
MOST_KNOTS = 10
LEAST_SPARE = 4  # degrees of freedom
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
    labels = {g: f"{a:.4g}" if a == b else f"{a:.4g} to {b:.4g}" for g, (a, b) in spans.iterrows()}
    return groups.map(labels).astype(pd.CategoricalDtype(list(dict.fromkeys(labels.values())), ordered=True))


def _effects(runs: pd.DataFrame, knob: str, size: str) -> Iterator[dict[str, Any]]:
    if len(runs) < 2 * LEAST_RUNS:
        return
    from sklearn.preprocessing import SplineTransformer
    from statsmodels.regression.linear_model import OLS

    level = levels(runs[knob], most=min(MOST_LEVELS, max(2, len(runs) // (2 * LEAST_RUNS))))
    counts = level.value_counts(sort=False)
    counts = counts[counts >= LEAST_RUNS]
    kept = level.isin(counts.index)
    if len(counts) < 2:
        return
    error, x = runs.loc[kept, "val_error"].to_numpy(), np.log(runs.loc[kept, size].to_numpy(float))
    # A quadratic spline in log size. Too stiff a curve would leave some of size's effect for the knobs to claim.
    knots = np.unique(np.quantile(x, np.linspace(0, 1, 2 + min(MOST_KNOTS, len(x) // RUNS_PER_KNOT))))
    if len(knots) > 1:
        curve = SplineTransformer(degree=2, knots=knots[:, None]).fit_transform(x[:, None])[:, 1:]
    else:
        curve = np.empty((len(x), 0))
    terms = np.column_stack([level[kept] == name for name in counts.index])
    with warnings.catch_warnings(action="ignore"):  # of a singular design, which the next test sees to
        alone, both = (OLS(error, np.c_[first, curve]).fit() for first in (np.ones(len(x)), terms))
    # Where size follows from the knob alone, the two can't be told apart.
    if both.df_resid < LEAST_SPARE or alone.df_resid - both.df_resid < len(counts) - 1 or both.ssr <= 1e-12:
        return
    importance, p = max(0, 1 - both.mse_resid / alone.mse_resid), both.compare_f_test(alone)[1]
    centred = both.t_test(np.pad(np.eye(len(counts)) - 1 / len(counts), [(0, 0), (0, curve.shape[1])]))
    for (name, count), effect, (low, high) in zip(
        counts.items(), centred.effect, centred.conf_int(), strict=True
    ):
        yield dict(zip(COLUMNS[2:], (name, count, effect, low, high, importance, p), strict=True))
