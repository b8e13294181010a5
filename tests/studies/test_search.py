import math

import optuna
import pytest
from optuna.trial import TrialState

import archlab
from archlab.studies import search as searching
from archlab.studies.pruning import RivalPruner
from tests.helpers import mlflow_runs, search

SIXTY = [
    {
        "family": "wrn",
        "depth": [10, 16, 22],
        "k": [0.25, 0.5, 1, 2, 3],
        "block": ["3,3", "3,1"],
        "dropout": ["none", "head"],
    }
]


def is_pruned(rivals, size, error, epoch=3, epochs=9):
    study = optuna.create_study(pruner=RivalPruner(val_images=5000))
    for its_size, its_error in [*rivals, (size, error)]:
        trial = study.ask()
        trial.set_user_attr("size", its_size)
        trial.set_user_attr("epochs", epochs)
        trial.report(its_error, epoch)
    return trial.should_prune()


def test_the_pruner():
    three_large = [(1000, 10)] * 3
    assert not is_pruned(three_large, size=100, error=14)
    assert is_pruned(three_large, size=1000, error=14)
    assert is_pruned(three_large, size=980, error=14)
    assert not is_pruned(three_large, size=1000, error=11)
    assert not is_pruned(three_large[:1], size=1000, error=50)
    assert not is_pruned(three_large, size=1000, error=50, epoch=2)
    assert not is_pruned(three_large, size=1000, error=50, epoch=9)


def test_two_objectives_prune_and_pruned_trials_stay_off_the_front(simulated, runs):
    results = archlab.run(search(40, SIXTY, trainer={"epochs": 9}), dir=runs, quiet=True)
    trials, pruned = results.trials, results.trials[results.trials["state"] == "pruned"]
    assert trials["model"].nunique() == 40
    assert len(pruned) >= 5
    assert pruned["epochs"].between(3, 8).all()
    assert pruned["test_error"].isna().all()
    assert results.seconds_saved == (9 - pruned["epochs"]).sum()
    assert set(results.front["state"]) == {"complete"}
    assert {int(path.stem) for path in (runs / "s" / "weights").iterdir()} == set(results.front["trial"])

    logged, client = mlflow_runs(runs, "s")
    assert len(logged) == 40
    for row in trials.itertuples():
        run = logged[row.trial]
        assert run.info.status == {"complete": "FINISHED", "pruned": "KILLED"}[row.state]
        assert run.data.tags["state"] == row.state
        assert run.data.metrics.get("final_val_error") == (row.val_error if row.state == "complete" else None)
        assert (run.data.metrics["params"], run.data.params["block"]) == (row.params, row.block)
        assert ("l" in run.data.params) == (row.block == "B(3,3)")
        assert [m.step for m in client.get_metric_history(run.info.run_id, "val_error")] == [
            *range(1, row.epochs + 1)
        ]
    assert {n for n, run in logged.items() if run.data.tags.get("front") == "true"} == set(
        results.front["trial"]
    )


def test_sampling_goes_on_when_the_first_15_are_pruned_at_once(simulated, runs, monkeypatch):
    searches = []
    monkeypatch.setattr(
        searching.Search, "should_stop", lambda self, t: searches.append(self) or t.number < 15
    )
    results = archlab.run(search(20, SIXTY), dir=runs, quiet=True)
    assert list(results.trials["state"]) == ["pruned"] * 15 + ["complete"] * 5
    assert len(searches[0].sampling.get_trials(states=[TrialState.PRUNED])) == 15


def test_a_small_space_is_used_up(simulated, runs, capsys):
    assert len(archlab.run(search(20), dir=runs).trials) == 6
    assert "the space is used up, after 6 of the 20" in capsys.readouterr().err


def test_a_continuous_knob_with_few_distinct_nets_is_used_up_too(simulated, runs):
    results = archlab.run(
        search(20, [{"family": "wrn", "depth": 10, "k": {"min": 0.25, "max": 0.28}}]), dir=runs, quiet=True
    )
    assert results.trials["params"].is_unique
    assert 2 <= len(results.trials) <= 5


def test_a_tight_cap_costs_no_trial(simulated, runs):
    results = archlab.run(search(5, SIXTY), dir=runs, set={"search.max_params": "12k"}, quiet=True)
    assert len(results.trials) == 5
    assert results.trials["params"].max() <= 12_000


@pytest.mark.parametrize("objectives", [["error"], ["macs", "error"]])
def test_other_objectives(simulated, runs, objectives):
    results = archlab.run(search(15, SIXTY), dir=runs, set={"search.objectives": objectives}, quiet=True)
    assert results.front["val_error"].min() == results.trials.query("state == 'complete'")["val_error"].min()
    assert (
        len(results.front) == 1 if objectives == ["error"] else results.front["macs"].is_monotonic_increasing
    )


def test_every_kind_of_domain_survives_resuming_and_a_shortened_history(simulated, runs, monkeypatch):
    monkeypatch.setattr(searching, "RECENT", 12)
    monkeypatch.setattr(searching, "REBUILD_EVERY", 7)
    wrn = {"family": "wrn", "depth": {"min": 10, "max": 22}, "k": {"min": 0.25, "max": 1, "step": 0.05}}
    wrn |= {
        "trainer.lr": {"min": 0.01, "max": 1.0, "log": True},
        "trainer.epochs": {"min": 2, "max": 9, "log": True},
    }
    space = [
        wrn,
        {
            "family": "densenet",
            "depth": [7, 10],
            "bottleneck": [True, False],
            "trainer.recipe": ["sgd", "wrn-paper"],
        },
    ]
    archlab.run(search(15, space), dir=runs, quiet=True)
    trials = archlab.run(search(30, space), dir=runs, quiet=True).trials
    assert simulated.started == list(range(30))
    assert not trials.duplicated(["model", "trainer.lr", "trainer.epochs", "trainer.recipe"]).any()


def test_a_diverged_trial_cuts_no_one_off(simulated, runs):
    simulated.error = lambda job, epoch: (math.nan if epoch == 3 else 1.0) if job.trial < 3 else 50.0
    results = archlab.run(search(6), dir=runs, quiet=True)
    assert list(results.trials["state"]) == ["diverged"] * 3 + ["complete"] * 3
    assert results.trials["val_error"].iloc[:3].isna().all()
    assert mlflow_runs(runs, "s")[0][0].info.status == "FAILED"


def test_real_divergence(inline, runs):
    space = [{"family": "wrn", "depth": 10, "k": 0.25, "trainer.lr": [0.1, 1e12]}]
    trials = archlab.run(search(2, space), dir=runs, quiet=True).trials
    assert dict(zip(trials["trainer.lr"], trials["state"], strict=True)) == {
        0.1: "complete",
        1e12: "diverged",
    }


def test_dropout_that_has_no_place_is_not_claimed(simulated, runs):
    space = {"family": "densenet", "depth": 10, "bottleneck": [False, True], "dropout": ["between", "head"]}
    trials = archlab.run(search(4, space), dir=runs, quiet=True).trials
    assert set(zip(trials["bottleneck"], trials["dropout"], strict=True)) == {
        (False, "none"),
        (False, "head"),
        (True, "between"),
        (True, "head"),
    }
