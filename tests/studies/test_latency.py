import pytest

import archlab
from archlab import InputError
from tests.helpers import mlflow_runs, search

SPACE = [
    {"family": "wrn", "blocks": [1, 2, 4], "k": {"min": 0.25, "max": 4.0}},
    {"family": "densenet", "depth": [7, 22]},
]


def test_a_search_by_latency_measures_before_it_trains(simulated, runs, monkeypatch):
    def latency(*arguments):
        assert not simulated.started
        return simulated.latency(*arguments)

    monkeypatch.setattr("archlab.trainers.timing.latency_ms", latency)
    changes = {"search.objectives": ["error", "latency"], "search.max_latency": 2.5, "latency.batch_size": 8}
    results = simulated.run(search(20, SPACE), dir=runs, set=changes)
    trials = results.trials
    assert trials["latency"].tolist() == pytest.approx((trials["convs"] / 10 + trials["macs"] / 1e7).tolist())
    assert trials["model"].nunique() == 20
    assert trials["latency"].max() <= 2.5
    assert results.front["latency"].is_monotonic_increasing
    assert results.record.latency_setting.endswith("1 thread, batch 8")
    assert mlflow_runs(runs, "s")[0][0].data.metrics["latency"] == trials.loc[0, "latency"]
    assert archlab.pick(results.folder, 100).chosen["trial"] == results.front["trial"][0]
    with pytest.raises(InputError, match=r"latencies are for .*batch 8, but this is .*batch 2"):
        simulated.run(results.folder, set={"latency.batch_size": 2, "search.trials": 21})


def test_any_search_times_its_finished_networks_afterwards(inline, runs):
    trials = inline.run(search(2, {"family": "wrn", "depth": [10, 100], "k": 0.25}), dir=runs).trials
    assert (trials["latency"] > 0).all()
