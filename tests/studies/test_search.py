import itertools
import math
import re
import threading
from types import SimpleNamespace

import pandas as pd
import pytest
from optuna.trial import TrialState

import archlab
from archlab import InputError
from archlab.studies.schedules.search import schedule as searching
from archlab.studies.schedules.search.optuna_methods import OptunaSampler
from archlab.studies.schedules.search.pruner import FrontPruner
from tests.helpers import DIGITS, mlflow_runs, search

SIXTY = [
    {
        "family": "wrn",
        "depth": [10, 16, 22],
        "k": [0.25, 0.5, 1, 2, 3],
        "block": ["3,3", "3,1"],
        "dropout": ["none", "head"],
    }
]


def test_two_objectives_prune_and_pruned_trials_stay_off_the_front(simulated, runs):
    results = simulated.run(search(40, SIXTY, trainer={"epochs": 9}), dir=runs, quiet=True)
    trials, pruned = results.trials, results.trials[results.trials["state"] == "pruned"]
    assert trials["model"].nunique() == 40
    assert len(pruned) >= 5
    assert pruned["epochs"].between(1, 5).all()
    assert pruned["test_error"].isna().all()
    assert results.seconds_saved == 40 * 9 - simulated.epochs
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
    usual = searching.Search.should_stop
    monkeypatch.setattr(
        searching.Search,
        "should_stop",
        lambda self, t: searches.append(self) or usual(self, t) or t.number < 15,
    )
    results = simulated.run(search(20, SIXTY), dir=runs, set={"search.pruner": "none"}, quiet=True)
    assert list(results.trials["state"]) == ["pruned"] * 15 + ["complete"] * 5
    assert len(searches[0].optuna.study.get_trials(states=[TrialState.PRUNED])) == 15


def test_a_small_space_is_used_up(simulated, runs, capsys):
    assert simulated.run(search(20), dir=runs).progress.planned == len(simulated.started) == 6
    assert "the space is used up, after 6 of the 20" in capsys.readouterr().err


def test_a_continuous_knob_with_few_distinct_nets_is_used_up_too(simulated, runs):
    results = simulated.run(
        search(20, [{"family": "wrn", "depth": 10, "k": {"min": 0.25, "max": 0.28}}]), dir=runs, quiet=True
    )
    assert results.trials["params"].is_unique
    assert 2 <= len(results.trials) <= 5


def test_a_tight_cap_costs_no_trial(simulated, runs):
    results = simulated.run(search(5, SIXTY), dir=runs, set={"search.max_params": "12k"}, quiet=True)
    assert len(results.trials) == 5
    assert results.trials["params"].max() <= 12_000


@pytest.mark.parametrize("objectives", [["error"], ["macs", "error"]])
def test_other_objectives(simulated, runs, objectives):
    results = simulated.run(search(15, SIXTY), dir=runs, set={"search.objectives": objectives}, quiet=True)
    assert results.front["val_error"].min() == results.trials.query("state == 'complete'")["val_error"].min()
    assert (
        len(results.front) == 1 if objectives == ["error"] else results.front["macs"].is_monotonic_increasing
    )


@pytest.mark.parametrize(
    ("sampler", "pruner"),
    [("front", "front"), ("tpe", "front"), ("nsga2", "hyperband"), ("random", "halving")],
)
def test_every_kind_of_domain_survives_resuming_and_a_shortened_history(
    simulated, runs, monkeypatch, sampler, pruner
):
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
    options = {"dir": runs, "set": {"search.sampler": sampler, "search.pruner": pruner}, "quiet": True}
    simulated.run(search(15, space), **options)
    trials = simulated.run(search(30, space), **options).trials
    assert list(dict.fromkeys(simulated.started)) == list(range(30))
    assert set(trials["state"]) == {"complete", "pruned"}
    assert not trials.duplicated(["model", "trainer.lr", "trainer.epochs", "trainer.recipe"]).any()


def test_a_diverged_trial_cuts_no_one_off(simulated, runs):
    simulated.error = lambda job, epoch: (math.nan if epoch == 3 else 1.0) if job.trial < 3 else 50.0
    results = simulated.run(search(6), dir=runs, quiet=True)
    assert list(results.trials["state"]) == ["diverged"] * 3 + ["complete"] * 3
    assert results.trials["val_error"].iloc[:3].isna().all()
    assert mlflow_runs(runs, "s")[0][0].info.status == "FAILED"


