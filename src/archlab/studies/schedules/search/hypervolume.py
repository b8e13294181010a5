"""What a result that is still uncertain would add to the front's hypervolume."""

import numpy as np
from scipy.special import ndtr

from archlab.analysis.front import front

_SURPRISES = np.linspace(-3.5, 2, 12)  # in SDs, the best first
_ODDS = np.diff(ndtr([-np.inf, *(_SURPRISES[1:] + _SURPRISES[:-1]) / 2, np.inf]))


class Staircase:
    """The front over log size, from a `worst` error at no size to `end`. Errors are given as their logs."""

    def __init__(self, sizes: np.ndarray, errors: np.ndarray, worst: float, end: float) -> None:
        sizes, errors = np.append(sizes, -np.inf), np.append(errors, worst)
        members = front(sizes.tolist(), errors.tolist())
        self.starts, self.errors = sizes[members], errors[members]
        self.ends = np.append(self.starts[1:], end)

    def chance(self, size: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
        """Of beating every member that is no larger."""
        return ndtr((self.errors[np.searchsorted(self.starts, size, "right") - 1] - mean) / sd)

    def gain(self, size: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
        """Exact for a log-normal error: over each step, its width times the expected improvement on it."""
        size, mean, sd = size[..., None], mean[..., None], sd[..., None]
        lead = (self.errors - mean) / sd
        improvement = np.exp(self.errors) * ndtr(lead) - np.exp(mean + sd**2 / 2) * ndtr(lead - sd)
        return ((self.ends - np.maximum(self.starts, size)).clip(0) * improvement).sum(-1)

    def gain_per_share(
        self, size: np.ndarray, mean: np.ndarray, sd: np.ndarray, news: np.ndarray, before: np.ndarray
    ) -> np.ndarray:
        """For a run that may be given up at a rung: the most gain to expect per share of its remaining cost.

        By run and rung, `news` is the SD of the forecast's change there, and `before` the share spent by then.
        """
        news = np.minimum(news, 0.999 * sd[:, None])[..., None]
        rest = np.sqrt(sd[:, None, None] ** 2 - news**2)
        gains = self.gain(size[:, None, None], mean[:, None, None] + news * _SURPRISES, rest)
        shares = before[..., None] + np.cumsum(_ODDS) * (1 - before[..., None])
        return (np.cumsum(gains * _ODDS, -1) / shares).max((1, 2))
