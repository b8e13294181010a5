"""The public API. Each function imports what it needs, so that `import archlab` and `--help` stay quick."""

from __future__ import annotations

import json
import os
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from archlab.errors import InputError, redact, without_secrets
from archlab.files import errors_explained, local

if TYPE_CHECKING:
    from archlab.dashboards.terminal.live import LiveView
    from archlab.exports.model import Model
    from archlab.studies.definition import Overrides, StudySource
    from archlab.studies.definition.plan import Plan
    from archlab.studies.picking import Pick
    from archlab.studies.results import Results

_QUOTES = " '\""
Folder = str | os.PathLike[str]  # `Results` stand for theirs


@errors_explained()
def run(
    study: StudySource,
    *,
    dir: str | Path | None = None,
    set: Overrides = (),
    small: bool = False,
    address: str | None = None,
    in_process: bool = False,
    quiet: bool = False,
) -> Results:
    """Run, resume or extend a study, and write its report.

    `study` is a file, a ready-made name, a study's folder or a dict. `set` maps dotted keys to values.
    The study's folder is made in `dir`, by default `runs`. With `in_process`, trials run here, with no Ray.
    """
    from archlab.workflows import launching, report, run

    file, folder = launching.locate(study, dir, set, small)
    connect = launching.executor(address, in_process)
    command = _command(study, dir, set, small, address) + " --in-process" * in_process
    with _view(quiet, panel=not in_process) as view:  # a panel would draw over a debugger
        try:
            return run.run(file, folder, connect, view, partial(report.publish, note=view.note), command)
        except KeyboardInterrupt:
            view.note(f"Interrupted. Finished trials are kept; to resume, run again: {command}")
            raise


@errors_explained()
def plan(
    study: StudySource,
    *,
    dir: str | Path | None = None,
    set: Overrides = (),
    small: bool = False,
    time: bool = False,
) -> Plan:
    """Check a study and list what `run` would train. With `time`, estimate how long that takes here."""
    from archlab.workflows import launching, plan

    return plan.plan(*launching.locate(study, dir, set, small), time)


def describe(
    model: str | Callable[..., Any],
    /,
    *,
    classes: int | None = None,
    input: str | Sequence[int] | None = None,
    time: bool = False,
    **knobs: Any,
) -> dict[str, Any]:
    """The stages and exact size of a family or a published model, by default on the data it was made for."""
    from archlab.workflows import describe

    return describe.describe(model, knobs, classes, input, time)


@errors_explained()
def load(folder: Folder) -> Results:
    """A study's results so far. This only reads."""
    from archlab.studies.results import Results

    return Results.read(Path(folder))


@errors_explained()
def status(folder: Folder) -> Results:
    """As `load`, after closing any trials that a killed driver left open."""
    from archlab.workflows import report

    return report.status(Path(folder), _note)


@errors_explained()
def report(*folders: Folder, out: str | Path | None = None) -> Path:
    """Write each study's tables, figures and report, also while it runs, and bring MLflow up to date.

    Of several studies, also write one page that compares them, by default beside the first. Returns the page.
    """
    from archlab.workflows import report

    return report.report(list(dict.fromkeys(map(Path, folders))), out and local(out), _note)


@errors_explained()
def pick(
    folder: Folder,
    within: float | None = None,
    *,
    max_error: float | None = None,
    confirm: bool = False,
    seeds: int = 5,
    address: str | None = None,
) -> Pick:
    """The smallest model whose validation error is `within` so many points of the best one's, by default 0.5.

    Or else the smallest whose error is at most `max_error` percent. With `confirm`, that claim is
    tested by retraining on fresh seeds, and on the test images.
    """
    from archlab.studies import picking

    results = load(folder)
    choice = picking.pick(results, within, max_error)
    if not confirm:
        return choice
    from archlab.workflows.pick import confirmed

    with _view() as view:
        return confirmed(results, choice, seeds, address, view)


