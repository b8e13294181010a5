"""Every command, and its function, on a small input and on one ten times as large."""

import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import archlab
from benchmarks.measuring import COMMAND, header, isolated, row, timed_process
from benchmarks.study import trivial

Calls = dict[str, Callable[[], object]]

TWO_TRIALS = {
    "name": "two",
    "data": "photos",
    "trainer": {"epochs": 1},
    "space": {"family": "wrn", "depth": 10, "k": [0.125, 0.25]},
    "search": {"start_with": ["wrn-10-0.125"]},  # the smallest, so trial 0 is on the front
}


def _serve() -> None:
    with archlab.ui():
        pass


ON_IMAGES: Calls = {
    "data photos": lambda: archlab.audit("photos"),
    "init photos": lambda: archlab.init("photos"),
    "plan study.yaml": lambda: archlab.plan("study.yaml"),
    "plan two.yaml --time": lambda: archlab.plan("two.yaml", time=True),
    "run two.yaml": lambda: archlab.run("two.yaml", quiet=True),
    "export runs/two --trial 0 --out model": lambda: archlab.export("runs/two", 0, out="model"),
    "predict model photos": lambda: archlab.load_model("model").predict("photos"),
}
ON_ABLATION: Calls = {
    "plan runs/study": lambda: archlab.plan("runs/study"),
    "status runs/study": lambda: archlab.status("runs/study").ablation,
    "report runs/study": lambda: archlab.report("runs/study"),
    "run runs/study": lambda: archlab.run("runs/study", quiet=True),
}
ON_SEARCH: Calls = ON_ABLATION | {
    "status runs/study": lambda: archlab.status("runs/study").front,
    "pick runs/study": lambda: archlab.pick("runs/study"),
    "ui": _serve,
}
CALLS = {"images": ON_IMAGES, "search": ON_SEARCH, "ablation": ON_ABLATION}


def _images(folder: Path, images: int = 1000, classes: int = 10, side: int = 32) -> None:
    rng = np.random.default_rng(0)
    for number in range(images):
        file = folder / "photos" / str(number % classes) / f"{number}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (8, 8, 3), dtype=np.uint8)).resize((side, side)).save(file)
    (folder / "two.yaml").write_text(json.dumps(TWO_TRIALS))


def _search(folder: Path, trials: int = 100) -> None:
    _finished(folder, {"space": trivial.SPACE, "search": {"trials": trials}})


def _ablation(folder: Path, arms: int = 4) -> None:
    design = {"baseline": {"family": "wrn", "blocks": 1, "k": 4}, "match": {"params": "k"}}
    _finished(folder, {"ablation": design | {"vary": {"blocks": list(range(2, arms + 1))}}})


def _finished(folder: Path, design: dict[str, object]) -> None:
    study = {"data": "digits", "trainer": {"epochs": 30}, "latency": {"after_search": False}}
    trivial.launch(study | design, folder / "runs", lambda _: None)


INPUTS = {
    "images": (_images, {"images": 10_000, "classes": 100, "side": 320}),
    "search": (_search, {"trials": 1000}),
    "ablation": (_ablation, {"arms": 40}),
}


def _by_command(folder: Path, calls: Calls) -> list[tuple[float, float]]:
    """Each command's seconds and peak MB. `ui` is timed until it prints its link."""
    place = {"cwd": folder, "env": os.environ | {"ARCHLAB_CACHE": str(folder / "cache")}}
    return [timed_process(COMMAND, *words.split(), until_output=words == "ui", **place) for words in calls]


def _by_function(folders: list[Path], kind: str) -> list[list[float]]:
    """Each call's seconds in each folder, all in one process."""

    def seconds(call: Callable[[], object]) -> float:
        start = time.monotonic()
        call()
        return time.monotonic() - start

    figures = []
    for folder in folders:
        os.environ["ARCHLAB_CACHE"] = str(folder / "cache")
        with chdir(folder):
            figures.append([seconds(call) for call in CALLS[kind].values()])
    return figures


def main(kinds: list[str], keep: Path | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for kind in kinds or INPUTS:
            make, larger = INPUTS[kind]
            cases = {"small": {}} | {f"10x {name}": {name: value} for name, value in larger.items()}
            sources = [(keep or Path(scratch)).absolute() / kind / case for case in cases]
            for source, sizes in zip(sources, cases.values(), strict=True):
                if not source.exists():
                    isolated(partial(make, **sizes), source)

            def copy(source: Path) -> Path:
                return shutil.copytree(source, Path(tempfile.mkdtemp(dir=scratch)) / "work")

            commands = [_by_command(copy(source), CALLS[kind]) for source in sources]
            # The first pass pays for the imports.
            functions = isolated(_by_function, list(map(copy, [sources[0], *sources])), kind)[0][1:]
            header(kind, *(f"{case}: command, function, MB" for case in cases))
            for index, words in enumerate(CALLS[kind]):
                cells = (
                    f"{command[index][0]:.1f}, {function[index]:.2f}, {command[index][1]:,.0f}"
                    for command, function in zip(commands, functions, strict=True)
                )
                row(f"`{words}`", *cells)
