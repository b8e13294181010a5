"""What Welch's test of two arms can find, if the spreads seen are the true ones.

`variances` are those of the two arms' runs, and `counts` their numbers of seeds.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np
from scipy import optimize, stats

from archlab.analysis.contrasts import welch
from archlab.search_space.ablation_spec import MAX_SEEDS

POWER = 0.8
_QUANTILES = (np.arange(100) + 0.5) / 100


def power(difference: float, variances: Sequence[float], counts: Sequence[int], tail: float) -> float:
    """The chance that the one-sided test at level `tail` finds this difference.

    With few seeds, the test's degrees of freedom are themselves noisy, which costs much power. They depend
    only on how the sum of squares falls between the arms. Given that, the statistic is a noncentral t.
    """
    freedom = np.array(counts) - 1
    share = stats.beta.ppf(_QUANTILES, *freedom / 2)
    seen = np.array([share, 1 - share]) * (np.array(variances) * freedom.sum() / freedom)[:, None]
    (se, df), (true_se, _) = welch(seen, counts), welch(variances, counts)
    critical, shift = stats.t.isf(tail, df) * se / true_se, difference / true_se
    chances = stats.nct.sf(critical, freedom.sum(), shift)
    return float(np.where(np.isnan(chances), shift > critical, chances).mean())  # NaN far out in the tails


def detectable(variances: Sequence[float], counts: Sequence[int], alpha: float) -> float:
    """The smallest true difference that is found with 80% power."""
    se, _ = welch(variances, counts)
    return se * optimize.brentq(
        lambda shift: power(shift * se, variances, counts, alpha / 2) - POWER, 0, 1e5, xtol=1e-4
    )


def seeds_to_settle(
    difference: float, variances: Sequence[float], alpha: float, margin: float | None, least: int
) -> tuple[float, str | None]:
    """The seeds an arm that give 80% power, and whether it is to show a difference or an equivalence."""
    size = abs(difference)

    def shown(seeds: int) -> str | None:
        counts = seeds, seeds
        if power(size, variances, counts, alpha / 2) >= POWER:
            return "difference"
        if margin and sum(power(margin + d, variances, counts, alpha) for d in (-size, size)) - 1 >= POWER:
            return "equivalence"
        return None

    seeds = bisect_left(range(MAX_SEEDS + 1), True, lo=least, key=lambda seeds: bool(shown(seeds)))
    return (seeds, shown(seeds)) if seeds <= MAX_SEEDS else (math.inf, None)
