"""Differences between groups of runs, with no assumption that their variances are equal."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats
from statsmodels.stats.multitest import multipletests

ALPHA = 0.05


@dataclass(frozen=True)
class Contrast:
    """A weighted sum of group means, with Welch and Satterthwaite's error and degrees of freedom.

    These are NaN where the runs can't give them: with one run in a group, or no spread in any.
    """

    estimate: float = math.nan
    se: float = math.nan
    df: float = math.nan

    @classmethod
    def of(cls, groups: Sequence[Sequence[float]], weights: Sequence[float]) -> "Contrast":
        if min(map(len, groups)) == 0:
            return cls()
        estimate = float(np.dot(weights, [np.mean(group) for group in groups]))
        if min(map(len, groups)) == 1 or all(np.ptp(group) == 0 for group in groups):
            return cls(estimate)
        spread = [float(w**2 * np.var(g, ddof=1)) for w, g in zip(weights, groups, strict=True)]
        return cls(estimate, *welch(spread, [len(group) for group in groups]))

    @property
    def interval(self) -> tuple[float, float]:
        half = float(stats.t.ppf(1 - ALPHA / 2, self.df)) * self.se
        return self.estimate - half, self.estimate + half

    @property
    def p(self) -> float:
        """Against no difference, two-sided."""
        return float(2 * stats.t.sf(abs(self.estimate) / self.se, self.df))

    def p_equivalent(self, margin: float) -> float:
        """The larger p of the two one-sided tests against +-margin."""
        return float(stats.t.sf((margin - abs(self.estimate)) / self.se, self.df))


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Adjusted p-values. A comparison without one stays NaN, but still counts toward the family."""
    missing = np.isnan(p_values)
    return np.where(missing, np.nan, multipletests(np.where(missing, 1, p_values), method="holm")[1])


def welch(spread: Iterable[Any], counts: Sequence[int]) -> tuple[Any, Any]:
    """Standard error and degrees of freedom, from each group's weighted variance, or an array of them."""
    shares = [variance / count for variance, count in zip(spread, counts, strict=True)]
    total = sum(shares)
    return total**0.5, total**2 / sum(s**2 / (count - 1) for s, count in zip(shares, counts, strict=True))
