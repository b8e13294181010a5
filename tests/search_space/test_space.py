import random

import pytest
from hypothesis import given, strategies as st

import archlab
from archlab import InputError
from archlab.search_space.domains import parse_domain
from archlab.studies.definition import study_file as reading
from archlab.studies.definition.study import resolve


def study(*entries, **search):
    return {"data": "cifar10", "space": list(entries), "search": search}


def models(*entries, **search):
    return [row["model"] for row in archlab.plan(study(*entries, **search)).candidates]


def test_ranges():
    def values(written):
        return list(parse_domain(written, lambda value: float(value)))

    assert values({"min": 1, "max": 4}) == [1, 2, 3, 4]
    assert values({"min": 0.1, "max": 0.3, "step": 0.1}) == [0.1, 0.2, 0.3]
    assert values({"min": 1, "max": 2, "step": 0.4}) == [1, 1.4, 1.8]
    assert parse_domain({"min": 1.0, "max": 4}, float).count == float("inf")


@given(st.floats(0.001, 10), st.floats(1.001, 1000), st.booleans(), st.floats(0, 1))
def test_draws_stay_in_range(low, ratio, log, quantile):
    assert (
        low <= parse_domain({"min": low, "max": low * ratio, "log": log}, float).at(quantile) <= low * ratio
    )


def test_inactive_knobs_are_not_sampled_or_logged():
    entry = {"family": "wrn", "depth": 16, "k": 1, "block": "B(3,1)", "l": [1, 2], "dropout_rate": [0.1, 0.2]}
    plan = archlab.plan(study(entry | {"trainer.gamma": [0.1, 0.5]}))
    [only] = plan.candidates
    assert not {"l", "dropout_rate", "trainer.gamma"} & set(only["knobs"])
    assert len(plan.notes) == 3


def test_identity_is_the_resolved_network_and_recipe():
    assert len(models({"family": "wrn", "depth": 16, "k": [1, 1.001]})) == 1
    assert len(models({"family": "wrn", "depth": 16, "k": 1, "trainer.lr": [0.1, 0.2]})) == 2
    assert (
        len(models({"family": "wrn", "depth": 22, "l": 3}, {"family": "wrn", "depth": 22, "block": "3,3,3"}))
        == 1
    )


def test_impossible_combinations_are_left_out_and_counted():
    plan = archlab.plan(
        study({"family": "wrn", "depth": [16, 22], "l": [2, 3], "k": [1, 8]}, max_params="1.5M")
    )
    assert sorted(row["model"] for row in plan.candidates) == ["wrn-16-1", "wrn-22-1", "wrn-22-1-l3"]
    assert {why: left["count"] for why, left in plan.left_out.items()} == {
        "can't be built": 2,
        "over max_params": 3,
    }


def test_max_macs():
    assert models({"family": "wrn", "depth": 16, "k": [1, 2]}, max_macs=26_657_408) == ["wrn-16-1"]


def test_published_names_and_lists_of_families():
    assert models({"model": "wrn-16-2", "k": [1, 2]}) == ["wrn-16-1", "wrn-16-2"]
    assert len(models({"family": ["wrn", "densenet"], "depth": 40})) == 2


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"depth": [16, 20]}, r"space\[0\].depth: .*20 can't be built; use 16 or 22"),
        ({"depth": 20, "k": [1, 2]}, r"space\[0\].depth: .*use 16 or 22"),
        ({"depth": 16, "l": [2, 3]}, r"space\[0\].l: 3 fits no combination.*13 or 22"),
        ({"depht": 16}, "did you mean 'depth'"),
        ({"lr": [0.1, 0.2]}, "did you mean 'trainer.lr'"),
        ({"trainer.lr": [0.1, -1]}, r"trainer.lr\[1\]: -1 is not valid"),
        ({"k": {"min": 4, "max": 1}}, "swap them"),
        ({"k": []}, "empty"),
        ({"depth": {"min": 10, "max": 40, "step": 1.5}}, "whole number"),
        ({"dropout": {"min": 0, "max": 1}}, r"dropout.min"),
        ({"block": [[3, 3]]}, "write a list as a string"),
    ],
)
def test_errors(entry, message):
    with pytest.raises(InputError, match=message):
        archlab.plan(study({"family": "wrn"} | entry))


def test_an_empty_space_names_its_smallest_size():
    with pytest.raises(InputError, match=r"search.max_params: .*wrn-10-1 with 77,850 params"):
        archlab.plan(study({"family": "wrn", "depth": [10, 16], "k": [1, 2]}, max_params="1k"))


HUGE = {
    "family": "wrn",
    "blocks": {"min": 1, "max": 100},
    "k": {"min": 0.01, "max": 20, "step": 0.002},
    "trainer.lr": {"min": 0.001, "max": 1, "step": 0.001},
    "trainer.epochs": {"min": 1, "max": 2000},
}


def test_a_space_of_a_trillion_points_is_sampled():
    plan = archlab.plan(study(HUGE | {"k": {"min": 0.1, "max": 10.1, "step": 0.002}}))
    assert plan.combinations > 1e12
    assert not plan.exact
    assert len(plan.candidates) > 100


def test_a_cap_that_nearly_all_of_a_huge_space_exceeds_still_finds_the_rest():
    space = resolve(reading.read(study(HUGE | {"k": {"min": 0.1, "max": 10.0}}, max_params="3k"))).space
    assert len({candidate.identity for candidate in space.sweep(random.Random(1))}) > 20
