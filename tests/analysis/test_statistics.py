import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, strategies as st
from scipy import stats
from statsmodels.stats.power import TTestIndPower
from statsmodels.stats.weightstats import ttost_ind

from archlab.analysis.ablation import compare, effects
from archlab.analysis.contrasts import Contrast, holm
from archlab.analysis.front import front
from benchmarks.intervals import simulate


def runs(**arms):
    rows = [
        {
            "arm": arm,
            "state": "diverged" if math.isnan(e) else "complete",
            "val_error": e,
            "test_error": e + 1,
        }
        for arm, errors in arms.items()
        for e in errors
    ]
    return pd.DataFrame(rows)


def table(margin=None, **arms):
    return compare(runs(**arms), list(arms), "val_error", margin).set_index("arm")


@given(st.lists(st.tuples(st.integers(1, 6), st.integers(1, 6)), max_size=12))
def test_the_front_is_exactly_the_undominated_points(points):
    members = [points[index] for index in front([p[0] for p in points], [p[1] for p in points])]
    undominated = {p for p in points if not any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in points)}
    assert members == sorted(undominated)


@pytest.mark.parametrize("seed", range(5))
def test_a_contrast_of_two_groups_is_welchs_test(seed):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(10, 1, 3 + seed), rng.normal(11, 3, 4)
    ours, welch = Contrast.of([a, b], [1, -1]), stats.ttest_ind(a, b, equal_var=False)
    assert ours.p == pytest.approx(welch.pvalue)
    assert ours.interval == pytest.approx(tuple(welch.confidence_interval()))
    assert ours.p_equivalent(2.5) == pytest.approx(ttost_ind(a, b, -2.5, 2.5, usevar="unequal")[0])


def test_holm_counts_comparisons_that_have_no_result():
    assert holm([0.01, math.nan, 0.02]) == pytest.approx([0.03, math.nan, 0.04], nan_ok=True)


def test_verdicts():
    base = np.array([10.0, 10.1, 9.9, 10.05, 9.95])
    found = table(0.5, baseline=base, up=base + 2, down=base - 2, same=base[::-1], noisy=[8, 12, 10, 11, 9.5])
    assert list(found["verdict"].iloc[1:]) == ["worse", "better", "equivalent", "inconclusive"]
    assert found.loc["up", ["delta", "mean", "median", "test_mean"]].tolist() == pytest.approx(
        [2, 12, 12, 13]
    )
    assert found.loc["baseline", "sd"] == pytest.approx(base.std(ddof=1))
    assert table(baseline=base, same=base[::-1]).loc["same", "verdict"] == "inconclusive"


@pytest.mark.parametrize(
    "arms",
    [
        {"baseline": [5.0], "a": [9.0]},
        {"baseline": [0.1] * 3, "a": [0.7] * 3},
        {"baseline": [5.0] * 3, "a": [5.0] * 3},
    ],
)
def test_one_seed_or_no_spread_gives_no_certainty(arms):
    row = table(1.0, **arms).loc["a"]
    assert row["verdict"] == "inconclusive"
    assert row[["ci_low", "ci_high", "p_adjusted"]].isna().all()


def test_a_diverged_seed_withholds_the_verdict():
    found = table(baseline=[10, 10.1, 9.9], a=[5, 5.1, math.nan], b=[5, 5.1, 4.9])
    assert (found.loc["a", "n"], found.loc["a", "diverged"]) == (2, 1)
    assert found.loc["a", ["verdict", "delta", "p_adjusted"]].isna().all()
    assert found.loc["b", "verdict"] == "better"
    assert table(baseline=[10, 10.1, math.nan], b=[5, 5.1, 4.9])["verdict"].isna().all()


def simulated_welch(difference, sds, seeds, **options):
    rng = np.random.default_rng(0)
    a, b = (rng.normal(mean, sd, (40_000, seeds)) for mean, sd in zip((difference, 0), sds, strict=True))
    return stats.ttest_ind(a, b, axis=1, equal_var=False, **options)


@pytest.mark.parametrize(("seeds", "ratio"), [(2, 1), (3, 1), (3, 4), (5, 1), (10, 0.5)])
def test_the_detectable_difference_is_found_by_welchs_test_four_times_in_five(seeds, ratio):
    base = np.arange(seeds, dtype=float)
    arms = dict.fromkeys("abcde", ratio * base)
    detectable = table(baseline=base, **arms).loc["a", "detectable"]
    found = simulated_welch(detectable, base.std(ddof=1) * np.array([ratio, 1]), seeds).pvalue < 0.05 / 5
    assert found.mean() == pytest.approx(0.8, abs=0.01)


def test_the_seeds_needed_say_what_they_would_show():
    base = np.array([9.0, 9.5, 10, 10.5, 11])
    row, sd = table(baseline=base, a=base + 0.5).loc["a"], base.std(ddof=1)
    assert row["would_show"] == "difference"
    assert row["seeds_needed"] == math.ceil(TTestIndPower().solve_power(0.5 / sd, alpha=0.05, power=0.8))
    assert table(baseline=base, a=base[::-1]).loc["a", "seeds_needed"] == math.inf
    row = table(0.6, baseline=base, a=base[::-1]).loc["a"]
    assert row["would_show"] == "equivalence"
    low, high = simulated_welch(0, (sd, sd), int(row["seeds_needed"])).confidence_interval(0.9)
    assert 0.8 <= ((low > -0.6) & (high < 0.6)).mean() < 0.83


def test_factorial_effects_agree_with_a_regression():
    rng = np.random.default_rng(0)
    cells = {
        f"c{a}{b}{c}": {"a": str(a), "b": str(b), "c": str(c)} for a in (0, 1) for b in (0, 1) for c in (0, 1)
    }
    frame = runs(
        **{arm: rng.normal(10 + 2 * int(c["a"]) * (1 + int(c["b"])), 0.2, 4) for arm, c in cells.items()}
    )
    coded = frame.assign(**{f: [int(cells[arm][f]) - 0.5 for arm in frame["arm"]] for f in "abc"})
    fit = smf.ols("val_error ~ a * b * c", coded).fit()
    found = effects(frame, cells, "val_error").set_index("term")
    expected = fit.params[["a", "b", "c", "a:b", "a:c", "b:c"]]
    assert found["delta"].tolist() == pytest.approx(expected.tolist())
    assert list(found.index[found["p_adjusted"] < 0.05]) == ["a=1", "b=1", "a=1 x b=1"]


@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_intervals_cover_and_false_verdicts_are_rare_with_unequal_variances(seeds):
    repeats = 1500
    covered, false = simulate(seeds, (1, 0.5, 1, 2, 3), repeats)
    error = math.sqrt(0.05 * 0.95 / repeats)
    assert 0.94 <= covered <= 0.96 + (error if seeds == 3 else 0)
    assert false <= 0.05 + 2 * error
