import json
import random
import re
import shutil
import signal
import subprocess
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from sklearn.datasets import load_digits

import archlab
from tests.helpers import ablation, cli, mlflow_runs, trials_of, wait_for

WORKERS = ("one", "two")
EPOCHS = 12


def finished(driver):
    output, _ = driver.communicate(timeout=400)
    assert driver.returncode == 0, output
    return output


def numbers(folder):
    return {
        (t.arm, t.seed): (
            t.state,
            list(t.curve["train_loss"]),
            list(t.curve["val_error"]),
            t.result["test_error"],
        )
        for t in trials_of(folder)
    }


def assert_whole(folder, expected):
    """The same numbers, no finished trial touched again, and each one closed in MLflow with each metric once."""
    assert numbers(folder) == expected
    assert len(trials_of(folder)) == len(expected)
    ended = set()
    for event in map(json.loads, (folder / "record.jsonl").read_text().splitlines()):
        assert event.get("trial") not in ended
        if event.get("state") == "complete":
            ended.add(event["trial"])
    logged, client = mlflow_runs(folder.parent, folder.name)
    assert [run.info.status for run in logged.values()] == ["FINISHED"] * len(expected)
    for run in logged.values():
        assert [m.step for m in client.get_metric_history(run.info.run_id, "val_error")] == [
            *range(1, EPOCHS + 1)
        ]
    assert len(list((folder / "weights").iterdir())) == len(expected)
    assert not list((folder / "checkpoints").iterdir())


@pytest.fixture(scope="module")
def unbroken(cluster):
    """The numbers of an ablation with the user's own data and family, neither of which any node can see."""
    digits = load_digits()
    np.savez(
        cluster.private / "digits.npz",
        x_train=digits.images[:1400].astype(np.uint8) * 15,
        y_train=digits.target[:1400],
        x_test=digits.images[1400:].astype(np.uint8) * 15,
        y_test=digits.target[1400:],
    )
    (cluster.private / "parts.py").write_text(
        "from torch import nn\ndef head(n, classes):\n    return nn.Linear(n, classes)\n"
    )
    (cluster.private / "mine.py").write_text(
        "from torch import nn\nimport parts\ndef mine(shape, classes):\n"
        "    return nn.Sequential(nn.Flatten(), nn.Dropout(0.1), parts.head(64, classes))\n"
    )
    study = ablation(arms={"dropout": {"dropout": "between"}, "mine": {"family": "mine.py:mine"}}, seeds=2)
    study |= {"data": "digits.npz", "trainer": {"epochs": EPOCHS, "batch_size": 32}}
    study |= {"resources": {"checkpoint_seconds": 0.3, "gpus_per_trial": 0, "max_concurrent": 3}}
    (cluster.private / "study.yaml").write_text(json.dumps(study))
    finished(cluster.run("study.yaml", "--set", "name=unbroken"))
    return numbers(cluster.private / "runs" / "unbroken")


def actors(cluster, host, name="Worker"):
    pids = cluster.pids(host)
    processes = (process for process in psutil.process_iter(["cmdline"]) if process.pid in pids)
    return [
        process for process in processes if " ".join(process.info["cmdline"] or []).startswith(f"ray::{name}")
    ]


def test_data_and_code_reach_nodes_that_share_no_files(cluster, unbroken):
    assert_whole(cluster.private / "runs" / "unbroken", unbroken)
    for host in WORKERS:
        view = cluster.seen_from(host, cluster.private)
        assert [path.name for path in view.iterdir()] == ["cache"]
        assert len(list(view.glob("cache/*/images.npy"))) == 1


def test_killing_a_node_mid_trial_loses_no_trial(cluster, unbroken):
    folder = cluster.private / "runs" / "node"
    driver = cluster.run("study.yaml", "--set", "name=node", "--set", "resources.max_concurrent=4")
    wait_for(lambda: all(len(actors(cluster, host)) == 2 for host in WORKERS))
    wait_for(lambda: sum(t.state == "running" and t.epochs >= 2 for t in trials_of(folder)) >= 3)
    assert actors(cluster, "head", "_Relay")
    cluster.kill_node("two")
    output = finished(driver)
    cluster.start_node("two")
    assert "lost its worker, and goes on from its last checkpoint" in output
    assert_whole(folder, unbroken)


