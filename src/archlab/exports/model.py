"""Loads an export, and classifies image files exactly as evaluation did."""

import json
from collections.abc import Callable, Iterable, Iterator
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from safetensors import SafetensorError, safe_open

from archlab import nets
from archlab.data.images import Picture, is_image_name, load_image
from archlab.errors import InputError

FORMAT = 1
WEIGHTS = "model.safetensors"
ONNX = "model.onnx"
BATCH_VALUES = 2**21


class Model:
    """`module` is the torch module, from pixels to probabilities; None where the ONNX file stands in for it."""

    def __init__(self, path: str | Path, family: str | Callable[..., Any] | None = None) -> None:
        file = Path(path) / WEIGHTS if Path(path).is_dir() else Path(path).with_suffix(".safetensors")
        self.description = _description(file)
        self.classes: list[str] = self.description["classes"]
        self.module = None
        # An export never names code to run: the caller gives their own family, or the ONNX graph is used.
        if self.description["own_family"] and family is None:
            self._run = _from_onnx(file.with_suffix(".onnx"), self.description["family"])
            return
        import torch
        from safetensors.torch import load_file

        from archlab.exports.module import Pipeline

        kind = nets.family(family) if family else nets.FAMILIES[self.description["family"]]
        if kind.code_digest != self.description["own_family"]:
            raise InputError(f"{file} was not made with this code for {self.description['family']}", "family")
        task = nets.Task(tuple(self.description["input"]), len(self.classes))
        module = self.module = Pipeline(kind.parse(self.description["knobs"]), task, load_file(file))
        self._run = torch.no_grad()(lambda pixels: module(torch.from_numpy(pixels)).numpy())

    def probabilities(self, pictures: Iterable[Picture]) -> np.ndarray:
        """Images by classes. A picture is a file, or an H x W x C array of uint8."""
        shape = tuple(self.description["preprocessing"]["fit_to"])
        pixels = (load_image(picture, shape) for picture in pictures)
        size = min(256, 1 + BATCH_VALUES // int(np.prod(shape)))
        batches = iter(lambda: list(islice(pixels, size)), [])
        return np.concatenate([np.empty((0, len(self.classes))), *(self._run(np.stack(b)) for b in batches)])

    def predict(self, images: str | Path | Iterable[str | Path]) -> pd.DataFrame:
        """The path, label and probability for each file. A folder stands for the images below it."""
        paths = list(_files([images] if isinstance(images, str | Path) else images))
        return self.labelled(self.probabilities(paths)).assign(path=list(map(str, paths)))[
            ["path", "label", "probability"]
        ]

    def labelled(self, probabilities: np.ndarray) -> pd.DataFrame:
        labels = [self.classes[index] for index in probabilities.argmax(1)]
        return pd.DataFrame({"label": labels, "probability": probabilities.max(1)})


def onnx_function(file: Path) -> Callable[[np.ndarray], np.ndarray]:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    return lambda pixels: session.run(None, {"pixels": pixels})[0]


def _from_onnx(file: Path, family: str) -> Callable[[np.ndarray], np.ndarray]:
    if not file.is_file() or not find_spec("onnxruntime"):
        raise InputError(f"{family} is your own family, so give its code, as in --family FILE.py:{family}")
    return onnx_function(file)


def _description(file: Path) -> dict[str, Any]:
    try:
        with safe_open(file, "np") as tensors:
            description = json.loads((tensors.metadata() or {})["archlab"])
    except (OSError, SafetensorError, KeyError, ValueError):
        raise InputError(f"{file} is not an export; give the folder that `archlab export` wrote") from None
    if description["format"] > FORMAT:
        raise InputError(f"{file} has format {description['format']}, and this archlab reads up to {FORMAT}")
    return description


def _files(paths: Iterable[str | Path]) -> Iterator[Path]:
    for path in map(Path, paths):
        if not path.is_dir():
            yield path
            continue
        visible = (
            p
            for p in path.rglob("*")
            if not any(part.startswith((".", "__MACOSX")) for part in p.relative_to(path).parts)
        )
        if not (images := sorted(p for p in visible if is_image_name(p.name))):
            raise InputError(f"{path} holds no images")
        yield from images
