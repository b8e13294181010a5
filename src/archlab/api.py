"""The public API. Each function imports what it needs, so that `import archlab` and `--help` stay quick."""

from __future__ import annotations

import json
import os
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from archlab.errors import InputError, StudyError, redact

if TYPE_CHECKING:
    from archlab.dashboards.terminal.live import LiveView
    from archlab.exports.model import Model
    from archlab.studies.definition.study_file import Overrides, Source
    from archlab.studies.results import Results
    from archlab.workflows.pick import Pick
    from archlab.workflows.plan import Plan

Folder = str | os.PathLike[str]  # `Results` stand for theirs


def run(
    study: Source,
    *,
    dir: str | Path | None = None,
    set: Overrides = (),
    small: bool = False,
    address: str | None = None,
    quiet: bool = False,
) -> Results:
    """Run, resume or extend a study, and write its report.

    `study` is a file, a ready-made name, a study's folder or a dict. `set` maps dotted keys to values.
    The study's folder is made in `dir`, by default `runs`.
    """
    from archlab.studies.definition import study_file as reading
    from archlab.workflows import run as launch

    written = reading.read(study, set, small)
    folder = written.home(dir)
    command = _command(study, dir, set, small, address)
    with _view(quiet) as view:
        try:
            launch.launch(written, folder, address, command, view, _publish)
        except KeyboardInterrupt:
            view.note(f"Interrupted. Finished trials are kept; to resume, run again: {command}")
            raise
    results = load(folder)
    if not any(trial.state == "complete" and not trial.tunes for trial in results.record.trials):
        causes = (trial.result.get("error", trial.state) for trial in results.record.trials)
        raise StudyError(
            f"no trial finished ({'; '.join(dict.fromkeys(causes))[:500]}); see {results.report}"
        )
    return results


def plan(
    study: Source,
    *,
    dir: str | Path | None = None,
    set: Overrides = (),
    small: bool = False,
    time: bool = False,
) -> Plan:
    """Check a study and list what `run` would train. With `time`, estimate how long that takes here."""
    from archlab.studies.definition import study_file as reading
    from archlab.workflows import plan as planning

    written = reading.read(study, set, small)
    return planning.plan(written, written.home(dir), time)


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
    from archlab.workflows import describe as describing

    return describing.describe(model, knobs, classes, input, time)


def load(folder: Folder) -> Results:
    """A study's results so far. This only reads."""
    from archlab.studies.results import Results

    return Results.read(Path(folder))


def status(folder: Folder) -> Results:
    """As `load`, after closing any trials that a killed driver left open."""
    from archlab.workflows.report import mend

    results = load(folder)
    if any(trial.state == "running" for trial in results.record.trials):
        mend(Path(folder), _note)
        return load(folder)
    return results


def report(*folders: Folder, out: str | Path | None = None) -> Path:
    """Write each study's tables, figures and report, also while it runs, and bring MLflow up to date.

    Of several studies, also write one page that compares them, by default beside the first. Returns the page.
    """
    from archlab.dashboards.report import files as report
    from archlab.workflows.report import mend

    studies = list(dict.fromkeys(Path(folder) for folder in folders))
    for folder in studies:
        if out is None or os.access(folder, os.W_OK):
            mend(folder, _note, _publish)
    if len(studies) == 1 and out is None:
        return studies[0] / report.PAGE
    return report.compare(
        list(map(load, studies)), Path(out or studies[0].resolve().parent / "comparison.html")
    )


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
    from archlab.workflows import pick as picking

    results = load(folder)
    choice = picking.pick(results, within, max_error)
    if not confirm:
        return choice
    with _view() as view:
        return picking.confirmed(results, choice, seeds, address, view)


def export(
    folder: Folder,
    trial: int | Pick,
    *,
    out: str | Path | None = None,
    retrain: bool = False,
    address: str | None = None,
) -> Path:
    """Write a trial's model as safetensors, ONNX and an MLflow model. `retrain` makes dropped weights again."""
    from archlab.workflows import export as writing
    from archlab.workflows.pick import Pick

    results = load(folder)
    if isinstance(trial, Pick) and Path(trial.folder).resolve() != results.folder.resolve():
        raise InputError(f"this is a pick from {trial.folder}, and not from {results.folder}", "trial")
    number = trial.trial if isinstance(trial, Pick) else int(trial)
    destination = Path(out or results.folder / "exports" / f"trial-{number}")
    with _view() as view:
        writing.export(results, number, destination, retrain, address, view)
    return destination


def load_model(path: str | Path, family: str | Callable[..., Any] | None = None) -> Model:
    """An export, ready to classify image files. `family` is the code of a family of your own."""
    from archlab.exports.model import Model

    return Model(path, family)


@contextmanager
def ui(runs: Folder = "runs", port: int | None = None) -> Iterator[dict[str, str]]:
    """Serve MLflow's UI on loopback while the block runs. Yields each study's link, the latest first."""
    from archlab.backends.mlflow.server import serving

    with serving(Path(runs), port, _note) as links:
        yield links


def audit(source: str | Path, *, root: str | Path | None = None) -> dict[str, Any]:
    """What a data set holds, and what is wrong with it."""
    from archlab import data

    return data.audit(data.DataSpec.parse({"source": source, "root": root}).anchored(Path()), _note)


def init(source: str | Path = "digits", file: str | Path = "study.yaml", *, ablation: bool = False) -> Path:
    """Write a commented study for a data set, sized to fit it."""
    from archlab.workflows import init as starter

    if Path(file).exists():
        raise InputError(f"{file} already exists; name another file with --out")
    return starter.write(source, Path(file), ablation)


def doctor(*, address: str | None = None) -> dict[str, Any]:
    """Check that this machine, or each node of the cluster at `address`, trains correctly. Gives `ok` and `checks`."""
    from archlab.workflows import doctor as doctoring

    return doctoring.doctor(address)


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
    return {
        "studies": headlines("studies"),
        "spaces": headlines("search_space"),
        "recipes": headlines("trainers"),
        "families": families,
    }


def _publish(results: Results) -> list[Path]:
    from archlab.dashboards.report import files as report

    return report.write(results)


def _view(quiet: bool = False) -> LiveView:
    from archlab.dashboards.terminal.live import LiveView
    from archlab.dashboards.terminal.printing import console

    return LiveView(console(stderr=True, quiet=quiet))


def _command(study: Source, dir: str | Path | None, set: Overrides, small: bool, address: str | None) -> str:
    """The command that repeats this call."""
    if isinstance(study, Mapping):
        return "archlab.run(...), from Python"
    changes = (
        [f"{key}={json.dumps(v, default=str)}" for key, v in set.items()] if isinstance(set, Mapping) else set
    )
    words = [
        "archlab",
        "run",
        os.fspath(study),
        *(["--dir", str(dir)] if dir else []),
        *(["--small"] if small else []),
    ]
    words += [word for change in changes for word in ("--set", change)]
    return shlex.join(map(redact, words + (["--address", address] if address else [])))


def _note(text: str) -> None:
    print(text, file=sys.stderr)
