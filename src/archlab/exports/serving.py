"""What an exported MLflow model runs. Requests hold image files as bytes; they never name a path."""

import io
from typing import Any

import pandas as pd

from archlab.exports.model import Model


class _Served:
    def __init__(self, model: Model) -> None:
        self.model = model

    def predict(self, request: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        probabilities = self.model.probabilities(map(io.BytesIO, request["image"]))
        return self.model.labelled(probabilities)[["label", "probability"]]


def _load_pyfunc(path: str) -> _Served:
    return _Served(Model(path))
