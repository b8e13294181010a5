"""Tests the claim that one model's error is within a margin of another's, on fresh seeds and unseen images."""

import math
from dataclasses import dataclass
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
    found = 100 * float(pick.mean()), difference, upper, seeds, images
    if upper <= within or difference >= within:
        return Confirmation("shown" if upper <= within else "not shown", *found)
    allowed = ((within - difference) / stats.t.ppf([1 - ALPHA, POWER], df).sum()) ** 2
    from_images, from_seeds = image_variance / images, sum(seed_variances) / seeds
    # More seeds are cheap and more images are not, so ask for images only if seeds alone can't do it.
    for_images = from_images if from_images < 0.75 * allowed else 0.75 * allowed
    seeds_needed = max(
        seeds + (for_images == from_images), math.ceil(seeds * from_seeds / (allowed - for_images))
    )
    images_needed = math.ceil(round(images * from_images / for_images, 6))
    return Confirmation("too little data", *found, seeds_needed, images_needed)
