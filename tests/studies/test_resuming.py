import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import archlab
from archlab import InputError, StudyError
from archlab.config import catalog
from archlab.studies.definition.spec import SearchSpec
from archlab.studies.execution.job import Report
from archlab.studies.storage import record
from archlab.workflows.retrain import retrain
from tests.helpers import ablation, mlflow_runs, search


def test_again_then_more_trials_then_other_epochs(simulated, runs):
    simulated.run(search(3), dir=runs)
    simulated.run(search(3), dir=runs)
    assert simulated.started == [0, 1, 2]
    simulated.run(runs / "s", set=["search.trials=5"])
    assert simulated.started == [0, 1, 2, 3, 4]
    before = {path: path.read_bytes() for path in (runs / "s").glob("*.json*")}
    with pytest.raises(InputError, match=r"trainer.epochs: this study has results with 3, but now has 4"):
        simulated.run(search(5), dir=runs, set={"trainer.epochs": 4})
    assert before == {path: path.read_bytes() for path in before}


@pytest.mark.parametrize(
    "change",
    [
        {"search.seed": 1},
        {"data.val_size": 100},
        {"data.flip": True},
        {"space.0.k": [1]},
        {"space.0.dropout": "head"},
        {"trainer.recipe": "sgd"},
    ],
)
def test_other_changes_are_refused_by_name(simulated, runs, change):
    simulated.run(search(2), dir=runs)
    with pytest.raises(
        InputError, match=next(iter(change)).replace(".0", r"\[0\]") + ": this study has results"
    ):
        simulated.run(search(2), dir=runs, set=change)


def test_changed_data_is_refused_and_moved_data_is_not(simulated, runs, tmp_path):
    images = np.random.default_rng(0).integers(0, 255, (60, 8, 8), dtype=np.uint8)
    np.savez(tmp_path / "a.npz", x=images, y=np.arange(60) % 3)
    simulated.run(search(2, data=tmp_path / "a.npz"), dir=runs)
    (tmp_path / "a.npz").rename(tmp_path / "b.npz")
    assert len(simulated.run(search(3, data=tmp_path / "b.npz"), dir=runs).trials) == 3
    images[5, 2, 2] += 1
    np.savez(tmp_path / "b.npz", x=images, y=np.arange(60) % 3)
    with pytest.raises(InputError, match="images or labels have changed"):
        simulated.run(search(4, data=tmp_path / "b.npz"), dir=runs)


def test_a_study_keeps_its_split_when_the_rules_change(simulated, runs, monkeypatch):
    first = simulated.run(search(1), dir=runs).manifest.data
    monkeypatch.setattr(
        "archlab.data.splits.Lottery._lots", lambda self, *_: np.arange(len(self.labels), dtype="u8")
    )
    assert simulated.run(search(2), dir=runs).manifest.data == first
    assert simulated.run(search(1, name="new"), dir=runs).manifest.data.fingerprint != first.fingerprint
    (runs / "s" / "split.npz").write_bytes(b"")
    with pytest.raises(InputError, match=r"split\.npz is damaged"):
        simulated.run(search(3), dir=runs)


def test_later_defaults_do_not_alter_a_study(simulated, runs, tmp_path, monkeypatch):
    first = simulated.run(search(2), dir=runs).manifest.resolved
    shutil.copytree(catalog.ROOT / "dashboards", tmp_path / "later" / "dashboards")
    (tmp_path / "later" / "trainers").mkdir()
    (tmp_path / "later" / "trainers" / "fast.yaml").write_text("lr: 7")
    monkeypatch.setattr(catalog, "ROOT", tmp_path / "later")
    stored = json.loads((runs / "s" / "study.json").read_text())
    stored["resolved"]["families"]["wrn"]["defaults"]["dropout"] = "head"  # as an earlier version's default
    stored["resolved"]["search"]["sampler"] = "random"
    (runs / "s" / "study.json").write_text(json.dumps(stored))
    results = simulated.run(search(4), dir=runs)
    assert results.manifest.resolved.trainer == first.trainer
    assert results.resolved.search.sampler == "random" != SearchSpec().sampler
    assert list(results.trials["dropout"]) == ["none", "none", "head", "head"]


def test_the_users_changed_recipe_is_refused(simulated, runs, tmp_path):
    (tmp_path / "mine.yaml").write_text("lr: 0.05")
    study = search(2, trainer={"recipe": tmp_path / "mine.yaml", "epochs": 2})
    simulated.run(study, dir=runs)
    (tmp_path / "mine.yaml").write_text("lr: 0.06")
    with pytest.raises(InputError, match=r"trainer.lr: .*0.05, but now has 0.06"):
        simulated.run(study, dir=runs)


