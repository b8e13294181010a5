"""The saved view that `archlab ui` opens on."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from archlab.config import catalog
from archlab.data.cache import stamp
from archlab.files import write_atomically
from archlab.studies.storage import Manifest, manifest as manifests, record

DATABASE = "mlflow.db"
KEY = "archlab"
LOCAL_SERVER = "http://127.0.0.1:5000"
LABEL_LENGTH = 10
_IDS = "mlflow.json"


def tags(manifest: Manifest, knobs: list[str]) -> dict[str, str]:
    """Experiment tags that make MLflow show this study as classic training, with its charts."""
    view: dict[str, Any] = json.loads((catalog.ROOT / "dashboards" / "mlflow-view.json").read_bytes())
    scatter, parallel, curves = view["compareRunCharts"]
    size, final = f"log10_{manifest.resolved.search.size}", final_key(manifest.metric)
    scatter["xaxis"]["key"], scatter["yaxis"]["key"] = size, final
    parallel |= {"selectedParams": knobs, "selectedMetrics": [size, final]}
    curve = manifest.metric if manifest.split == "val" else "batch_error"
    curves |= {"metricKey": curve, "selectedMetricKeys": [curve]}
    view["searchFilter"] = own_runs(manifest)
    shared = {f"mlflow.sharedViewState.{KEY}": json.dumps(view)}
    return shared | {"mlflow.experimentKind": "custom_model_development"}


def own_runs(manifest: Manifest) -> str:
    """An experiment may also hold the runs of an earlier study with the same name."""
    return f"tags.`archlab.study` = '{manifest.id}'"


def chartable(trials: list[dict[str, Any]]) -> list[str]:
    """The knobs that tell these trials apart, and that MLflow's parallel coordinates draw truthfully.

    It leaves out a run that lacks one, and merges words that start alike.
    """
    shared = [knob for knob in (trials[0] if trials else ()) if all(knob in knobs for knobs in trials)]
    values = {knob: {knobs[knob] for knobs in trials} for knob in shared}
    labels = {knob: {v[:LABEL_LENGTH] if isinstance(v, str) else v for v in values[knob]} for knob in shared}
    return [knob for knob in shared if len(labels[knob]) == len(values[knob]) > 1]


def final_key(metric: str) -> str:
    """Only fully trained runs set this metric, so that a pruned run's last error is never read as a result."""
    return f"final_{metric}" if metric.startswith("val_") else metric


def charts(server: str, experiment: str) -> str:
    query = f"workflowType=machine_learning&compareRunsMode=CHART&viewStateShareKey={KEY}"
    return f"{server}/#/experiments/{experiment}/runs?{query}"


def remember(folder: Path, **facts: Any) -> None:
    """Keep the ids that a report needs for its links, and when MLflow last had everything."""
    write_atomically(folder / _IDS, json.dumps(_remembered(folder) | facts))


def is_current(folder: Path) -> bool:
    """Whether neither the study nor the store beside it has changed since then. It needs no MLflow to say."""
    return _remembered(folder).get("stamp") == stamp_of(folder)


def stamp_of(folder: Path) -> str:
    files = folder / manifests.FILE, folder / record.FILE, folder / ".." / DATABASE, Path(__file__)
    return stamp(file.resolve() for file in files)


def _remembered(folder: Path) -> dict[str, Any]:
    return json.loads((folder / _IDS).read_bytes()) if (folder / _IDS).exists() else {}


def links(folder: Path, server: str) -> dict[str, str]:
    """To the study's charts, and to the page that compares its front or its arms."""
    if not (ids := _remembered(folder)):
        return {}
    lists = {"runs": json.dumps(ids["compared"]), "experiments": json.dumps([ids["experiment"]])}
    query = urlencode(lists, quote_via=quote)
    compare = {"compare": f"{server}/#/compare-runs?{query}"} if len(ids["compared"]) > 1 else {}
    return {"charts": charts(server, ids["experiment"])} | compare
