"""Loads an export, and classifies image files exactly as evaluation did."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from importlib.util import find_spec
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from PIL import Image
from safetensors import SafetensorError, safe_open

from archlab import nets
from archlab.data import arrays
from archlab.data.images import Picture, load_image
from archlab.data.parallel import attempt_each
from archlab.data.scale import SIXTEEN_BITS
from archlab.data.sources.base import some
from archlab.data.sources.tree import Tree
from archlab.errors import InputError

if TYPE_CHECKING:
    from archlab.exports.module import Pipeline

FORMAT = 2  # which added the scale of deep images
WEIGHTS = "model.safetensors"
ONNX = "model.onnx"
BATCH_VALUES = 2**21

Images = Any  # a file, a folder, a PIL image, an array or a tensor; or several of these


class Model:
    """It runs from the ONNX file, which needs no PyTorch to be loaded, unless there is none or `family` is given."""

    def __init__(self, path: str | Path, family: str | Callable[..., Any] | None = None) -> None:
        self.file = Path(path) / WEIGHTS if Path(path).is_dir() else Path(path).with_suffix(".safetensors")
        self.description = read_description(self.file)
        self.classes: list[str] = self.description["classes"]
        self._shape, self._family = tuple(self.description["preprocessing"]["fit_to"]), family
        self._preprocessing = self.description["preprocessing"]
        self._load = partial(
            load_image, shape=self._shape, white=self._preprocessing.get("white", SIXTEEN_BITS)
        )
        graph = self.file.with_suffix(".onnx")
        usable = family is None and graph.is_file() and find_spec("onnxruntime")
        self._run = onnx_function(graph, self.description) if usable else self.module.run

    @cached_property
    def module(self) -> "Pipeline":
        """The torch module. An export never names code to run, so a family of one's own must have been given."""
        from safetensors.torch import load_file

        from archlab.exports.module import load

        name = self.description["family"]
        if self.description["own_family"] and not self._family:
            raise InputError(f"{name} is your own family, so give its code, as in --family FILE.py:{name}")
        kind = nets.family(self._family) if self._family else nets.FAMILIES[name]
        if kind.code_digest != self.description["own_family"]:
            raise InputError(f"{self.file} was not made with this code for {name}", "family")
        dims = nets.Dims(tuple(self.description["input"]), len(self.classes))
        return load(kind.parse(self.description["knobs"]), dims, load_file(self.file))

    def __repr__(self) -> str:
        facts = self.description
        return f"<{facts['model']}, trial {facts['trial']} of {facts['study']}: {len(self.classes)} classes>"

    def probabilities(self, images: Images) -> np.ndarray:
        """Images by classes. An unreadable file is an error."""
        return self._probabilities(map(self._load, self._pictures(images)))

    def predict(self, images: Images) -> pd.DataFrame:
        """Each image's path, label, index in `classes` and probability. An unreadable file has only a `problem`."""
        pictures = list(self._pictures(images))
        problems: dict[int, str] = {}

        def readable() -> Iterator[np.ndarray]:
            threaded = any(map(_is_large, pictures[:16]))
            for row, result in enumerate(attempt_each(self._load, pictures, 16, threaded)):
                if isinstance(result, InputError):
                    problems[row] = result.message
                else:
                    yield result

        table = self.labelled(self._probabilities(readable()))
        if problems and table.empty:
            raise InputError(some(list(problems.values()), 3))
        rows = pd.RangeIndex(len(pictures))
        table = table.astype({"class_index": "Int64"}).set_axis(rows.drop(list(problems))).reindex(rows)
        paths = [os.fspath(p) if isinstance(p, str | os.PathLike) else None for p in pictures]
        table.insert(0, "path", paths)
        return table.assign(problem=pd.Series(problems, dtype=object))

    def labelled(self, probabilities: np.ndarray) -> pd.DataFrame:
        indices = probabilities.argmax(1)
        labels = [self.classes[index] for index in indices]
        return pd.DataFrame({"label": labels, "probability": probabilities.max(1), "class_index": indices})

    def _probabilities(self, pixels: Iterator[np.ndarray]) -> np.ndarray:
        size = min(256, 1 + BATCH_VALUES // int(np.prod(self._shape)))
        batches = iter(lambda: list(islice(pixels, size)), [])
        return np.concatenate([np.empty((0, len(self.classes))), *(self._run(np.stack(b)) for b in batches)])

    def _pictures(self, images: Images) -> Iterator[Picture]:
        if isinstance(images, str | os.PathLike) and Path(images).is_dir():
            if not (files := Tree(Path(images)).below(Path(images))):
                raise InputError(f"{images} holds no images")
            yield from files
        elif isinstance(images, str | os.PathLike | BytesIO | Image.Image):
            yield images
        elif getattr(images, "ndim", 0) > 1:
            array = np.asarray(images)
            white = self._preprocessing.get("white", SIXTEEN_BITS if array.dtype == np.uint16 else None)
            try:
                yield from arrays.pictures(array, self._shape[0], white)
            except ValueError as error:
                raise InputError(str(error)) from None
        elif isinstance(images, Iterable):
            yield from (picture for item in images for picture in self._pictures(item))
        else:
            raise InputError(f"{images!r:.40} is no image; give files, folders, PIL images or arrays")


def onnx_function(file: Path, description: dict[str, Any]) -> Callable[[np.ndarray], np.ndarray]:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    try:
        session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    except Exception as error:  # its own types share no base
        raise InputError(f"{file} can't be run ({error}); export it again") from None
    if session.get_modelmeta().custom_metadata_map.get("archlab") != json.dumps(description):
        raise InputError(f"{file} is not from the same export as the weights beside it")
    return lambda pixels: session.run(None, {"pixels": pixels})[0]


def _is_large(picture: Picture) -> bool:
    """Enough for threads to pay."""
    file = Path(picture) if isinstance(picture, str | os.PathLike) else None
    return bool(file and file.is_file() and file.stat().st_size > 8000)


def read_description(file: Path) -> dict[str, Any]:
    try:
        with safe_open(file, "np") as tensors:
            description = json.loads((tensors.metadata() or {})["archlab"])
    except (OSError, SafetensorError, KeyError, ValueError):
        place = file if file.exists() or file.name != WEIGHTS else file.parent
        raise InputError(f"{place} is not an export; give the folder that `archlab export` wrote") from None
    if description["format"] > FORMAT:
        raise InputError(f"{file} has format {description['format']}, and this archlab reads up to {FORMAT}")
    return description
