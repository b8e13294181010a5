"""The manual's notebook, and the edits that follow, in a real IPython shell."""

import re
import sys
from pathlib import Path

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from archlab import InputError
from archlab.dashboards.terminal import notebook

PAGE = Path(__file__).parents[2] / "docs" / "own-models.md"


@pytest.fixture
def cell(no_ray, runs, monkeypatch, capsys):
    """Runs a cell, and returns what it shows."""
    monkeypatch.chdir(runs.parent)
    monkeypatch.setenv("IPYTHONDIR", str(runs.parent / "ipython"))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    notebook.register()

    def run(code):
        capsys.readouterr()
        shell.run_cell(code, store_history=True).raise_error()
        return capsys.readouterr().out

    yield run
    InteractiveShell.clear_instance()


def test_a_family_from_cells_is_searched_shown_exported_and_guarded_against_edits(cell, capsys):
    model, search, ship = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)[1:]
    cell(model)
    assert "The Pareto front" in cell(search)
    assert "2 trials of an earlier run" in cell("archlab.plan(study)")
    assert "Unconfirmed" in cell("archlab.pick(results)")
    cell(ship)
    cell("""
from archlab.data import DataSpec, prepare
rows = prepare(DataSpec.parse(study["data"])).val
import pytest
for batch in images[rows], images[rows][:, None], torch.tensor(images[rows]), list(images[rows]):
    error = 100 * (model.predict(batch).class_index != labels[rows]).mean()
    assert error == pytest.approx(choice.chosen["val_error"])
""")

    cell("ACTIVATION = nn.Tanh")
    for call in "export(results, choice, out='edited')", "run(results)", "run(study)":
        with pytest.raises(InputError, match="the code of Net has changed"):
            cell(f"archlab.{call}")
        assert len(capsys.readouterr().out.splitlines()) == 1
    cell("ACTIVATION = nn.ReLU; archlab.run(results)")

    for code, message in {
        "archlab.describe(Net((1, 8, 8), 10))": "give the class Net itself",
        "archlab.plan(study | {'space': {'family': 'Net'}})": "without quotes",
        "archlab.plan(study | {'data': (images, labels)})": "numpy.savez",
        "archlab.plan(study, set={'space.width': 0.5})": "annotate it as float",
        "archlab.describe(lambda in_channels, classes: None)": "take the channels from shape",
        "model.predict(images - 0.5)": "can't tell the scale",
        "del Net; archlab.export(results, choice, out='gone')": "defined in a notebook.*space.0.family=FILE.py:Net",
    }.items():
        with pytest.raises(InputError, match=message):
            cell(code)
