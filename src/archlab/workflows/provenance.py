"""What a launch ran on, for the record."""

import os
import platform
from importlib.metadata import version
from typing import Any

from archlab.errors import redact
from archlab.studies.definition.study import Study
from archlab.studies.storage.record import Record

PACKAGES = ("archlab", "torch", "torchvision", "ray", "optuna", "mlflow", "numpy")


def of_launch(study: Study, record: Record, command: str) -> dict[str, Any]:
    ablation = study.spec.ablation
    return {
        "command": redact(command),
        "versions": {"python": platform.python_version()} | {name: version(name) for name in PACKAGES},
        "machine": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
        "results_seen": sum(trial.ended and trial.tunes is None for trial in record.trials),
        "ablation": ablation
        and {"seeds": ablation.seeds, "arms": [a.name for a in study.arms], "margin": ablation.margin},
    }