def test_a_record_cut_at_any_line_resumes_to_the_same_ablation(simulated, runs, tmp_path):
    expected = simulated.run(ablation(vary={"k": [0.5]}, seeds=2), dir=runs).trials
    log = (runs / "a" / record.FILE).read_bytes()
    for cut in range(600, len(log), len(log) // 7):
        (runs / "a" / record.FILE).write_bytes(log[:cut])
        found = simulated.run(runs / "a").trials
        assert found.equals(expected)


def test_a_second_driver_is_refused(simulated, runs):
    simulated.run(search(2), dir=runs)
    with record.locked(runs / "s"), pytest.raises(InputError, match="in use by another"):
        simulated.run(search(3), dir=runs)


def test_a_folder_with_other_files_is_left_alone(simulated, runs):
    (runs / "s").mkdir()
    (runs / "s" / "trials.csv").write_text("mine")
    with pytest.raises(InputError, match="holds other files"):
        simulated.run(search(2), dir=runs)
    assert (runs / "s" / "trials.csv").read_text() == "mine"


def test_a_name_cannot_leave_the_folder(simulated, runs):
    assert simulated.run(search(1, name="../up"), dir=runs).folder.resolve().parent == runs


def test_a_newer_format_is_refused_by_name(simulated, runs):
    simulated.run(search(1), dir=runs)
    file = runs / "s" / "study.json"
    file.write_text(file.read_text().replace('"format": 2', '"format": 99'))
    for command in (
        archlab.status,
        archlab.report,
        archlab.run,
        lambda _: simulated.run(search(2), dir=runs),
    ):
        with pytest.raises(InputError, match="has format 99, and this archlab reads up to 2"):
            command(runs / "s")


def test_one_crash_does_not_end_a_study(simulated, runs):
    simulated.error = lambda job, epoch: Report("failed", result={"error": "boom"}) if job.trial == 1 else 5.0
    trials = simulated.run(search(4), dir=runs).trials
    assert list(trials["state"]) == ["complete", "failed", "complete", "complete"]
    assert trials.loc[1, "failure"] == "boom"


def test_the_same_error_everywhere_stops_early_and_a_fix_goes_on(simulated, runs):
    simulated.error = lambda job, epoch: Report("failed", result={"error": f"no room at {job.trial}"})
    with pytest.raises(StudyError, match=r"(?s)all 3 trials failed with the same error.*no room at 0"):
        simulated.run(search(6), dir=runs)
    del simulated.error
    assert "failed" not in set(simulated.run(search(6), dir=runs).trials["state"])
    assert len(mlflow_runs(runs, "s")[0]) == 6


def test_out_of_memory_is_retried_with_a_larger_share_then_recorded(simulated, runs, capsys):
    def error(job, epoch):
        short = job.trial == 1 or (job.trial == 0 and simulated.started.count(0) == 1)
        return Report("out_of_memory", result={"error": "CUDA out of memory"}) if short else 5.0

    simulated.error = error
    trials = simulated.run(search(2), dir=runs).trials
    assert simulated.started == [0, 0, 1, 1, 1]
    assert list(trials["state"]) == ["complete", "failed"]
    assert "out of memory at batch size 32" in trials.loc[1, "failure"]
    assert "with 4 times the share" in capsys.readouterr().err


def test_leaving_a_debugger_interrupts_a_study_and_it_says_how_to_resume(runs, tmp_path, capsys):
    (tmp_path / "mine.py").write_text(
        "import bdb, torch\ndef mine(shape, classes, *, stops=False):\n"
        "    if stops and not torch.empty(0).is_meta:\n        raise bdb.BdbQuit\n"
        "    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, classes))\n"
    )
    study = ablation(baseline={"family": "mine.py:mine"}, vary={"stops": True}) | {"name": "s"}
    (tmp_path / "my study.yaml").write_text(json.dumps(study))
    with pytest.raises(KeyboardInterrupt):
        archlab.run(tmp_path / "my study.yaml", dir=runs, set={"data.seed": 2}, in_process=True)
    command = f"archlab run '{tmp_path}/my study.yaml' --dir {runs} --set data.seed=2 --in-process"
    assert command in capsys.readouterr().err
    assert list(archlab.load(runs / "s").trials["state"]) == ["complete", "interrupted"]
    assert mlflow_runs(runs, "s")[0][1].info.status == "KILLED"


STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize(
    "folder",
    sorted(file.parent for file in STORED.glob("*/*/study.json")),
    ids=lambda path: f"{path.parent.name}-{path.name}",
)
def test_stored_studies_open_whole_and_go_on(inline, runs, folder):
    import pandas as pd

    copy = shutil.copytree(folder, runs / folder.name)
    expected = pd.read_csv(folder / "trials.csv")
    columns = ["trial", "model", "state", "seed", "epochs", "params", "val_error", "test_error"]
    pd.testing.assert_frame_equal(archlab.load(copy).trials[columns], expected[columns], check_dtype=False)
    archlab.load(copy).write_tables()
    assert (copy / "study.json").read_bytes() == (folder / "study.json").read_bytes()
    more = {"ablation.seeds": 3} if "arm" in expected else {"search.trials": len(expected) + 1}
    trials = inline.run(copy, set=more).trials
    assert len(trials) > len(expected)
    assert json.loads((copy / "study.json").read_text())["format"] == 2
    assert (copy / "record.jsonl").read_bytes().startswith((folder / "record.jsonl").read_bytes())
    assert set(trials["state"]) <= {"complete", "pruned"}
    done = expected["state"] != "interrupted"
    assert trials["val_error"][: len(expected)][done].tolist() == pytest.approx(
        expected["val_error"][done].tolist()
    )


def test_a_stored_project_keeps_its_split_weights_and_export(inline, empty_store, tmp_path):
    project = shutil.copytree(STORED / "format-1" / "project", tmp_path / "project")
    shutil.copy(empty_store, project / "runs")
    expected, folder = json.loads((project / "expected.json").read_text()), project / "runs" / "photos"
    for model in (archlab.load_model(project / "export"), archlab.load_model(project / "export", "wrn")):
        found = model.probabilities(project / "images" / "red")
        np.testing.assert_allclose(found, expected["probabilities of images/red"], atol=1e-5)
    assert len(inline.run(folder, set={"search.trials": 3}).trials) == 3
    with np.load(folder / "split.npz") as stored:
        assert {name: stored[name].tolist() for name in expected["splits"]} == expected["splits"]
    (folder / "weights" / "0.safetensors").unlink(missing_ok=True)
    weights = load_file(project / "export" / "model.safetensors")
    again = load_file(archlab.export(folder, 0, retrain=True) / "model.safetensors")
    assert again.keys() == weights.keys()
    for name in weights:  # another kind of CPU rounds otherwise
        np.testing.assert_allclose(again[name], weights[name], atol=1e-3)


def test_retraining_refuses_a_changed_recipe_and_follows_a_moved_project(inline, empty_store, tmp_path):
    project = tmp_path / "project"
    (project / "runs").mkdir(parents=True)
    shutil.copy(empty_store, project / "runs")
    np.savez(
        project / "d.npz",
        x=np.random.default_rng(0).integers(0, 255, (60, 8, 8), dtype=np.uint8),
        y=np.arange(60) % 3,
    )
    (project / "mine.yaml").write_text("epochs: 1")
    (project / "s.yaml").write_text(json.dumps(search(1, data="d.npz", trainer="mine.yaml")))
    [trial] = inline.run(project / "s.yaml", dir=project / "runs").record.trials
    folder = project.rename(tmp_path / "moved") / "runs" / "s"
    with archlab.api._view() as view:
        assert retrain(folder, [(trial, 0)], None, view)[0].curve["train_loss"] == trial.curve["train_loss"]
        (tmp_path / "moved" / "mine.yaml").write_text("epochs: 2")
        with pytest.raises(InputError, match=r"trainer\.epochs"):
            retrain(folder, [(trial, 1)], None, view)
    inline.run(folder, set={"trainer.epochs": 1})
    assert not project.exists()


def test_a_copy_that_goes_its_own_way_gets_its_own_mlflow_runs(simulated, runs):
    simulated.run(search(2), dir=runs)
    copy = shutil.copytree(runs / "s", runs / "copy")
    simulated.run(runs / "s", set={"search.trials": 3})
    _, client = mlflow_runs(runs, "s")
    simulated.error = lambda job, epoch: 77.0
    simulated.run(copy, set={"search.trials": 3})
    assert len(client.search_runs(["1"])) == 4
    assert len(client.search_runs(["1"], "metrics.final_val_error = 77")) == 1