def test_real_divergence(inline, runs):
    space = [{"family": "wrn", "depth": 10, "k": 0.25, "trainer.lr": [0.1, 1e12]}]
    trials = inline.run(search(2, space), dir=runs, quiet=True).trials
    assert dict(zip(trials["trainer.lr"], trials["state"], strict=True)) == {
        0.1: "complete",
        1e12: "diverged",
    }


def test_dropout_that_has_no_place_is_not_claimed(simulated, runs):
    space = {"family": "densenet", "depth": 10, "bottleneck": [False, True], "dropout": ["between", "head"]}
    trials = simulated.run(search(4, space), dir=runs, quiet=True).trials
    assert set(zip(trials["bottleneck"], trials["dropout"], strict=True)) == {
        (False, "none"),
        (False, "head"),
        (True, "between"),
        (True, "head"),
    }


def test_the_only_small_model_survives_three_better_large_ones(simulated, runs):
    simulated.error = lambda job, epoch: 14.0 if job.network.k < 1 else 10.0
    large = [{"family": "wrn", "depth": 10, "k": k} for k in (4, 5, 6)]
    study = search(4, [*large, {"family": "wrn", "depth": 10, "k": 0.25}], trainer={"epochs": 9})
    results = simulated.run(study, dir=runs, set={"search.start_with": large}, quiet=True)
    assert list(results.front["k"]) == [0.25, 4]


def test_a_stopped_trial_that_looks_good_after_all_is_taken_up_again(simulated, runs, monkeypatch, capsys):
    simulated.error = lambda job, epoch: 10.0 if job.trial == 1 else 30.0
    monkeypatch.setattr(
        FrontPruner, "prune", lambda _, study, trial: (trial.number, trial.last_step) == (1, 5)
    )
    results = simulated.run(search(3, trainer={"epochs": 9}), dir=runs)
    assert simulated.started.count(1) == 2
    assert list(results.trials["state"]) == ["complete"] * 3
    assert (results.trials["seconds"][1], results.seconds_saved) == (9, -5)
    printed = capsys.readouterr().err
    assert "(taken up again)" in printed
    assert "[4/" not in printed
    logged, client = mlflow_runs(runs, "s")
    assert logged[1].info.status == "FINISHED"
    assert len(client.get_metric_history(logged[1].info.run_id, "val_error")) == 9


def test_a_continuous_trainer_knob_is_tuned_in_a_space_of_several_families(simulated, runs):
    def error(job, epoch):
        off = math.log10(job.recipe.lr / 0.03) ** 2 + 2 * (job.network.family == "wrn")
        return 20 * job.network.size(DIGITS).params ** -0.1 * (1 + off) * (1 + 1 / epoch)

    simulated.error, lr = error, {"trainer.lr": {"min": 1e-4, "max": 1.0, "log": True}}
    space = [
        {"family": "wrn", "blocks": {"min": 1, "max": 9}, "k": {"min": 0.1, "max": 4.0}, **lr},
        {"family": "densenet", "depth": [10, 22, 40], "growth_rate": {"min": 2, "max": 30}, **lr},
    ]
    best = simulated.run(search(25, space), dir=runs, quiet=True).front.tail(4)
    assert set(best["family"]) == {"densenet"}
    assert 0.02 < best["trainer.lr"].median() < 0.045


def test_a_grid_needs_no_count_of_trials(simulated, runs):
    study = search(None, SIXTY) | {"search": {"sampler": "grid", "pruner": "median"}}
    assert archlab.plan(study).trials == 60
    trials = simulated.run(study, dir=runs, quiet=True).trials
    assert trials["model"].nunique() == len(trials) == 60
    assert set(trials["state"]) == {"complete", "pruned"}


def test_nsga2_breeds_in_a_conditional_space(simulated, runs, monkeypatch):
    samplers, end = [], OptunaSampler.end
    monkeypatch.setattr(OptunaSampler, "end", lambda self, *more: samplers.append(self) or end(self, *more))
    space = [*SIXTY, {"family": "densenet", "depth": [10, 16], "growth_rate": [4, 8]}]
    simulated.run(
        search(25, space), dir=runs, set={"search.sampler": "nsga2", "search.pruner": "none"}, quiet=True
    )
    study = samplers[0].study
    assert len(study.sampler.get_population(study, 1)) == 10
    assert {"0.k", "1.depth"} <= study.sampler.infer_relative_search_space(study, study.trials[-1]).keys()


