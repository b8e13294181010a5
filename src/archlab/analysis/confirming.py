"""Tests the claim that one model's error is within a margin of another's, on fresh seeds and unseen images."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import stats

from archlab.analysis.contrasts import ALPHA, welch
from archlab.analysis.power import POWER


@dataclass(frozen=True)
class Confirmation:
    verdict: Literal["shown", "not shown", "too little data"]
    error: float  # the pick's, over all seeds and images
    difference: float  # the pick's error less the best's, in points
    upper: float  # its one-sided 95% bound
    seeds: int
    images: int
    seeds_needed: int | None = None
    images_needed: int | None = None


def confirm(pick: np.ndarray, best: np.ndarray, within: float) -> Confirmation:
    """Each argument says, for each seed (rows) and image (columns), whether the model was wrong.

    The variance adds that over images to that over seeds. Noise of one run on one image is in both,
    which errs on the careful side.
    """
    seeds, images = pick.shape
    by_image = 100 * (pick.mean(0) - best.mean(0))
    difference = float(by_image.mean())
    # One more disagreement each way, so that a few images on which both agree prove nothing.
    image_variance = float(by_image.var(ddof=1)) + 2 * 100**2 / images
    seed_variances = [float((100 * runs.mean(1)).var(ddof=1)) for runs in (pick, best)]
    se, df = welch([image_variance, *seed_variances], [images, seeds, seeds])
    upper = difference + float(stats.t.ppf(1 - ALPHA, df)) * se
    found = Confirmation("shown", 100 * float(pick.mean()), difference, upper, seeds, images)
    return _judged(found, within, image_variance / images, sum(seed_variances) / seeds, df)


def confirm_at_most(wrong: np.ndarray, limit: float) -> Confirmation:
    """The claim that one model's error is at most `limit`. Its `difference` is that error itself.

    A small error is skewed, so the images get Clopper and Pearson's bound. The seeds' is added in quadrature.
    """
    seeds, images = wrong.shape
    error, mistakes = 100 * float(wrong.mean()), float(wrong.sum()) / seeds
    by_images = 100 * stats.beta.ppf(1 - ALPHA, mistakes + 1, images - mistakes) if error < 100 else 100
    from_seeds = float((100 * wrong.mean(1)).var(ddof=1)) / seeds
    upper = error + math.hypot(by_images - error, stats.t.ppf(1 - ALPHA, seeds - 1) * math.sqrt(from_seeds))
    found = Confirmation("shown", error, error, min(100, upper), seeds, images)
    return _judged(found, limit, limit * (100 - limit) / images, from_seeds, seeds - 1)


def _judged(
    found: Confirmation, limit: float, from_images: float, from_seeds: float, df: float
) -> Confirmation:
    """With its verdict and, from the two parts of its variance, the data that would settle an open one."""
    if found.upper <= limit:
        return found
    if found.difference >= limit:
        return replace(found, verdict="not shown")
    allowed = ((limit - found.difference) / stats.t.ppf([1 - ALPHA, POWER], df).sum()) ** 2
    # More seeds are cheap and more images are not, so ask for images only if seeds alone can't do it.
    for_images = min(from_images, 0.75 * allowed)
    seeds = math.ceil(found.seeds * from_seeds / (allowed - for_images))
    return replace(
        found,
        verdict="too little data",
        seeds_needed=max(seeds, found.seeds + (for_images == from_images)),
        images_needed=math.ceil(round(found.images * from_images / for_images, 6)),
    )
