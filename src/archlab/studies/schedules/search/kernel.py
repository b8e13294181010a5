"""How two points of any two learning curves vary together.

Log error is a part that the knobs explain, plus a run's own luck. Each part drifts from rung to rung, at a
rate that is fitted to the study: that is how far an early epoch can be trusted.
"""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.gaussian_process.kernels import Kernel

from archlab.studies.schedules.search.designs import SHARES

# The prior mean and SD of each setting. They are the same for every study.
_PRIORS = np.array(
    [
        (np.log(0.12), 0.7),  # log of the SD of the knobs' part, at the last epoch
        (np.log(0.3), 1.0),  # log of luck's variance, against that part's
        (np.log(0.05), 1.0),  # log of the rate at which the knobs' part drifts, over log time
        (np.log(0.6), 1.5),  # the same for luck
        (0, 0.25),  # the power of time with which both parts grow
        (0, 0.25),  # and luck's own, on top of that
        (
            np.log(3.0),
            1.2,
        ),  # log of the variance of all knobs' linear effects, against the rest of their part
        *[(0, 0.7)] * (len(SHARES) - 1),  # log of a stretch to each gap between rungs
    ]
)
LENGTH, LENGTH_SD = 2.5, 0.9  # of a knob's length scale, for a space of one column; and of its log
SIZE_LENGTH = 0.4  # of that: error bends more over size
_TRENDS = 6  # its place among the settings
_LOG_TIMES = np.log(SHARES)
_LEVELS = 0.25 * (1 + np.eye(len(SHARES)))  # each rung's mean is unknown
_STEP = 1e-6


class CurveKernel(Kernel):
    """Over rows of a run's number, a rung and an encoded design. `scores` are the settings, in prior SDs."""

    def __init__(self, owners: np.ndarray, scores: np.ndarray) -> None:
        self.owners, self.scores = owners, scores

    @classmethod
    def prior(cls, owners: np.ndarray) -> "CurveKernel":
        return cls(owners, np.zeros(len(_PRIORS) + owners[-1] + 1))

    @property
    def theta(self) -> np.ndarray:
        return self.scores

    @theta.setter
    def theta(self, scores: np.ndarray) -> None:
        self.scores = scores

    @property
    def bounds(self) -> np.ndarray:
        return np.tile([-3.0, 3.0], (len(self.scores), 1))

    def is_stationary(self) -> bool:
        return False

    def diag(self, X: np.ndarray) -> np.ndarray:
        explained, luck = _between_rungs(self.scores)
        rungs, linear = X[:, 1].astype(int), self._linear(X)
        return explained.diagonal()[rungs] * (1 + (linear**2).sum(1)) + (luck + _LEVELS).diagonal()[rungs]

    def __call__(self, X: np.ndarray, Y: np.ndarray | None = None, eval_gradient: bool = False) -> Any:
        Y = X if Y is None else Y
        rungs, other_rungs, same_run = X[:, 1].astype(int), Y[:, 1].astype(int), X[:, :1] == Y[:, 0]

        def spread(table: np.ndarray) -> np.ndarray:
            return table[:, other_rungs][rungs]

        explained, luck = _between_rungs(self.scores)
        distance = cdist(scaled := self._scaled(X), self._scaled(Y))
        decay = np.exp(-distance)
        matern = (1 + distance * (1 + distance / 3)) * decay  # of order 5/2
        alike = matern + self._linear(X) @ self._linear(Y).T
        covariance = spread(explained) * alike + spread(luck) * same_run + spread(_LEVELS)
        if not eval_gradient:
            return covariance
        slopes = []
        for step in _STEP * np.eye(len(_PRIORS), len(self.scores)):
            moved, moved_luck = _between_rungs(self.scores + step)
            slopes.append(
                spread((moved - explained) / _STEP) * alike + spread((moved_luck - luck) / _STEP) * same_run
            )
        slopes[_TRENDS] = spread(explained) * (X[:, 2:] @ X[:, 2:].T) * self._trend() * _PRIORS[_TRENDS, 1]
        shared = spread(explained) * (1 + distance) * decay * LENGTH_SD / 3
        for columns in (scaled[:, self.owners == knob] for knob in range(self.owners[-1] + 1)):
            slopes.append(shared * cdist(columns, columns, "sqeuclidean"))
        return covariance, np.moveaxis(np.array(slopes), 0, -1)

    def _scaled(self, rows: np.ndarray) -> np.ndarray:
        lengths = LENGTH * np.sqrt(self.owners[-1] + 1) * np.exp(LENGTH_SD * self.scores[len(_PRIORS) :])
        lengths[0] *= SIZE_LENGTH
        return rows[:, 2:] * np.sqrt(5) / lengths[self.owners]

    def _linear(self, rows: np.ndarray) -> np.ndarray:
        """Size, the first column, has a larger trend than any knob."""
        return rows[:, 2:] * np.sqrt(self._trend() + (self.owners == 0))

    def _trend(self) -> float:
        return np.exp(_settings(self.scores)[_TRENDS]) / (self.owners[-1] + 1)


def _settings(scores: np.ndarray) -> np.ndarray:
    return _PRIORS[:, 0] + _PRIORS[:, 1] * scores[: len(_PRIORS)]


def _between_rungs(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The covariance from rung to rung of the knobs' part, and of luck."""
    settings = _settings(scores)
    sd, luck, drift, luck_drift = np.exp(settings[:4])
    places = np.cumsum([0, *(np.diff(_LOG_TIMES) * np.exp(settings[_TRENDS + 1 :]))])
    gaps = abs(places[:, None] - places)
    sds = sd * np.exp(settings[4] * _LOG_TIMES)
    luck_sds = sds * np.sqrt(luck) * np.exp(settings[5] * _LOG_TIMES)
    return (
        np.outer(sds, sds) * np.exp(-drift * gaps),
        np.outer(luck_sds, luck_sds) * (np.exp(-luck_drift * gaps) + 0.01 * np.eye(len(SHARES))),
    )