def test_random_kills_change_no_number(cluster, unbroken, request):
    rng, made, rounds = random.Random(1), Counter(), 0
    kinds = ["Worker", "driver", "node", "Worker", "driver, gently", "_Relay", "Worker"]
    while made.total() < request.config.getoption("kills"):
        rounds += 1
        arguments = ["study.yaml", "--set", f"name=chaos{rounds}"]
        driver = cluster.run(*arguments)
        while made.total() < request.config.getoption("kills"):
            with suppress(subprocess.TimeoutExpired):
                driver.wait(rng.uniform(0.3, 8))
                break
            kind = kinds[made.total() % len(kinds)]
            if kind.startswith("driver"):
                driver.send_signal(signal.SIGTERM if "gently" in kind else signal.SIGKILL)
                driver.communicate(timeout=30)
                driver = cluster.run(*arguments)
            elif kind == "node":
                cluster.kill_node(host := rng.choice(WORKERS))
                cluster.start_node(host)
            elif victims := [actor for host in cluster.nodes for actor in actors(cluster, host, kind)]:
                with suppress(psutil.NoSuchProcess):
                    rng.choice(victims).kill()
            else:
                continue
            made[kind] += 1
            print(f"study {rounds}: {dict(made)}", flush=True)
        finished(driver)
        assert_whole(cluster.private / "runs" / f"chaos{rounds}", unbroken)


def test_what_no_node_can_meet_is_named_before_any_trial(cluster, unbroken):
    def refusal(*arguments, **options):
        driver = cluster.run("study.yaml", "--set", "name=refused", *arguments, **options)
        output, _ = driver.communicate(timeout=120)
        assert driver.returncode == 2, output
        assert not (cluster.private / "runs" / "refused").exists()
        return output

    assert "the most on one usable node is 2" in refusal("--set", "resources.cpus_per_trial=3")
    # The nodes' GPUs are made up.
    made_up = refusal("--set", "resources.gpus_per_trial=", env={"CUDA_VISIBLE_DEVICES": ""})
    assert re.search(r"on node .*10.77.0.*can't use the GPU: .*(driver|CUDA)", made_up)
    assert "RAY_AUTH_TOKEN" in refusal(env={"RAY_AUTH_TOKEN": "wrong"})
    package = Path(archlab.__file__).parent
    other = shutil.copytree(package, cluster.root / "other")
    with (other / "errors.py").open("a") as file:
        file.write("# another version\n")
    cluster.kill_node("two")

    # The node that is left runs two trials, so a third waits for one that joins.
    waiting = ["resources.wait_for_nodes=true", "trainer.epochs=100000"]
    driver = cluster.run("study.yaml", "--set=name=late", *(f"--set={change}" for change in waiting))
    wait_for(lambda: any(trial.epochs for trial in trials_of(cluster.private / "runs" / "late")))
    cluster.start_node("two", before=f"mount --bind {other} {package}")
    output, _ = driver.communicate(timeout=120)
    assert driver.returncode == 2, output
    assert "(10.77.0.3) has archlab" in output

    assert "(10.77.0.3) has archlab" in refusal()
    output, _ = cluster.run("--json", command="doctor", stderr=None).communicate(timeout=120)
    [one, two] = json.loads(output)["checks"]
    assert {one["ok"], two["ok"]} == {False}
    assert "can't use the GPU" in output and "(10.77.0.3) has archlab" in output


def test_a_full_disk_stops_a_study_cleanly_and_it_resumes(tmp_path, empty_store):
    disk = tmp_path / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=12m", "none", disk], check=True)
    try:
        shutil.copy(empty_store, disk)
        (disk / "ballast").write_bytes(bytes(shutil.disk_usage(disk).free - 90_000))
        (tmp_path / "study.yaml").write_text(json.dumps(ablation()))
        command, cache = (
            ["run", tmp_path / "study.yaml", "--dir", disk],
            {"ARCHLAB_CACHE": str(tmp_path / "cache")},
        )
        status, output = cli(*command, env=cache)
        assert status == 1
        assert "the disk is full" in output
        assert "Traceback" not in output
        (disk / "ballast").unlink()
        status, output = cli(*command, env=cache)
        assert status == 0, output
        assert [trial.state for trial in trials_of(disk / "a")] == ["complete"] * 6
        assert [run.info.status for run in mlflow_runs(disk, "a")[0].values()] == ["FINISHED"] * 6
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
