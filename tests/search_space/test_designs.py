import pytest
from hypothesis import given, settings, strategies as st

import archlab
from archlab import InputError

BASELINE = {"family": "wrn", "depth": 16, "k": 2}
PARTS = {"drop": {"dropout": "between"}, "smooth": {"trainer.label_smoothing": 0.1}}


def arms(**design):
    plan = archlab.plan({"data": "cifar10", "ablation": {"baseline": BASELINE} | design})
    return {row["arm"]: row for row in plan.candidates}


def test_one_change_at_a_time_and_named_arms():
    found = arms(
        vary={"block": ["b(3, 1)"], "trainer.lr": 0.2}, arms={"dense": {"family": "densenet", "depth": 40}}
    )
    assert list(found) == ["baseline", "block=B(3,1)", "trainer.lr=0.2", "dense"]
    assert found["trainer.lr=0.2"]["params"] == found["baseline"]["params"] == 691_674
    assert found["dense"]["params"] == 1_019_722


def test_a_published_name_takes_nothing_from_the_baseline():
    found = arms(baseline=BASELINE | {"blocks": 3, "dropout": "head"}, arms={"thin": {"model": "wrn-40-1"}})
    assert found["thin"]["model"] == "wrn-40-1"


def test_factorial_has_each_cell_once_whether_or_not_the_baseline_is_listed():
    found = arms(design="factorial", vary={"k": [1, 2, 4], "dropout": ["between"]})
    assert len(found) == 6
    assert found["k=4, dropout=between"]["params"] == 2_748_890


def test_components():
    def present(row):
        return row["knobs"]["dropout"] == "between", "trainer.label_smoothing" in row["knobs"]

    out = {name: present(row) for name, row in arms(design="leave-one-out", components=PARTS).items()}
    assert out == {"baseline": (True, True), "without drop": (False, True), "without smooth": (True, False)}
    added = {name: present(row) for name, row in arms(design="add_one_in", components=PARTS).items()}
    assert added == {"baseline": (False, False), "with drop": (True, False), "with smooth": (False, True)}


@settings(max_examples=25)
@given(
    st.sampled_from([10, 22, 28, 40]),
    st.sampled_from(["B(3,3)", "B(3,1)", "B(1,3,1)"]),
    st.sampled_from(["params", "macs"]),
)
def test_matching_by_width_is_within_two_percent(depth, block, measure):
    found = arms(arms={"a": {"depth": depth, "block": block}}, match={measure: "k"})
    mismatch = 100 * (found["a"][measure] / found["baseline"][measure] - 1)
    assert found["a"]["mismatch"] == pytest.approx(mismatch)
    assert abs(mismatch) <= 2


def test_a_coarse_knob_takes_its_nearest_value_and_shows_the_rest():
    study = {
        "data": "cifar10",
        "ablation": {"baseline": BASELINE, "vary": {"k": [1]}, "match": {"params": "depth"}},
    }
    plan = archlab.plan(study)
    sizes = {depth: archlab.describe("wrn", depth=depth, k=1)["params"] for depth in range(10, 100, 6)}
    assert plan.candidates[1]["knobs"]["depth"] == min(sizes, key=lambda depth: abs(sizes[depth] - 691_674))
    assert "matched only to -4.4%" in plan.notes[0]


def test_each_family_is_matched_by_the_first_knob_that_it_has():
    found = arms(arms={"dense": {"family": "densenet", "depth": 40}}, match={"params": ["k", "growth_rate"]})
    assert found["dense"]["knobs"]["growth_rate"] == 10


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ({"vary": {"k": [2.001]}}, r"ablation.vary.k\[0\]: .*same network and recipe as the baseline"),
        ({"vary": {"dropout_rate": [0.5]}}, "dropout_rate=0.5 has no effect"),
        ({"vary": {"trainer.lr": [0.1]}}, "as the baseline"),
        ({"arms": {"a": {"k": 1}, "b": {"k": 1}}}, "'b' resolves to the same .* as 'a'"),
        ({"arms": {"baseline": {"k": 1}}}, "two arms are named"),
        ({"arms": {"a": {"depth": 20}}}, "ablation.arms.a.depth: .*use 16 or 22"),
        (
            {"arms": {"a": {"k": 10}}, "match": {"params": "depth"}},
            "no value of depth gives .* nearest is wrn-10-10",
        ),
        (
            {"arms": {"a": {"depth": 22}}, "match": {"params": "dropout_rate"}},
            "no value of dropout_rate gives",
        ),
        ({"vary": {"k": [4]}, "match": {"params": "k"}}, "since it fixes k"),
        ({"vary": {"k": [4]}, "seeds": [1, 1]}, "listed twice"),
        ({"vary": {"k": [4]}, "published": {"k=5": 4.0}}, "did you mean 'k=4'"),
        ({"vary": {"trainer.lr": [0.5]}, "tune_lr": [0.1, 0.2]}, "tune_lr would replace"),
        ({"design": "factorial", "vary": {"family": "densenet", "depth": 22}}, "'family' changes the family"),
        ({"design": "factorial", "vary": {"dropout": "head"}, "components": PARTS}, "also sets dropout"),
        ({"design": "leave_one_out", "components": PARTS | {"x": {"dropout": "head"}}}, "also sets dropout"),
        ({"components": PARTS}, "set design to"),
        ({}, "nothing to compare"),
    ],
)
def test_errors(design, message):
    with pytest.raises(InputError, match=message):
        arms(**design)
