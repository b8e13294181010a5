"""Saves an export as an MLflow model, with no pickle in it."""

import logging
import warnings
from importlib.metadata import version
from pathlib import Path

import mlflow.pyfunc
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

_NEEDS = ["cloudpickle", "filelock", "numpy", "pandas", "pillow", "pydantic", "ruamel.yaml", "safetensors"]


def save(export: Path, destination: Path, engines: list[str]) -> None:
    """archlab's own code goes along, so that serving needs only packages that are on PyPI."""
    logging.getLogger("mlflow").setLevel(logging.CRITICAL)
    outputs = Schema([ColSpec("string", "label"), ColSpec("double", "probability")])
    warnings.filterwarnings("ignore", ".*An input example was not provided")
    mlflow.pyfunc.save_model(
        str(destination),
        loader_module="archlab.exports.serving",
        data_path=str(export),
        code_paths=[str(Path(__file__).parents[2])],
        signature=ModelSignature(Schema([ColSpec("binary", "image")]), outputs),
        pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in [*_NEEDS, *engines]],
    )
