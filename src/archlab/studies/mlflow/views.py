"""The saved view that `archlab ui` opens on."""

import json
from typing import Any

from archlab import catalog
from archlab.studies.manifest import Manifest

KEY = "archlab"


def tags(manifest: Manifest, knobs: list[str]) -> dict[str, str]:
    """Experiment tags that make MLflow show this study as classic training, with its charts."""
    view: dict[str, Any] = json.loads((catalog.ROOT / "dashboards" / "mlflow-view.json").read_bytes())
    scatter, parallel, curves = view["compareRunCharts"]
    size, final = f"log10_{manifest.size_objective or 'params'}", final_key(manifest.metric)
    scatter["xaxis"]["key"], scatter["yaxis"]["key"] = size, final
    parallel |= {"selectedParams": knobs, "selectedMetrics": [size, final]}
    curve = "val_error" if manifest.metric == "val_error" else "batch_error"
    curves |= {"metricKey": curve, "selectedMetricKeys": [curve]}
    return {
        "mlflow.experimentKind": "custom_model_development",
        f"mlflow.sharedViewState.{KEY}": json.dumps(view),
    }


def final_key(metric: str) -> str:
    """Only fully trained runs set this metric, so that a pruned run's last error is never read as a result."""
    return f"final_{metric}" if metric == "val_error" else metric


def link(server: str, experiment: str) -> str:
    query = f"workflowType=machine_learning&compareRunsMode=CHART&viewStateShareKey={KEY}"
    return f"{server}/#/experiments/{experiment}/runs?{query}"
