"""The default sampler and pruner, on made-up curves."""

import math
import statistics

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from scipy.stats import norm

from archlab.analysis.front import hypervolumes
from archlab.studies.schedules.search.designs import FINAL, Design, Encoder
from archlab.studies.schedules.search.hypervolume import Staircase
from archlab.studies.schedules.search.kernel import CurveKernel
from benchmarks.search import peers, table
from benchmarks.search.ours import Archlab
from benchmarks.search.replay import replay

seeds = given(st.integers(0, 2**32 - 1).map(np.random.default_rng))


@settings(max_examples=10)
@seeds
def test_the_kernel_is_a_covariance_with_the_gradient_and_diagonal_that_it_claims(rng):
    owners = np.array([0, 1, 2, 2, 2])
    designs = rng.normal(size=(4, len(owners)))
    rows = np.array([[run, rung, *designs[run]] for run in range(4) for rung in range(FINAL + 1)])
    scores = rng.uniform(-2, 2, len(CurveKernel.prior(owners).theta))
    covariance, gradient = CurveKernel(owners, scores)(rows, eval_gradient=True)
    assert np.linalg.eigvalsh(covariance).min() > 0
    np.testing.assert_allclose(CurveKernel(owners, scores).diag(rows), covariance.diagonal())
    for index, step in enumerate(1e-5 * np.eye(len(scores))):
        change = CurveKernel(owners, scores + step)(rows) - CurveKernel(owners, scores - step)(rows)
        np.testing.assert_allclose(gradient[..., index], change / 2e-5, rtol=1e-3, atol=1e-6)


@settings(max_examples=20)
@seeds
def test_the_expected_gain_is_the_mean_gain_in_hypervolume(rng):
    sizes, errors = rng.uniform(1, 9, 5), rng.uniform(5, 50, 5)
    size, mean, sd = rng.uniform([0.5, 2, 0.05], [9, 4, 0.5])
    outcomes = np.exp(mean + sd * norm.ppf((np.arange(300) + 0.5) / 300))
    gains = [np.diff(hypervolumes([*sizes, size], [*errors, error], 10, 40))[-1] for error in outcomes]
    stairs = Staircase(np.log(sizes), np.log(errors), math.log(40), math.log(10))
    assert stairs.gain(*np.array([[math.log(size)], [mean], [sd]])) == pytest.approx(np.mean(gains), abs=0.02)


def test_an_inactive_knob_sits_at_the_centre_and_a_new_value_at_the_edge():
    knobs = [{"family": "a", "rate": 0.1}, {"family": "a", "rate": 100}, {"family": "b"}]
    encode = Encoder([Design(each, 1, 1, 1) for each in knobs])
    assert [encode(Design(each, 1, 1, 1)).tolist() for each in [*knobs, {"family": "c", "rate": 999}]] == [
        [0, -1, 0.5, -0.5],
        [0, 1, 0.5, -0.5],
        [0, 0, -0.5, 0.5],
        [0, 1, -0.5, -0.5],
    ]


def made_up(early):
    """Nets with dropout end a fifth better. `early(rng, dropout)` is the factor on the first half's errors."""
    rng = np.random.default_rng(0)
    knobs = pd.DataFrame({"depth": rng.integers(1, 9, 120), "dropout": rng.integers(2, size=120)})
    sizes = 1000 * knobs["depth"].to_numpy() * np.exp(rng.uniform(0, 4, 120))
    finals = 90 * sizes**-0.15 * np.where(knobs["dropout"], 0.8, 1) * rng.lognormal(0, 0.08, 120)
    errors = finals[:, None] * (1 + 1 / np.arange(1, 17))
    errors[:, :8] *= early(rng, knobs[["dropout"]].to_numpy())
    knobs["dropout"] = knobs["dropout"].map({0: "none", 1: "between"})
    return table.Table("", knobs, sizes, None, errors, np.full(120, 1 / 16))


def searched(curves, workers=1):
    """The cost, and the mean epoch at which trials were stopped."""
    method = Archlab(curves, seed=0)
    return replay(curves, method, workers).cost, statistics.mean(
        n for n in method.seen.values() if n < curves.steps
    )


def random_cost(curves):
    method = peers.settings(curves)["random"][""]
    return statistics.median(replay(curves, method(seed), 1).cost for seed in range(5))


def test_early_epochs_are_trusted_as_far_as_the_study_shows():
    telling, noisy = made_up(lambda *_: 1), made_up(lambda rng, _: rng.lognormal(0, 0.3, (120, 8)))
    (cost, epochs), (noisy_cost, noisy_epochs) = searched(telling), searched(noisy)
    assert epochs < 3 < noisy_epochs
    assert cost < noisy_cost < random_cost(noisy) / 2


@pytest.mark.parametrize("workers", [1, 8])
def test_late_bloomers_reach_the_front(workers):
    curves = made_up(lambda _, dropout: 1 + dropout)
    assert searched(curves, workers)[0] < random_cost(curves) / 2


def test_a_replay_charges_for_every_step_and_counts_the_members_that_it_stopped():
    errors = np.array([[9, 8.0], [9, 4], [1, 2], [9, 9]])
    curves = table.Table(
        "", pd.DataFrame(), np.array([1, 10, 100, 1000.0]), None, errors, np.array([1, 2, 3, 4])
    )

    class InOrder:
        def __init__(self, stop):
            self.jobs, self.stop = [(3, 0), (2, 0), (1, 0), (0, 0)], stop

        def start(self):
            return self.jobs.pop() if self.jobs else None

        def report(self, net, step, error):
            return net != self.stop

    assert replay(curves, InOrder(None), 1).cost == 2 * (1 + 2 + 3)
    assert replay(curves, InOrder(None), 8).cost == 8 * 2 * 3
    assert vars(replay(curves, InOrder(1), 1)).items() >= {"cost": math.inf, "pruned": 1}.items()
    assert replay(curves, InOrder(None), 1, limit=5).cut_off
