"""An ablation's table, and a factorial's effects, from one row per run."""

import math
from collections.abc import Iterator, Mapping
from itertools import combinations, product
from statistics import variance
from typing import Any

import pandas as pd

from archlab.analysis import power
from archlab.analysis.contrasts import ALPHA, Contrast, holm

Levels = Mapping[str, Mapping[str, str]]  # arm -> factor -> level


def compare(runs: pd.DataFrame, arms: list[str], metric: str, margin: float | None) -> pd.DataFrame:
    """One row per arm; the first arm is the baseline. `runs` has arm, state, `metric` and test_error."""
    table = pd.DataFrame([_summary(runs[runs["arm"] == arm], metric) for arm in arms])
    table.insert(0, "arm", arms)
    groups = _groups(runs, arms, metric)
    contrasts = [Contrast.of([groups[arm], groups[arms[0]]], [1, -1]) for arm in arms[1:]]
    tests = _tests(contrasts).set_axis(table.index[1:])
    tests["p_equivalent"] = holm([c.p_equivalent(margin) if margin else math.nan for c in contrasts])
    lost = table["diverged"] + table["failed"] > 0
    withheld = lost | lost.iloc[0]
    pairs = zip(withheld[1:], tests.itertuples(), strict=True)
    tests["verdict"] = [None if held else _verdict(row) for held, row in pairs]
    alpha = ALPHA / len(contrasts)  # Holm's strictest step, so that the plan holds for any arm
    rows = zip(arms[1:], tests.itertuples(), strict=True)
    plans = [_plan([groups[arm], groups[arms[0]]], row, alpha, margin) for arm, row in rows]
    columns = ["detectable", "seeds_needed", "would_show"]
    table = table.join(tests).join(pd.DataFrame(plans, tests.index, columns))
    table.loc[0, "delta"] = 0.0 if table["n"].iloc[0] else math.nan
    return table


def effects(runs: pd.DataFrame, levels: Levels, metric: str) -> pd.DataFrame:
    """Main effects and two-way interactions, each averaged evenly over the other factors.

    A main effect is a level less the baseline's level. An interaction is how much one such difference
    changes at another factor's level.
    """
    groups = _groups(runs, list(levels), metric)
    terms = dict(_terms(levels))
    table = _tests([Contrast.of([groups[arm] for arm in w], list(w.values())) for w in terms.values()])
    table.insert(0, "term", [" x ".join(f"{factor}={level}" for factor, level in term) for term in terms])
    table.insert(1, "kind", ["main" if len(term) == 1 else "interaction" for term in terms])
    return table


def _plan(pair: list[list[float]], test: Any, alpha: float, margin: float | None) -> dict[str, Any]:
    """What an arm's seeds could have shown, and what more of them would."""
    if math.isnan(test.p):
        return {}
    variances, counts = [variance(group) for group in pair], [len(group) for group in pair]
    plan: dict[str, Any] = {"detectable": power.detectable(variances, counts, alpha)}
    if test.verdict == "inconclusive":
        more = power.seeds_to_settle(test.delta, variances, alpha, margin, least=counts[0] + 1)
        plan["seeds_needed"], plan["would_show"] = more
    return plan


def _terms(levels: Levels) -> Iterator[tuple[tuple[tuple[str, str], ...], dict[str, float]]]:
    """Each term, with its weight on each arm."""
    reference = next(iter(levels.values()))
    others = {
        factor: list(dict.fromkeys(cell[factor] for cell in levels.values() if cell[factor] != level))
        for factor, level in reference.items()
    }
    for factors in [*combinations(others, 1), *combinations(others, 2)]:
        for chosen in product(*(others[factor] for factor in factors)):
            term = tuple(zip(factors, chosen, strict=True))
            signs = {
                arm: math.prod((cell[f] == level) - (cell[f] == reference[f]) for f, level in term)
                for arm, cell in levels.items()
            }
            repeats = sum(map(abs, signs.values())) / 2 ** len(term)
            yield term, {arm: sign / repeats for arm, sign in signs.items() if sign}


def _groups(runs: pd.DataFrame, arms: list[str], metric: str) -> dict[str, list[float]]:
    """Each arm's results. One that lost a run has none to compare: the rest may be its luckier ones."""
    lost = set(runs.loc[runs["state"].isin(["diverged", "failed"]), "arm"])
    complete = runs[runs["state"] == "complete"]
    return {arm: [] if arm in lost else list(complete.loc[complete["arm"] == arm, metric]) for arm in arms}


def _summary(runs: pd.DataFrame, metric: str) -> dict[str, float]:
    complete = runs[runs["state"] == "complete"]
    errors, test = complete[metric].astype(float), complete["test_error"].astype(float)
    counts = {state: int((runs["state"] == state).sum()) for state in ("diverged", "failed")}
    spread = {"mean": errors.mean(), "sd": errors.std(), "median": errors.median()}
    return {"n": len(complete), **counts, **spread, "test_mean": test.mean(), "test_sd": test.std()}


def _tests(contrasts: list[Contrast]) -> pd.DataFrame:
    rows = [(contrast.estimate, *contrast.interval, contrast.p) for contrast in contrasts]
    table = pd.DataFrame(rows, columns=["delta", "ci_low", "ci_high", "p"])
    return table.assign(p_adjusted=holm(list(table["p"])))


def _verdict(row: Any) -> str:
    if row.p_adjusted <= ALPHA:
        return "better" if row.delta < 0 else "worse"
    return "equivalent" if row.p_equivalent <= ALPHA else "inconclusive"
