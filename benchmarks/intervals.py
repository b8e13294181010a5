"""How often an ablation's intervals cover the truth, and its verdicts are false, on simulated seeds.

python -m benchmarks.intervals [REPEATS]
"""

import gc
import sys

import numpy as np

from archlab.analysis.contrasts import ALPHA, Contrast, holm
from benchmarks.measuring import header, row

# The standard deviations of the baseline and of four arms.
SPREADS = [(1, 1, 1, 1, 1), (1, 0.5, 1, 2, 3), (2, 1, 1, 1, 1), (1, 2, 2, 2, 2), (1, 3, 3, 3, 3)]


def simulate(seeds: int, spreads: tuple[float, ...], repeats: int) -> tuple[float, float]:
    """With no true difference: the share of intervals that cover 0, and of studies with any false verdict."""
    rng = np.random.default_rng(seeds)
    covered = false = 0
    gc.freeze()  # statsmodels collects garbage at every adjustment
    for baseline, *arms in rng.normal(10, np.array(spreads)[:, None], (repeats, len(spreads), seeds)):
        contrasts = [Contrast.of([arm, baseline], [1, -1]) for arm in arms]
        covered += sum(low <= 0 <= high for low, high in (contrast.interval for contrast in contrasts))
        false += (holm([contrast.p for contrast in contrasts]) <= ALPHA).any()
    gc.unfreeze()
    return covered / repeats / (len(spreads) - 1), false / repeats


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if sys.argv[1:] else 5000
    header("SDs: baseline; arms", *(f"{n} seeds: {what}" for n in (3, 5, 10) for what in ("cover", "false")))
    for spreads in SPREADS:
        shares = (share for seeds in (3, 5, 10) for share in simulate(seeds, spreads, repeats))
        row(f"{spreads[0]}; {', '.join(map(str, spreads[1:]))}", *(f"{share:.1%}" for share in shares))
