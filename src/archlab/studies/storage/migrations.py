"""Reads older formats. A folder changes only when it is run again, and its record's lines never do.

Format 2 stores the split and the precision, and names the task and the metric. A format 1 study reads its data
by edition 1 of the rules, which give it the pixels and the split that it had.
"""

from collections.abc import Callable, Sequence
from typing import Any

from archlab.studies.storage.record import Record
from archlab.trainers import devices

Json = dict[str, Any]


def _from_1(manifest: Json) -> Json:
    gained: Json = {"task": "classification", "metric": "error", "search": {}, "ablation": None}
    resolved = gained | manifest["resolved"]
    resolved["data"]["edition"] = 1
    for recipe in (resolved["trainer"], *resolved["other_trainers"].values(), *resolved["recipes"].values()):
        recipe["keep_statistics"] = False
    return manifest | {"resolved": resolved}


_STEPS: list[Callable[[Json], Json]] = [_from_1]
FORMAT = len(_STEPS) + 1


def upgraded(manifest: Json, version: int) -> Json:
    for step in _STEPS[version - 1 :]:
        manifest = step(manifest)
    return manifest


def format_1_precision(record: Record, hardware: Sequence[devices.Device]) -> devices.Precision:
    """Such a study trained in bf16 on a GPU that had it, and anywhere else in float32."""
    on_gpus = hardware and all(device.memory and "bf16" in device.precisions for device in hardware)
    return "bf16" if on_gpus and all(t.result.get("device") != "cpu" for t in record.trials) else "fp32"
