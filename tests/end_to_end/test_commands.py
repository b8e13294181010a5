import json
import os
import re
import subprocess
import sys

import pytest

from tests.helpers import cli, search


def test_describe():
    status, output = cli("describe", "wrn", "depth=40", "k=2", "block=B(3,1)", "--json")
    assert (status, json.loads(output)["params"], json.loads(output)["macs"]) == (0, 1_211_354, 176_604_416)
    assert "36,536,884" in cli("describe", "wrn-28-10", "--classes", 100)[1]


def test_plan_list_and_data():
    plan = json.loads(cli("plan", "quickstart", "--json", "--set", "search.trials=3")[1])
    assert plan["trials"] == 3
    assert all(word in cli("list")[1] for word in ("quickstart", "wrn-paper", "tiny", "growth_rate"))
    assert "1,438" in cli("data", "digits")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            ["run", "study.yaml"],
            "study.yaml:4: space[0].depth: a WRN with l=2 has depth 6n+4, so 20 can't be built",
        ),
        (["run", "quikstart"], "did you mean 'quickstart'"),
        (
            ["run", "quickstart", "--set", "resources.gpus_per_trial=1"],
            "resources.gpus_per_trial: each trial asks for 1 GPU, but this machine has no GPU",
        ),
        (["run", "quickstart", "--set", "resources.cpus_per_trial=9999"], "asks for 9999 CPUs"),
        (["run", "quickstart", "--address", "127.0.0.1:1"], "no Ray cluster answers there"),
        (["describe", "wrn", "k=wide"], "k: 'wide' is not valid"),
        (["describe", "wrn-16-1", "--input", "32"], "3x32x32"),
        (["status", "."], "is not a study's folder"),
        (["ui"], "holds no study"),
    ],
)
def test_bad_input_exits_2_with_one_line_and_leaves_nothing(tmp_path, arguments, message):
    (tmp_path / "study.yaml").write_text("data: digits\nspace:\n  - family: wrn\n    depth: 20\n")
    status, output = cli(*arguments, cwd=tmp_path, env={"CUDA_VISIBLE_DEVICES": ""})
    assert status == 2
    assert message in output.splitlines()[-1]
    assert "Traceback" not in output
    assert [path.name for path in tmp_path.iterdir()] == ["study.yaml"]


def test_planning_loads_no_heavy_library():
    code = (
        "import sys, archlab.cli; archlab.plan('wrn-deepening'); archlab.describe('wrn'); print(*sys.modules)"
    )
    loaded = set(
        subprocess.run(
            [sys.executable, "-c", code], capture_output=True, text=True, check=True
        ).stdout.split()
    )
    assert not loaded & {"torch", "ray", "mlflow", "optuna", "pandas"}


def test_timing_leaves_the_callers_process_alone():
    """Seeds, threads and the allocator are set only where PyTorch is loaded."""
    code = """if True:
        import sys, archlab
        assert archlab.describe("wrn-10-0.25", input="1x8x8", time=True)["train_images_per_second"] > 0
        assert archlab.plan("quickstart", time=True).seconds > 0
        assert "torch" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", code], check=True)


def test_doctor():
    status, output = cli("doctor", "--json", stderr=None)
    found = json.loads(output)
    assert (status, found["ok"]) == (0, True), output
    assert {"devices", "precision", "gradients of nasnet", "graphs", "resuming", "speed"} <= {
        check["name"] for check in found["checks"]
    }


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs affinity")
def test_local_trials_keep_their_callers_cores_and_priority(tmp_path, runs):
    (tmp_path / "mine.py").write_text(
        "import os, pathlib, torch\ndef mine(shape, classes, *, width=1):\n"
        f"    pathlib.Path('{tmp_path}', f'{{os.getpid()}}.nice').write_text(str(os.nice(0)))\n"
        "    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, classes))\n"
    )
    study = search(
        4, {"family": "mine.py:mine", "width": [1, 2, 3, 4]}, trainer={"epochs": 1, "precision": "fp16"}
    )
    (tmp_path / "study.yaml").write_text(json.dumps(study))
    status, output = cli(
        "run",
        tmp_path / "study.yaml",
        "--dir",
        runs,
        prefix=["taskset", "-c", str(min(os.sched_getaffinity(0)))],
    )
    assert status == 0, output
    assert [file.read_text() for file in tmp_path.glob("*.nice")] == [
        str(os.nice(0))
    ] * 2  # the driver and a worker
    assert len(re.findall(r"trains in fp16, which node .* has to emulate", output)) == 1