@errors_explained()
def export(
    folder: Folder,
    trial: int | Pick,
    *,
    out: str | Path | None = None,
    retrain: bool = False,
    address: str | None = None,
) -> Path:
    """Write a trial's model as safetensors, ONNX and an MLflow model. `retrain` makes dropped weights again."""
    from archlab.studies.picking import Pick
    from archlab.workflows import export

    results = load(folder)
    if isinstance(trial, Pick) and Path(trial.folder).resolve() != results.folder.resolve():
        raise InputError(f"this is a pick from {trial.folder}, and not from {results.folder}", "trial")
    number = trial.trial if isinstance(trial, Pick) else int(trial)
    destination = local(out or results.folder / "exports" / f"trial-{number}")
    with _view() as view:
        export.export(results, number, destination, retrain, address, view)
    return destination


@errors_explained()
def load_model(path: str | Path, family: str | Callable[..., Any] | None = None) -> Model:
    """An export, ready to classify image files. `family` is the code of a family of your own."""
    from archlab.exports.model import Model

    return Model(path, family)


@contextmanager
def ui(runs: Folder = "runs", port: int | None = None) -> Iterator[dict[str, str]]:
    """Serve MLflow's UI on loopback while the block runs. Yields each study's link, the latest first."""
    from archlab.workflows.ui import serving

    with errors_explained(), serving(Path(runs), port, _note) as links:
        yield links


@errors_explained()
def audit(source: str | Path, *, root: str | Path | None = None, **keys: Any) -> dict[str, Any]:
    """What a data set holds, and what is wrong with it. `keys` are those of a study's `data`, such as `label`."""
    from archlab import data

    return data.audit(data.DataSpec.parse({"source": source, "root": root, **keys}).anchored(Path()), _note)


@errors_explained()
def init(
    source: str | Path = "digits", file: str | Path = "study.yaml", *, ablation: bool = False, **keys: Any
) -> Path:
    """Write a commented study for a data set, sized to fit it. `keys` describe the data, as for `audit`."""
    from archlab.workflows import init

    if Path(file).exists():
        raise InputError(f"{file} already exists; name another file with --out")
    return init.write(source, local(file), ablation, keys)


def doctor(*, address: str | None = None) -> dict[str, Any]:
    """Check that this machine, or each node of the cluster at `address`, trains correctly. Gives `ok` and `checks`."""
    from archlab.workflows import doctor

    return doctor.doctor(address)


def study_schema() -> dict[str, Any]:
    """The JSON Schema of a study file."""
    from archlab.studies.definition import json_schema

    return json_schema.study()


def ready_made() -> dict[str, dict[str, str]]:
    """The names of what archlab brings, each with a line about it."""
    from archlab import nets
    from archlab.config import catalog

    def headlines(kind: catalog.Kind) -> dict[str, str]:
        paths = catalog.ready_made(kind).items()
        return {name: path.read_text("utf-8").splitlines()[0].lstrip("# ") for name, path in paths}

    families = {name: ", ".join(family.model_fields) for name, family in nets.FAMILIES.items()}
    found = {"studies": headlines("studies"), "spaces": headlines("search_space")}
    return found | {"recipes": headlines("trainers"), "families": families}


def _view(quiet: bool = False, panel: bool = True) -> LiveView:
    from archlab.dashboards.terminal.live import LiveView
    from archlab.dashboards.terminal.printing import console

    return LiveView(console(stderr=True, quiet=quiet), panel)


def _command(
    study: StudySource, dir: str | Path | None, set: Overrides, small: bool, address: str | None
) -> str:
    """The command that repeats this call."""
    if isinstance(study, Mapping):
        return "archlab.run(...), from Python"
    pairs = set.items() if isinstance(set, Mapping) else ()
    changes = [f"{key}={json.dumps(value, default=str)}" for key, value in pairs] or list(set)
    words = ["archlab", "run", os.fspath(study)] + ["--dir", str(dir)] * bool(dir) + ["--small"] * small
    for key, _, value in (change.partition("=") for change in changes):
        is_uri = key.strip() in ("tracking", "tracking.uri")
        words += ["--set", f"{key}={without_secrets(value.strip(_QUOTES)) if is_uri else value}"]
    return shlex.join(map(redact, words + (["--address", address] if address else [])))


def _note(text: str) -> None:
    print(text, file=sys.stderr)
