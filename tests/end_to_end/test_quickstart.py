import re

import pandas as pd
import pytest
import safetensors.torch

import archlab
from archlab import data, nets
from archlab.trainers import checkpoint
from archlab.trainers.loop import Training
from tests.helpers import cli, mlflow_runs

COLUMNS = "trial,model,state,seed,epochs,params,macs,convs,val_error,test_error,seconds"


def test_it_prunes_and_ends_with_a_front(quickstart):
    trials, front = (pd.read_csv(quickstart.folder / f"{name}.csv") for name in ("trials", "front"))
    assert ",".join(trials.columns[:11]) == COLUMNS
    assert set(trials["family"]) == {"wrn", "resnext", "densenet"}
    assert set(trials["state"]) == {"complete", "pruned"}
    assert len(front) >= 3
    assert front["val_error"].min() < 8
    assert all(model in quickstart.output for model in front["model"])
    assert not re.search(r"raylet|\(pid=|INFO|WARNING|Warning|Traceback|\x1b", quickstart.output)
    assert len(mlflow_runs(quickstart.folder.parent, "quickstart")[0]) == len(trials)


def test_it_connects_and_listens_on_loopback_only(quickstart):
    if not quickstart.traced:
        pytest.skip("needs strace and network namespaces")
    addresses = re.findall(
        r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', (quickstart.home / "trace").read_text()
    )
    assert len(addresses) > 10
    assert set(addresses) <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_it_leaves_only_the_runs_folder(quickstart):
    assert {path.name for path in quickstart.home.iterdir()} <= {
        "runs",
        "trace",
        "studies",
        "trainers.py",
        ".cache",
    }


def test_a_trial_is_the_same_on_a_reused_worker_as_alone(quickstart):
    import torch

    results = archlab.load(quickstart.folder)
    trial, resolved = results.record.trials[results.front["trial"].max()], results.manifest.resolved
    network = nets.named(trial.knobs["family"], {k: v for k, v in trial.knobs.items() if k != "family"})
    recipe = resolved.trainer
    dataset, threads = data.prepare(resolved.data), torch.get_num_threads()
    torch.set_num_threads(trial.result["threads"])
    try:
        training = Training(network, recipe, dataset, trial.seed)
        for _ in range(recipe.epochs):
            list(training.epoch())
    finally:
        torch.set_num_threads(threads)
    assert training.evaluate(dataset.test).metrics["error"] == trial.result["test_error"]
    stored = safetensors.torch.load_file(quickstart.folder / "weights" / f"{trial.number}.safetensors")
    torch.testing.assert_close(stored, safetensors.torch.load(checkpoint.weights(training)), rtol=0, atol=0)


def test_status(quickstart):
    status, output = cli("status", quickstart.folder)
    assert status == 0
    assert re.search(r"(\d+) of \1 trials ended.*pruning saved", output)


def test_the_report_and_settings_are_stored_in_mlflow(quickstart):
    logged, client = mlflow_runs(quickstart.folder.parent, "quickstart")
    stored = {file.path for file in client.list_artifacts(logged[0].info.run_id, "study")}
    assert stored == {"study/report.html", "study/study.json", "study/trials.csv"}
