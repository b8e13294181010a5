"""Writes a trained model as ONNX, and checks the file against it."""

import io
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from archlab.exports.model import onnx_function
from archlab.exports.module import Pipeline
from archlab.nets.custom.code import told
from archlab.studies.storage.manifest import DataFacts

TOLERANCE = 1e-3  # in probability


def write(pipeline: Pipeline, data: DataFacts, description: dict[str, Any], file: Path) -> str | None:
    """Returns the reason if there can be no file. One that disagrees with the trained model is not kept."""
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        return "install archlab with its `onnx` extra for one"
    pixels = _probes(data)
    try:
        with _silenced():
            graph = _graph(pipeline, torch.from_numpy(pixels[:2]), traceable=not description["own_family"])
        for node in graph.graph.node:
            node.ClearField("metadata_props")  # stack traces, with this machine's paths
        graph.metadata_props.add(key="archlab", value=json.dumps(description))
        file.write_bytes(graph.SerializeToString())
        run = onnx_function(file, description)
        found = np.concatenate([run(pixels[:1]), run(pixels[1:])])
    except Exception as error:  # the exporter and the runtime raise many types on code that they can't follow
        file.unlink(missing_ok=True)
        return f"the exporter can't follow this module: {told(error.__cause__ or error)}"
    gap = np.abs(found - pipeline.run(pixels)).max()
    if not gap <= TOLERANCE:
        file.unlink()
        return f"its probabilities differed from the trained model's by {gap:.2g}"
    return None


@contextmanager
def _silenced() -> Iterator[None]:
    """The exporter prints whole graphs when it fails."""
    level, sink = logging.root.manager.disable, io.StringIO()
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(sink), redirect_stderr(sink):
            yield
    finally:
        logging.disable(level)


def _graph(pipeline: Pipeline, pixels: torch.Tensor, traceable: bool) -> Any:
    """Tracing takes a tenth of the time. It would fix a branch on values, which only a user's module may have."""
    import onnx

    options: dict[str, Any] = {"input_names": ["pixels"], "output_names": ["probabilities"], "verbose": False}
    if traceable:
        with suppress(Exception):  # PyTorch means to remove this exporter
            axes = {name: {0: "batch"} for name in ("pixels", "probabilities")}
            content: Any = io.BytesIO()
            torch.onnx.export(pipeline, (pixels,), content, dynamo=False, dynamic_axes=axes, **options)
            return onnx.load_from_string(content.getvalue())
    shapes = [{0: torch.export.Dim("batch")}]
    program: Any = torch.onnx.export(pipeline, (pixels,), dynamic_shapes=shapes, **options)
    return program.model_proto


def _probes(data: DataFacts) -> np.ndarray:
    """Random images with the data's own statistics, since the data itself may be elsewhere."""
    channels, height, width = data.cached_shape
    values = np.random.default_rng(0).normal(data.mean, data.std, (16, height, width, channels))
    return (255 * values.clip(0, 1)).astype(np.uint8)
