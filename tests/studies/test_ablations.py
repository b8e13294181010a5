import math

import pytest

import archlab
from archlab import InputError
from archlab.dashboards.tables import ablation_view
from archlab.studies.execution.job import Report
from tests.helpers import ablation, mlflow_runs


def caption(results):
    return ablation_view.arm_table(results).caption


def summaries(runs):
    _, client = mlflow_runs(runs, "a")
    found = client.search_runs([client.get_experiment_by_name("a").experiment_id], "tags.summary_of LIKE '%'")
    return sorted((run.data.tags["summary_of"], run.data.metrics["arm_n"]) for run in found)


def test_arms_share_seeds_run_seed_by_seed_and_are_never_pruned(simulated, runs):
    simulated.error = lambda job, epoch: 10 + job.seed / 100 + 30 * (job.network.k > 0.25)
    results = simulated.run(ablation(vary={"k": [0.5, 1]}), dir=runs)
    assert list(results.trials["seed"]) == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    assert set(results.trials["state"]) == {"complete"}
    assert results.ablation["delta"].tolist() == pytest.approx([0, 30, 30])
    assert list(results.ablation["verdict"][1:]) == ["worse", "worse"]
    assert len(list((runs / "a" / "weights").iterdir())) == 9
    assert "its 200 images leave the baseline's error uncertain by ±4.16" in caption(results)
    assert summaries(runs) == [("baseline", 3), ("k=0.5", 3), ("k=1", 3)]


def test_growing_trains_only_what_is_new_and_says_so(simulated, runs):
    first = simulated.run(ablation(), dir=runs)
    assert "added" not in caption(first).lower()
    grown = simulated.run(ablation(vary={"k": [1, 0.5]}, seeds=4), dir=runs)
    assert simulated.started == list(range(12))
    assert list(grown.ablation["n"]) == [4, 4, 4]
    assert "Seeds were added (3 to 4) after 6 results had been seen" in caption(grown)
    assert "Added after 6 results had been seen: k=1." in caption(grown)
    assert summaries(runs) == [("baseline", 4), ("k=0.5", 4), ("k=1", 4)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ablation.seeds": 2}, r"\[2\] were dropped"),
        ({"ablation.arms.x.k": 2}, "ablation.arms.x.k: .*1.0, but now has 2.0"),
        ({"ablation.arms.x": {"k": 1, "trainer.lr": 0.5}}, "arms.x.trainer.lr"),
        ({"ablation.arms.x": None}, "'x' has results, so it can't be removed or renamed"),
        ({"ablation.baseline.depth": 16}, "baseline.depth"),
    ],
)
def test_arms_and_seeds_cannot_be_changed_or_dropped(simulated, runs, change, message):
    study = ablation(arms={"x": {"k": 1}, "y": {"k": 0.5}})
    simulated.run(study, dir=runs)
    with pytest.raises(InputError, match=message):
        simulated.run(study, dir=runs, set=change)


def test_each_arm_gets_its_own_best_rate_from_another_seed(simulated, runs):
    simulated.error = lambda job, epoch: (
        5 + abs(math.log(job.recipe.lr / (0.4 * job.network.k))) + job.seed % 7 / 9
    )
    results = simulated.run(ablation(vary={"k": [0.5]}, tune_lr=[0.05, 0.1, 0.2]), dir=runs)
    assert results.ablation[["lr", "n"]].to_numpy().tolist() == [[0.1, 3], [0.2, 3]]
    tuning = results.trials[results.trials["arm"].isna()]
    assert len(tuning) == 6
    assert not set(tuning["seed"]) & {0, 1, 2}
    assert "an end of those tried for: k=0.5" in caption(results)


def test_with_no_validation_data_arms_are_compared_on_test(inline, runs):
    results = inline.run(
        ablation(), dir=runs, set={"data.val_size": 0, "diagnostics": ["train_error", "gradients"]}
    )
    assert set(results.ablation["metric"]) == {"test_error"}
    assert results.ablation["mean"].equals(results.ablation["test_mean"])
    assert results.trials["val_error"].isna().all()
    assert results.ablation["train_error"].notna().all()
    assert set(results.layers["measure"]) == {"initial_gradients", "gradients"}
    assert "compared on test data" in caption(results)


def test_a_factorial_has_effects(simulated, runs):
    simulated.error = lambda job, epoch: 10 + job.seed / 10 + 8 * job.network.k + 3 * (job.network.depth > 10)
    effects = simulated.run(ablation(design="factorial", vary={"k": [0.5], "depth": [16]}), dir=runs).effects
    assert dict(zip(effects["term"], effects["delta"], strict=True)) == pytest.approx(
        {"k=0.5": 2, "depth=16": 3, "k=0.5 x depth=16": 0}
    )


