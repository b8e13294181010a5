"""Differences between groups of runs, with no assumption that their variances are equal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, stats
from statsmodels.stats.multitest import multipletests

ALPHA = 0.05
POWER = 0.8
MOST_SEEDS = 1000


@dataclass(frozen=True)
class Contrast:
    """A weighted sum of group means, with Welch and Satterthwaite's error and degrees of freedom.

    These are NaN where the runs can't give them: with one run in a group, or no spread in any.
    """

    estimate: float = math.nan
    se: float = math.nan
    df: float = math.nan
    spread: tuple[float, ...] = ()  # each group's variance times its squared weight

    @classmethod
    def of(cls, groups: Sequence[Sequence[float]], weights: Sequence[float]) -> "Contrast":
        if min(map(len, groups)) == 0:
            return cls()
        estimate = float(np.dot(weights, [np.mean(group) for group in groups]))
        if min(map(len, groups)) == 1 or all(np.ptp(group) == 0 for group in groups):
            return cls(estimate)
        spread = tuple(float(w**2 * np.var(g, ddof=1)) for w, g in zip(weights, groups, strict=True))
        return cls(estimate, *welch(spread, [len(group) for group in groups]), spread)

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

    def detectable(self, alpha: float) -> float:
        """The smallest true difference that these runs would find with 80% power."""
        if math.isnan(self.se):
            return math.nan
        return self.se * optimize.brentq(lambda shift: _power(shift, self.df, alpha / 2) - POWER, 0, 1e6)

    def seeds_to_settle(self, alpha: float, margin: float | None, least: int) -> float:
        """Seeds per group for 80% power to show a difference or an equivalence, if these estimates are true."""
        if math.isnan(self.se):
            return math.nan
        seeds = np.arange(least, MOST_SEEDS + 1)
        se, df = welch(self.spread, [seeds] * len(self.spread))
        size = abs(self.estimate)
        power = _power(size / se, df, alpha / 2)
        if margin is not None:
            both = _power((margin - size) / se, df, alpha) + _power((margin + size) / se, df, alpha) - 1
            power = np.fmax(power, both)
        enough = seeds[power >= POWER]
        return float(enough[0]) if len(enough) else math.inf


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Adjusted p-values. A comparison without one stays NaN, but still counts toward the family."""
    missing = np.isnan(p_values)
    return np.where(missing, np.nan, multipletests(np.where(missing, 1, p_values), method="holm")[1])


def welch(spread: Sequence[float], counts: Sequence[Any]) -> tuple[Any, Any]:
    """Standard error and degrees of freedom. Each count may be an array of counts."""
    shares = [variance / count for variance, count in zip(spread, counts, strict=True)]
    total = sum(shares)
    return total**0.5, total**2 / sum(s**2 / (count - 1) for s, count in zip(shares, counts, strict=True))


def _power(shift: Any, df: Any, tail: float) -> Any:
    """The chance that a t statistic centred on `shift` passes its one-sided critical value."""
    # scipy gives NaN far out in the noncentral t's tails, where the answer is 0 or 1.
    critical = stats.t.isf(tail, df)
    power = stats.nct.sf(critical, df, shift)
    return np.where(np.isnan(power), shift > critical, power)
