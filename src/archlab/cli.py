"""The `archlab` command: it parses, calls the public API and prints."""

import atexit
import gc
import io
import json
import signal
import sys
import time
import webbrowser
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import archlab
from archlab.dashboards.terminal import printing

app = typer.Typer(
    help="Architecture search and ablation of residual CNNs. Start with: archlab run quickstart",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Study = Annotated[str, Argument(help="A study file, a ready-made study's name, or a study's folder.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Such as search.trials=3.")]
Dir = Annotated[Path | None, Option(help="Where study folders go.  [default: runs]")]
Small = Annotated[bool, Option("--small", help="Use the study's own laptop-sized settings.")]
Address = Annotated[str | None, Option(help="Join this Ray cluster: HOST:PORT or auto.")]
Source = Annotated[str, Argument(help="A folder, a zip file, a table or list, an .npz or a known name.")]
Keys = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="A key of data, such as label=breed.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


@app.command()
def run(
    study: Study,
    dir: Dir = None,
    set: Set = None,
    small: Small = False,
    address: Address = None,
    in_process: Annotated[
        bool, Option("--in-process", help="Train here, with no Ray, as for a debugger.")
    ] = False,
) -> None:
    """Run, resume or extend a study, and write its report."""
    results = archlab.run(study, dir=dir, set=set or (), small=small, address=address, in_process=in_process)
    printing.results(results)
    if not results.manifest.arms:
        printing.next_step("Next", "pick", results.folder)


@app.command()
def plan(
    study: Study,
    dir: Dir = None,
    set: Set = None,
    small: Small = False,
    time: Annotated[bool, Option("--time", help="Time a few steps, and estimate the whole.")] = False,
    as_json: Json = False,
) -> None:
    """Check a study and list what it would train."""
    result = archlab.plan(study, dir=dir, set=set or (), small=small, time=time)
    _print_json(asdict(result)) if as_json else printing.plan(result)


@app.command()
def describe(
    model: Annotated[
        str, Argument(help="A family, a published name such as wrn-28-10, or FILE.py:FUNCTION.")
    ],
    knobs: Annotated[list[str] | None, Argument(metavar="[KNOB=VALUE]...")] = None,
    classes: Annotated[int | None, Option(help="By default, as the model was published.")] = None,
    input: Annotated[str | None, Option(help="Such as 3x32x32.")] = None,
    time: Annotated[bool, Option("--time", help="Time the real training step.")] = False,
    as_json: Json = False,
) -> None:
    """Show a model's stages and exact size."""
    options: dict[str, Any] = {"classes": classes, "input": input, "time": time}
    result = archlab.describe(model, **options | _keys(knobs))
    _print_json(result) if as_json else printing.description(result)


@app.command()
def status(folder: Path) -> None:
    """Show a study's progress and its results so far."""
    printing.results(archlab.status(folder))


@app.command()
def report(
    folders: list[Path],
    out: Annotated[Path | None, Option(help="The page that compares several studies.")] = None,
) -> None:
    """Write a study's report and tables, also while it runs; or compare several studies."""
    printing.show(f"Report: {archlab.report(*folders, out=out)}")


@app.command()
def pick(
    folder: Path,
    within: Annotated[
        float | None, Option(help="Points of error above the best model's.  [default: 0.5]")
    ] = None,
    max_error: Annotated[
        float | None, Option(help="The most error, in percent, in place of --within.")
    ] = None,
    confirm: Annotated[
        bool, Option("--confirm", help="Retrain, and test the claim on unseen images.")
    ] = False,
    seeds: Annotated[int, Option(help="Fresh seeds for each model, with --confirm.")] = 5,
    address: Address = None,
    as_json: Json = False,
) -> None:
    """Name the smallest model that is nearly as good as the best."""
    result = archlab.pick(folder, within, max_error=max_error, confirm=confirm, seeds=seeds, address=address)
    _print_json(asdict(result)) if as_json else printing.pick(result)


@app.command()
def export(
    folder: Path,
    trial: Annotated[int, Option(help="Its number in the report.")],
    out: Annotated[Path | None, Option(help="By default exports/trial-N in the study's folder.")] = None,
    retrain: Annotated[bool, Option("--retrain", help="Train it again if its weights were dropped.")] = False,
    address: Address = None,
) -> None:
    """Write a trial's model as safetensors, ONNX and an MLflow model."""
    written = archlab.export(folder, trial, out=out, retrain=retrain, address=address)
    printing.export(written)


@app.command()
def predict(
    model: Annotated[Path, Argument(help="The folder that `archlab export` wrote.")],
    images: Annotated[list[Path], Argument(help="Image files, or folders of them.")],
    family: Annotated[str | None, Option(help="Your own family's FILE.py:FUNCTION.")] = None,
    as_json: Json = False,
) -> None:
    """Classify images with an exported model."""
    table = archlab.load_model(model, family).predict(images)
    _print_json(json.loads(table.to_json(orient="records"))) if as_json else printing.predictions(table)


@app.command()
def ui(
    runs: Annotated[Path, Argument(help="A folder of studies, or one study's folder.")] = Path("runs"),
    port: Annotated[
        int | None, Option(min=1, max=65535, help="By default the first free one from 5000.")
    ] = None,
    browser: Annotated[bool, Option(help="Open the latest study in a browser.")] = True,
) -> None:
    """Serve MLflow's UI on this machine, opened on the trade-off chart."""
    with archlab.ui(runs, port) as links:
        printing.show((f"{name}: {link}" for name, link in links.items()), "Press Ctrl-C to stop.")
        if browser and sys.stdout.isatty():
            webbrowser.open(next(iter(links.values())))
        while True:
            time.sleep(3600)


@app.command()
def data(
    source: Source,
    root: Annotated[Path | None, Option(help="Where a known data set's files are.")] = None,
    set: Keys = None,
    as_json: Json = False,
) -> None:
    """Audit a data set: its classes, counts, unreadable files and copies."""
    result = archlab.audit(source, **{"root": root} | _keys(set))
    _print_json(result) if as_json else printing.audit(result)


@app.command()
def init(
    source: Source = "digits",
    out: Annotated[Path, Option(help="The file to write.")] = Path("study.yaml"),
    ablation: Annotated[bool, Option("--ablation", help="Write an ablation, not a search.")] = False,
    set: Keys = None,
) -> None:
    """Write a commented study for your data."""
    file = archlab.init(source, out, ablation=ablation, **_keys(set))
    printing.next_step(f"Wrote {file}. Next", "plan", file, "--time")


@app.command()
def doctor(
    address: Annotated[str | None, Option(help="Check every node of this Ray cluster.")] = None,
    as_json: Json = False,
) -> None:
    """Check this machine's devices, precision, gradients, resuming and speed."""
    result = archlab.doctor(address=address)
    _print_json(result) if as_json else printing.doctor(result)
    raise typer.Exit(0 if result["ok"] else 1)


@app.command("list")
def list_ready_made(as_json: Json = False) -> None:
    """List the ready-made studies, spaces, recipes and families."""
    _print_json(archlab.ready_made()) if as_json else printing.ready_made(archlab.ready_made())


@app.command()
def schema() -> None:
    """Print the JSON Schema of a study file, for an editor."""
    _print_json(archlab.study_schema())


def _keys(assignments: list[str] | None) -> dict[str, Any]:
    from archlab.config.yamlfile import assignment

    return {key.removeprefix("data."): value.data for key, value in map(assignment, assignments or ())}


def _print_json(value: object) -> None:
    print(json.dumps(value, indent=1))


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that lacks a character
    # Scanning the libraries' many objects would take a second as they load, and another at the exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app()
    except (archlab.InputError, archlab.StudyError) as error:
        print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, archlab.InputError) else 1)