def test_an_arm_that_always_fails_holds_up_nothing_and_can_be_removed(simulated, runs):
    simulated.error = lambda job, epoch: (
        Report("failed", result={"error": "no"}) if job.network.k == 1 else 5 + job.seed
    )
    arms = {"good": {"k": 0.5}, "bad": {"k": 1}}
    simulated.run(ablation(arms=arms), dir=runs)
    table = simulated.run(ablation(arms=arms, seeds=4), dir=runs).ablation
    assert table[["n", "failed"]].to_numpy().tolist() == [[4, 0], [4, 0], [0, 4]]
    before = len(simulated.started)
    assert len(simulated.run(ablation(arms={"good": arms["good"]}, seeds=4), dir=runs).ablation) == 2
    assert len(simulated.started) == before
    with pytest.raises(InputError, match="failed and was removed"):
        simulated.run(ablation(arms=arms | {"bad": {"k": 2}}, seeds=4), dir=runs)


def test_a_failed_try_holds_up_only_its_own_arm(simulated, runs):
    failure = Report("failed", result={"error": "no"})
    simulated.error = lambda job, epoch: (
        failure if (job.network.k, job.recipe.lr) == (0.5, 0.2) else 5 + job.seed % 9
    )
    study = ablation(vary={"k": [0.5, 1]}, tune_lr=[0.1, 0.2])
    assert simulated.run(study, dir=runs).ablation[["n", "failed"]].to_numpy().tolist() == [
        [3, 0],
        [0, 1],
        [3, 0],
    ]
    del simulated.error
    assert list(simulated.run(study, dir=runs).ablation["n"]) == [3, 3, 3]


def test_a_matched_ablation_gains_an_arm_of_another_family(simulated, runs):
    simulated.run(ablation(vary={"depth": [16]}, match={"params": "k"}), dir=runs)
    grown = {
        "ablation.arms.dense": {"family": "densenet", "depth": 10},
        "ablation.match.params": ["k", "growth_rate"],
    }
    assert len(simulated.run(runs / "a", set=grown).trials) == len(simulated.started) == 9


def test_the_table_names_the_training_that_was_used(simulated, runs):
    baseline = {"family": "wrn", "depth": 10, "trainer": {"optimizer": "adam", "lr": 0.2}}
    study = ablation(baseline=baseline, arms={"smooth": {"trainer.label_smoothing": 0.1}})
    results = simulated.run(study, dir=runs, set=["ablation.baseline.trainer.lr=0.01"])
    assert set(results.trials["trainer.lr"]) == {0.01}
    assert list(results.trials["trainer.label_smoothing"][:2]) == [0, 0.1]
    assert (
        "recipe sgd with batch_size 32, optimizer adam, lr 0.01, label_smoothing 0.0 (except as"
        in caption(results)
    )
    assert ablation_view.arm_table(results).columns["Model"] == ["wrn-10-1", "wrn-10-1 label_smoothing=0.1"]


def test_a_reference_arm_keeps_its_size_and_any_arm_can_be_relabelled(simulated, runs):
    study = ablation(vary={"depth": [16]}, arms={"ref": {"model": "resnet-8"}}, match={"params": "k"})
    with pytest.raises(InputError, match=r"it fixes k, as a `model` does.*`unmatched`"):
        archlab.plan(study)
    study["ablation"]["unmatched"] = "ref"
    assert not archlab.plan(study).notes
    simulated.run(study, dir=runs)
    results = simulated.run(
        study, dir=runs, set={"ablation.labels": {"depth=16": "Deeper", "ref": "ResNet-8"}}
    )
    assert len(simulated.started) == 9
    assert results.ablation["params"].iloc[2] == archlab.describe("resnet-8", input="1x8x8")["params"]
    table = ablation_view.arm_table(results)
    assert table.columns["Arm"] == ["baseline", "Deeper", "ResNet-8"]
    assert "MACs" in table.columns
    assert "matched to the baseline's parameters, except ResNet-8." in table.caption
    with pytest.raises(InputError, match="two arms would be shown as 'baseline'"):
        archlab.plan(study, set={"ablation.labels.ref": "baseline"})


@pytest.mark.parametrize(
    "design",
    [
        {"arms": {"half dropped": {"depth": 16, "dropout_rate": 0.5}}},
        {"arms": {"dropped": {"l": 1, "dropout": "between"}}},
        {"arms": {"slow": {"k": 1, "trainer.muon_lr": 0.01}}},
        {"vary": {"se_reduction": [4]}},
        *(
            {"design": design, "components": {"deep": {"depth": 16, "dropout_rate": 0.5}}}
            for design in ("add_one_in", "leave_one_out", "factorial")
        ),
    ],
)
def test_a_change_with_no_effect_is_refused(design):
    with pytest.raises(InputError, match="has no effect"):
        archlab.plan(ablation(**design))
