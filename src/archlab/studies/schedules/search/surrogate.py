"""Forecasts any design's final error from every curve so far, with a Gaussian process."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.gaussian_process import GaussianProcessRegressor

from archlab.studies.schedules.search.designs import FINAL, SHARES, Design, Encoder
from archlab.studies.schedules.search.kernel import CurveKernel

Curves = Mapping[Design, Mapping[int, float]]  # error in percent by rung; the oldest run first

FLOOR = 0.5  # added to an error before its log is taken, since it may be 0
SIZE_TREND = -0.08  # expected of log error against log size, until the study shows otherwise
DOUBT = 1.4  # widens every SD, since the kernel's settings are only estimates
MOST_POINTS = 360
MOST_TUNING_POINTS = 180
TUNING_STEPS = 8


class Surrogate:
    """Holds what lasts from one forecast to the next: the encoded designs, and the kernel's settings."""

    def __init__(self, designs: Sequence[Design]) -> None:
        self.encoder = Encoder(designs)
        self.kernel = CurveKernel.prior(self.encoder.owners)
        self._encoded: dict[Design, np.ndarray] = {}

    def tune(self, curves: Curves) -> None:
        """Fit the settings to whole curves: the latest finished ones and the latest others, in turn."""
        finished, others = ([d for d in reversed(list(curves)) if (FINAL in curves[d]) == f] for f in (1, 0))
        turns = {design: turn for designs in (finished, others) for turn, design in enumerate(designs)}
        points = [(d, rung) for d in sorted(turns, key=turns.__getitem__) for rung in curves[d]]
        self.kernel = Forecast(self, curves, points[:MOST_TUNING_POINTS], _most_probable).process.kernel_

    def forecast(self, curves: Curves) -> "Forecast":
        """From each run's last rung, and as many earlier ones of the latest runs as there is room for."""
        last = [(design, max(curve)) for design, curve in curves.items() if curve]
        earlier = [(design, rung) for design, top in reversed(last) for rung in curves[design] if rung < top]
        return Forecast(self, curves, last + earlier[: max(0, MOST_POINTS - len(last))])

    def rows(self, points: Sequence[tuple[Design, int]]) -> np.ndarray:
        encoded = [self._encode(design) for design, _ in points]
        return np.hstack([[(id(design), rung) for design, rung in points], encoded])

    def forget(self, design: Design) -> None:
        self._encoded.pop(design, None)

    def _encode(self, design: Design) -> np.ndarray:
        if (row := self._encoded.get(design)) is None:
            row = self._encoded[design] = self.encoder(design)
        return row


class Forecast:
    """Everything here is in terms of log(error + FLOOR)."""

    def __init__(
        self, source: Surrogate, curves: Curves, points: list[tuple[Design, int]], optimizer: Any = None
    ) -> None:
        self.source, rows = source, source.rows(points)
        values = np.log([curves[design][rung] + FLOOR for design, rung in points]) - self._trend(rows)
        rungs = rows[:, 1].astype(int)
        levels = np.bincount(rungs, values, len(SHARES)) / np.bincount(rungs, None, len(SHARES)).clip(1)
        self.level = levels[FINAL]
        self.process = GaussianProcessRegressor(source.kernel, optimizer=optimizer, copy_X_train=False)
        self.process.fit(rows, values - levels[rungs])

    def final(self, designs: Sequence[Design]) -> tuple[np.ndarray, np.ndarray]:
        """The mean and SD of each unfinished design's result."""
        if not designs:
            return np.empty(0), np.empty(0)
        rows = self.source.rows([(design, FINAL) for design in designs])
        mean, sd = self.process.predict(rows, return_std=True)
        return mean + self.level + self._trend(rows), DOUBT * sd

    def news(self, designs: Sequence[Design]) -> np.ndarray:
        """By design and early rung: the SD of the change that seeing it would make to the forecast."""
        rows = self.source.rows([(design, rung) for design in designs for rung in range(len(SHARES))])
        _, joint = self.process.predict(rows, return_cov=True)
        each = np.einsum("iaib->iab", joint.reshape(len(designs), len(SHARES), len(designs), len(SHARES)))
        return DOUBT * abs(each[:, :FINAL, FINAL]) / np.sqrt(np.einsum("iaa->ia", each)[:, :FINAL].clip(1e-9))

    def _trend(self, rows: np.ndarray) -> np.ndarray:
        return SIZE_TREND * self.source.encoder.width * rows[:, 2]


def _most_probable(objective: Any, start: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, float]:
    def with_prior(scores: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = objective(scores)
        return value + scores @ scores / 2, slope + scores

    best = minimize(with_prior, start, jac=True, bounds=bounds, options={"maxiter": TUNING_STEPS})
    return best.x, best.fun