@pytest.mark.parametrize("sampler", ["front", "tpe"])
def test_known_models_go_first_in_full_and_once(simulated, runs, monkeypatch, sampler):
    monkeypatch.setattr(FrontPruner, "prune", lambda *_: True)
    known = ["ResNet-20", {"family": "wrn", "depth": 10, "k": 0.25}]
    settings = {"search.start_with": known, "search.sampler": sampler}
    simulated.run(search(2), dir=runs, set=settings, quiet=True)
    settings["search.start_with"] = [*known, "wrn-16-2"]
    trials = simulated.run(search(20), dir=runs, set=settings, quiet=True).trials
    assert list(trials["model"][:3]) == ["resnet-20", "wrn-10-0.25", "wrn-16-2"]
    assert list(trials["state"][:3]) == ["complete"] * 3
    assert trials["model"].nunique() == len(trials) == 8


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"start_with": "wrn-28-10", "max_params": "1M"}, r"start_with\[0\].*over max_params"),
        ({"start_with": [{"family": "wrn", "dept": 16}]}, "did you mean 'depth'"),
        ({"start_with": [{"depth": 16}]}, "family.*required"),
        ({"start_with": ["wrn-16-1", "wrn-16-2"], "trials": 1}, "count as trials"),
        ({"sampler": "grid"}, "no continuous range"),
        ({"hours": 0}, "greater than 0"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        archlab.plan(search(space={"family": "wrn", "k": {"min": 0.5, "max": 1.0}}) | {"search": settings})


def test_hours_are_counted_over_launches_and_a_cut_trial_goes_on(simulated, runs, monkeypatch, capsys):
    idle = itertools.count()
    clock = SimpleNamespace(time=lambda: 360 * simulated.epochs + away + next(idle) / 1000)
    monkeypatch.setattr("archlab.studies.storage.events.time", clock)
    study = search(space=SIXTY) | {"search": {"hours": 1, "pruner": "none"}}
    for away in (0, 1e6):  # noqa: B007
        assert list(simulated.run(study, dir=runs).trials["state"]) == ["complete"] * 3 + ["interrupted"]
        assert simulated.epochs == 10
    assert "raise search.hours" in capsys.readouterr().err
    more = simulated.run(study, dir=runs, set={"search.hours": 9, "search.trials": 5}, quiet=True)
    assert list(more.trials["state"]) == ["complete"] * 5


def test_a_slow_choice_holds_up_no_running_trial(simulated, runs, monkeypatch):
    first_is_over, choose = threading.Event(), searching.Search._choose

    def slowly(self):
        assert not self.record.trials or first_is_over.wait(60)
        return choose(self)

    def two_at_once(runner):
        while job := runner.next_job(slots=2, threads=1):
            for report in simulated.reports(job, runner):
                assert first_is_over.is_set() or runner.next_job(slots=2, threads=1) is None
                runner.on_report(job.trial, report, max_share=1)
            first_is_over.set()

    monkeypatch.setattr(searching.Search, "_choose", slowly)
    simulated.execute = two_at_once
    results = simulated.run(search(3), dir=runs, set={"search.pruner": "none"}, quiet=True)
    assert list(results.trials["state"]) == ["complete"] * 3


def test_one_seed_gives_one_search(simulated, runs):
    space = {"family": "wrn", "blocks": [1, 2, 3], "k": {"min": 0.25, "max": 2.0}}
    one, other = (simulated.run(search(8, space, name=name), dir=runs, quiet=True).trials for name in "ab")
    assert one.equals(other)


def test_with_error_alone_and_a_tie_every_view_has_the_same_front(simulated, runs):
    errors = {0.125: 9.0, 0.25: 7.0, 0.5: 5.0, 1: 5.0}
    simulated.error = lambda job, epoch: errors[job.network.k]
    study = search(4, {"family": "wrn", "depth": 10, "k": list(errors)})
    settings = {"search.objectives": "error", "search.pruner": "none", "search.start_with": "wrn-10-1"}
    results = simulated.run(study, dir=runs, set=settings)
    [best] = results.front.itertuples()
    assert (best.model, archlab.pick(results, 0).trial) == ("wrn-10-0.5", best.trial)
    page = archlab.report(results).read_text()
    assert re.findall(r"<td[^>]*>(wrn-[^<]*)", page) == ["wrn-10-0.5"]
    assert pd.read_csv(results.folder / "front.csv")["trial"].tolist() == [best.trial]
    assert [n for n, run in mlflow_runs(runs, "s")[0].items() if run.data.tags.get("front")] == [best.trial]
    kept = {int(file.stem) for file in (results.folder / "weights").iterdir()}
    assert kept == {archlab.pick(results, within).trial for within in (0, 2, 4)}
