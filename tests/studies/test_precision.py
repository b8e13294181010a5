import json
import shutil
from pathlib import Path

import pytest

import archlab
from archlab import InputError
from archlab.trainers.devices import Device
from tests.helpers import ablation, search

STORED = Path(__file__).parents[1] / "stored" / "format-1"


@pytest.fixture
def cpu(simulated):
    """Sets what the executor's device has natively."""
    return lambda *native: setattr(simulated, "hardware", [Device("CPU", (*native, "fp32"))])


def precisions(simulated):
    seen = []
    simulated.error = lambda job, epoch: seen.append(job.recipe.precision) or 5.0
    return seen


def test_it_is_settled_once_and_kept_on_other_hardware(simulated, runs, cpu):
    seen = precisions(simulated)
    cpu("bf16")
    simulated.run(search(1), dir=runs)
    cpu()
    simulated.run(search(2), dir=runs)
    simulated.run(search(3), dir=runs, set={"trainer.precision": "bf16"})
    assert set(seen) == {"bf16"}
    with pytest.raises(InputError, match="precision: this study has results with 'bf16', but now has 'fp32'"):
        simulated.run(search(4), dir=runs, set={"trainer.precision": "fp32"})


def test_arms_with_other_recipes_share_it(simulated, runs, cpu, tmp_path):
    seen = precisions(simulated)
    cpu("bf16")
    (tmp_path / "exact.yaml").write_text("precision: fp32")
    simulated.run(ablation(vary={"trainer.recipe": [str(tmp_path / "exact.yaml")]}, seeds=1), dir=runs)
    assert set(seen) == {"fp32"}
    with pytest.raises(InputError, match="a study has one precision"):
        archlab.plan(ablation(vary={"trainer.precision": ["bf16"]}))


def test_a_study_from_before_there_was_a_choice_goes_on_in_float32_with_its_own_recipe(simulated, runs, cpu):
    recipes = []
    simulated.error = lambda job, epoch: recipes.append(vars(job.recipe)) or 5.0
    cpu("bf16")
    folder = shutil.copytree(STORED / "finished", runs / "finished")
    stored = json.loads((folder / "study.json").read_text())["resolved"]["trainer"]
    assert stored.pop("recipe") == "fast"
    simulated.run(folder)
    simulated.run(folder, set={"search.trials": 4})
    assert recipes[0].items() >= (stored | {"precision": "fp32", "start_scale": 1, "hold": 0}).items()
