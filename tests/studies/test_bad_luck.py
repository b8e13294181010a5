import json
import os
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import archlab
from archlab import InputError, StudyError
from archlab.studies.execution import runner as runners, watchdog
from archlab.studies.execution.job import Report
from archlab.studies.storage import ArtifactStore
from archlab.trainers import checkpoint
from archlab.workflows.launching import locate
from tests.helpers import ablation, cli, search, start


@pytest.mark.parametrize(
    ("damage", "from_end"), [(b" \r\n", 1), (b"\0" * 99, 0), (b"\0" * 99 + b"\n", 0), (b"\0" * 99, 7)]
)
def test_a_study_goes_on_from_what_is_sound_in_its_record(simulated, runs, damage, from_end):
    whole = simulated.run(ablation(), dir=runs)
    lines = (file := whole.folder / "record.jsonl").read_bytes().splitlines(keepends=True)
    lines.insert(len(lines) - from_end, damage)
    file.write_bytes(damaged := b"".join(lines))
    assert len(archlab.load(whole.folder).trials) >= 4
    pd.testing.assert_frame_equal(simulated.run(ablation(), dir=runs).ablation, whole.ablation)
    kept = [copy.read_bytes() for copy in whole.folder.glob("record-damaged-*")]
    assert kept == [damaged] * (b"\0" in damage and damaged.endswith(b"\n"))


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-50], lambda b: b[:9000] + bytes(2000) + b[11000:]]
)
def test_a_damaged_checkpoint_costs_only_its_epochs(inline, runs, monkeypatch, damage):
    study = search(1, resources={"checkpoint_seconds": 1e-9}, latency={"after_search": False})
    whole = inline.run(study | {"name": "whole"}, dir=runs).record.trials[0]
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoint, "weights", lambda _: os.kill(os.getpid(), 2))
        inline.run(study, dir=runs)
    file = runs / "s/checkpoints/0.pt"
    file.write_bytes(damage(file.read_bytes()))
    [trial] = inline.run(study, dir=runs).record.trials
    assert (trial.state, trial.curve["train_loss"]) == ("complete", whole.curve["train_loss"])


def test_a_failed_run_of_an_arm_keeps_its_checkpoint_for_the_retry(simulated, runs):
    usual = simulated.error

    def error(job, epoch):
        (runs / f"a/checkpoints/{job.trial}.pt").touch()
        return Report("failed", result={"error": "bad luck"}) if job.trial == 1 else usual(job, epoch)

    simulated.error = error
    simulated.run(ablation(), dir=runs)
    assert [file.name for file in (runs / "a/checkpoints").iterdir()] == ["1.pt"]


@pytest.mark.parametrize(
    ("hours", "hangs", "state"), [(None, [661, 1261], "failed"), (0.01, [76], "interrupted")]
)
def test_a_hung_trial_is_stopped(simulated, runs, monkeypatch, hours, hangs, state):
    clock, waits, usual = SimpleNamespace(now=0), [], simulated.execute
    for module in (watchdog, runners):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def execute(runner):
        while (job := runner.next_job(1, 1)) and job.trial == 0:
            runner.watchdog.hear(0)
            began = clock.now
            while not runner.hung():
                clock.now += 1
            waits.append(clock.now - began)
            runner.record._heard -= waits[-1]
            runner.on_hung(0)
        usual(runner)

    simulated.execute = execute
    with pytest.raises(StudyError, match="no trial finished"):
        simulated.run(search(1), dir=runs, set={"search.hours": hours})
    assert (waits, archlab.load(runs / "s").record.trials[0].state) == (hangs, state)


def test_a_copied_project_reads_its_own_files_and_a_moved_study_the_originals(simulated, runs, tmp_path):
    project = tmp_path / "project"
    shutil.copytree(runs, project / "runs")
    np.savez(project / "d.npz", x=np.random.default_rng(0).integers(0, 255, (60, 8, 8)), y=np.arange(60) % 3)
    (project / "s.yaml").write_text(json.dumps(search(1, data="d.npz")))
    simulated.run(project / "s.yaml", dir=project / "runs")
    copy = shutil.copytree(project, tmp_path / "copy")
    assert locate(copy / "runs/s")[0].base == copy
    assert locate(shutil.copytree(project / "runs/s", runs / "s"))[0].base == project


def test_deep_images_are_listed_exported_and_predicted_on_the_studys_scale(inline, runs, tmp_path):
    labels = np.arange(60) % 2
    values = np.random.default_rng(0).integers(0, 200, (60, 8, 8)) + 3000 * labels[:, None, None]
    np.savez(tmp_path / "d.npz", x=values.astype(np.uint16), y=labels)
    results = inline.run(search(1, data={"source": tmp_path / "d.npz", "val_size": 10}), dir=runs)
    listed = pd.read_csv(results.folder / "splits.csv")
    assert (listed["path"].tolist(), listed["label"].tolist()) == (list(range(60)), labels.tolist())
    assert listed["split"].value_counts().to_dict() == {"train": 50, "val": 10}

    ArtifactStore(results.record).weights(0).write_bytes(b"")
    with pytest.raises(InputError, match=r"trial 0 is damaged in .* --retrain"):
        archlab.export(results, 0)
    model = archlab.load_model(archlab.export(results, 0, retrain=True))
    dark = values[0].astype(np.uint16)  # whose own range would be taken for 8 bits
    Image.fromarray(dark).save(tmp_path / "dark.png")
    wanted = model.probabilities(np.rint(values[0] * 255 / 4095).astype(np.uint8))
    assert model.probabilities([dark, tmp_path / "dark.png"]) == pytest.approx(np.repeat(wanted, 2, 0))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: archlab.run(search(), dir="s3://bucket/runs"), "is a URL"),
        (lambda: archlab.run(search(name="n" * 300)), "too long|at most 100"),
        (lambda: archlab.plan(search(name="\u6728" * 100)), "too long"),
        (lambda: archlab.status("n" * 300), "too long"),
    ],
)
def test_a_place_that_cant_be_used_is_explained(tmp_path, monkeypatch, call, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    with pytest.raises(InputError, match=message):
        call()
    assert [path.name for path in tmp_path.rglob("*")] == ["runs"]


def test_a_study_outlives_its_reader_and_a_limit_on_addresses(runs, tmp_path):
    (tmp_path / "s.yaml").write_text(json.dumps(search(2, name="caf\u00e9")))
    limited = ["sh", "-c", 'ulimit -v 32000000 && exec "$@"', "-"]
    with start("run", tmp_path / "s.yaml", "--dir", runs, "--in-process", prefix=limited) as command:
        command.stdout.readline()
        command.stdout.close()
    assert command.returncode == 0
    status, output = cli("status", runs / "caf\u00e9", env={"PYTHONIOENCODING": "ascii"})
    assert (status, "caf\\xe9/report.html" in output) == (0, True)
