import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from archlab.analysis.confirming import confirm, confirm_at_most
from archlab.analysis.front import hypervolumes, knee, smallest_within
from archlab.analysis.knobs import knob_effects


def test_answers():
    sizes, errors = [1, 10, 100, 1000, 50], [30, 10.3, 9.9, 9.8, 20]
    assert [smallest_within(sizes, errors, points) for points in (0, 0.1, 0.5, 100)] == [3, 2, 1, 0]
    assert knee(sizes, errors) == 1
    assert knee([1, 10], [5, 4]) is None
    assert hypervolumes([math.e, 1, math.e], [2, 8, 5], math.e**2, 10) == pytest.approx([8, 10, 10])


def test_a_knob_that_only_adds_size_is_not_important():
    rng = np.random.default_rng(0)
    runs = pd.DataFrame(
        {
            "family": "f",
            "k": rng.uniform(1, 8, 300),
            "depth": rng.choice([10, 20, 40], 300),
            "drop": rng.choice(["no", "yes"], 300),
        }
    )
    runs["params"] = runs["depth"] * runs["k"] ** 2
    runs["val_error"] = (
        5 + 200 * runs["params"] ** -0.5 + 3 * (runs["drop"] == "yes") + rng.normal(0, 0.5, 300)
    )
    effects = knob_effects(runs, ["k", "depth", "drop"], "params")
    importance = effects.groupby("knob")["importance"].first()
    assert importance["drop"] > 0.85
    assert importance[["k", "depth"]].max() < 0.03
    row = effects.set_index("level").loc["yes"]
    assert row["low"] < 1.5 < row["high"] < row["low"] + 0.2
    assert knob_effects(runs.head(5), ["drop"], "params").empty
    assert knob_effects(runs.assign(params=runs["depth"]), ["depth"], "params").empty


class World:
    """Models with known true errors. All share each image's difficulty; each has its own quirks, and its seeds'."""

    SHARED, QUIRK, SEED = 0.85, 0.05, 0.10

    def __init__(self, rng, images):
        self.rng, self.difficulty = rng, rng.normal(size=images)

    def mistakes(self, error, seeds):
        """Seeds by images. A seed also moves the whole run's error, by 0.2 points."""
        images, normal = len(self.difficulty), self.rng.normal
        latent = self.SHARED**0.5 * self.difficulty + self.QUIRK**0.5 * normal(size=images)
        thresholds = stats.norm.isf(normal(error, 0.2, (seeds, 1)) / 100)
        return latent + self.SEED**0.5 * normal(size=(seeds, images)) > thresholds


@pytest.mark.parametrize(("images", "seeds"), [(400, 2), (2000, 3), (5000, 5)])
def test_a_claim_that_is_just_false_is_shown_at_most_one_time_in_twenty(images, seeds):
    rng = np.random.default_rng(images)
    worlds = (World(rng, images) for _ in range(1000))
    shown = [
        confirm(w.mistakes(10.501, seeds), w.mistakes(10, seeds), 0.5).verdict == "shown" for w in worlds
    ]
    assert np.mean(shown) <= 0.05


def test_after_selection_among_200_a_false_claim_is_rarely_shown_and_a_true_one_can_be():
    rng = np.random.default_rng(0)
    claims = []
    for _ in range(200):
        sizes = np.sort(rng.uniform(0, 4, 200))
        truths = 8 + 6 * np.exp(-sizes) + rng.exponential(0.3, 200)
        validation, test = World(rng, 1000), World(rng, 10_000)
        seen = [100 * validation.mistakes(truth, 1).mean() for truth in truths]
        pick, best = (smallest_within(sizes, seen, points) for points in (0.5, 0))
        if pick != best:
            verdict = confirm(test.mistakes(truths[pick], 5), test.mistakes(truths[best], 5), 0.5).verdict
            claims.append((truths[pick] - truths[best] <= 0.5, verdict == "shown"))
    true, shown = np.array(claims).T
    assert (~true).sum() > 20
    assert shown[~true].mean() <= 0.05
    assert shown[true].mean() > 0.3


def test_verdicts():
    rng = np.random.default_rng(1)
    small, large = World(rng, 500), World(rng, 40_000)
    assert confirm(large.mistakes(9, 5), large.mistakes(9.5, 5), 0.5).verdict == "shown"
    assert confirm(large.mistakes(12, 5), large.mistakes(9, 5), 0.5).verdict == "not shown"
    same = small.mistakes(9, 1).repeat(3, 0)
    unsure = confirm(same, same, 0.1)
    assert (unsure.verdict, unsure.difference) == ("too little data", 0)
    assert unsure.images_needed > 500


@pytest.mark.parametrize(("images", "limit"), [(200, 2), (1000, 3), (5000, 1)])
def test_a_ceiling_on_a_small_error_is_wrongly_shown_at_most_once_in_twenty(images, limit):
    """Exactly, for the hardest case: every seed misses the same images."""
    counts = np.arange(images * limit // 100 + 1)
    shown = [
        confirm_at_most(np.tile(np.arange(images) < n, (3, 1)), limit).verdict == "shown" for n in counts
    ]
    assert 0.01 < stats.binom.pmf(counts[shown], images, limit / 100).sum() <= 0.05
