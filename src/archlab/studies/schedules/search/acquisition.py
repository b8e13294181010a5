"""What each design promises now, given the runs so far."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from optuna.trial import TrialState
from scipy.special import ndtri

from archlab.studies.schedules.search.designs import FINAL, Design
from archlab.studies.schedules.search.hypervolume import Staircase
from archlab.studies.schedules.search.surrogate import FLOOR, Curves, Surrogate

LOOKED_INTO = 24  # the most promising designs, for which the chance to give up early is valued too
POOR = 0.95  # an error above this share of the space's adds no hypervolume
ANY_ERROR = 100.0  # a log error that every run beats
GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread evenly over 0 to 1


@dataclass(frozen=True)
class Run:
    state: TrialState
    errors: Mapping[int, float]  # by epoch


@dataclass(frozen=True)
class Terms:
    """What counts as gain, and what as cost."""

    worst: float  # the log error from which hypervolume is measured
    end: float  # the log size up to which it is
    thrift: float  # the power to which a design's whole cost counts


def curves_of(runs: Mapping[Design, Run]) -> Curves:
    """A run that diverged or failed counts as ending at the worst error that any has ended at."""
    curves = {
        design: {rung: run.errors[epoch] for epoch, rung in design.rungs.items() if epoch in run.errors}
        for design, run in runs.items()
    }
    worst = max(curve[FINAL] for curve in curves.values() if FINAL in curve)
    return curves | {design: {FINAL: worst} for design, run in runs.items() if run.state == TrialState.FAIL}


class Acquisition:
    """For some unfinished designs. At least one of the runs must be complete."""

    def __init__(self, surrogate: Surrogate, runs: Mapping[Design, Run], designs: Sequence[Design]) -> None:
        self.runs, self.designs = runs, designs
        self.forecast = surrogate.forecast(curves_of(runs))
        self.sizes = np.log([design.size for design in designs])
        self.mean, self.sd = self.forecast.final(designs)
        complete = [design for design, run in runs.items() if run.state == TrialState.COMPLETE]
        self.known_sizes = np.log([design.size for design in complete])
        self.known_errors = np.log([runs[design].errors[design.epochs] + FLOOR for design in complete])

    def poor_error(self) -> float:
        surprises = ndtri((np.arange(len(self.mean)) * GOLDEN + 0.5) % 1)
        plausible = np.append(self.mean + self.sd * surprises, self.known_errors)
        return max(float(np.quantile(plausible, POOR)), self.known_errors.min() + 0.01)

    def chances(self, worst: float = ANY_ERROR) -> np.ndarray:
        """That each design would join the front as it stands, with a log error below `worst`."""
        stairs = Staircase(self.known_sizes, self.known_errors, worst, math.inf)
        return stairs.chance(self.sizes, self.mean, self.sd)

    def rates(self, terms: Terms, foreseen: Sequence[Design] = ()) -> np.ndarray:
        """Each design's expected gain per unit of the work that it still needs.

        The `foreseen` designs stand on the front at their forecasts, so that running trials aren't doubled.
        """
        sizes = np.append(self.known_sizes, np.log([design.size for design in foreseen]))
        errors = np.append(self.known_errors, self.forecast.final(foreseen)[0])
        stairs = Staircase(sizes, errors, terms.worst, terms.end)
        costs = np.array([(d.work * d.epochs) ** terms.thrift * (1 - self._kept(d)) for d in self.designs])
        rates = stairs.gain(self.sizes, self.mean, self.sd) / costs
        best = np.argsort(-rates)[:LOOKED_INTO]
        designs = [self.designs[index] for index in best]
        before = np.array([self._shares_before(design) for design in designs])
        news = self.forecast.news(designs) * (before < 1)
        gains = stairs.gain_per_share(self.sizes[best], self.mean[best], self.sd[best], news, before)
        rates[best] = np.maximum(rates[best], gains / costs[best])
        return rates

    def _kept(self, design: Design) -> float:
        """The share of its training that is behind it. A stopped run would start over."""
        run = self.runs.get(design)
        return design.done_after(len(run.errors)) if run and run.state == TrialState.RUNNING else 0

    def _shares_before(self, design: Design) -> np.ndarray:
        """The share of its remaining work that comes before each early rung; 1 for a rung that is not ahead."""
        seen, kept = len(self.runs[design].errors) if design in self.runs else 0, self._kept(design)
        shares = np.ones(FINAL + 1)
        for epoch, rung in design.rungs.items():
            if epoch > seen:
                shares[rung] = (design.done_after(epoch) - kept) / (1 - kept)
        return shares[:FINAL]
