"""Keeps trials off a node whose code differs from the driver's."""

import hashlib
import importlib.metadata
import importlib.util
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from archlab.errors import InputError

PROBE_SECONDS = 120

Installed = dict[str, str | None]

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])  # a node that is asked may have no archlab


def installed() -> Installed:
    found: Installed = dict.fromkeys(["archlab", "torch", "torchvision", "numpy", "pydantic"])
    for name in found:
        if (module := importlib.util.find_spec(name)) and module.origin:
            found[name] = importlib.metadata.version(name)
            if name == "archlab":
                code = b"".join(p.read_bytes() for p in sorted(Path(module.origin).parent.rglob("*.py")))
                found[name] = f"{found[name]} (code {hashlib.sha256(code).hexdigest()[:8]})"
    return found


class Check:
    """Refuses a node that lacks a package or has other archlab code, and names other differences once."""

    def __init__(self, note: Callable[[str], None]) -> None:
        self.note, self.ours = cache(note), installed()

    def ask_every_node(self) -> None:
        """A node that can't answer has most likely just died. If not, its workers are checked as they start."""
        probe: Any = ray.remote(num_cpus=0)(installed)
        nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        places = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes)
        answers = [probe.options(scheduling_strategy=place).remote() for place in places]
        for node, answer in zip(nodes, answers, strict=True):
            hostname, address = node["NodeManagerHostname"], node["NodeManagerAddress"]
            try:
                self.admit(hostname, address, ray.get(answer, timeout=PROBE_SECONDS))
            except ray.exceptions.RayError as error:
                self.note(
                    f"node {hostname} ({address}) did not answer a version check: {type(error).__name__}"
                )

    def admit(self, hostname: str, address: str, theirs: Installed) -> None:
        for name in [name for name in self.ours if theirs.get(name) != self.ours[name]]:
            mismatch = (
                f"node {hostname} ({address}) has {name} {theirs.get(name) or 'missing'}, "
                f"and this machine {self.ours[name]}"
            )
            if name == "archlab" or not theirs.get(name):
                raise InputError(f"{mismatch}; install the same on every node")
            self.note(f"{mismatch}, so a seed may give other numbers there")
