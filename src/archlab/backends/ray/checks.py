"""Keeps trials off a node that has other code or an unusable GPU, and names one that would emulate the precision."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NoReturn, TypeVar

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from archlab.backends.ray import versions
from archlab.backends.ray.connection import connected
from archlab.errors import InputError
from archlab.studies.execution.resources import Slot, emulation
from archlab.trainers import devices
from archlab.trainers.devices import Device

T = TypeVar("T")
Node = dict[str, Any]

PROBE_SECONDS = 120
CHECK_SECONDS = 900


def node_name(hostname: str, address: str) -> str:
    return f"node {hostname} ({address})"


class Checks:
    """Every node is asked at the start, and each worker reports again as it starts."""

    def __init__(self, note: Callable[[str], None], is_cluster: bool) -> None:
        self.note, self.is_cluster = cache(note), is_cluster
        self.ours = versions.installed() if is_cluster else {}

    def devices(self, slot: Slot) -> list[Device]:
        """Of the nodes that can run a trial."""
        if not (self.is_cluster or slot.gpus):
            return [devices.cpu()]
        nodes = [node for node in ray.nodes() if node["Alive"] and slot.on(node["Resources"])]
        for node, theirs in _ask(nodes if self.is_cluster else [], lambda _: versions.installed(), self.note):
            self.admit(_name(node), theirs)
        found: list[Device] = []
        gpus = bool(slot.gpus)
        for node, answer in _ask(nodes, lambda _: _devices(gpus), self.note):
            found += self.refuse_gpu(_name(node), answer) if isinstance(answer, str) else answer
        return found

    def admit(self, node: str, theirs: versions.Installed) -> None:
        for name in [name for name in self.ours if theirs.get(name) != self.ours[name]]:
            mismatch = (
                f"{node} has {name} {theirs.get(name) or 'missing'}, and this machine {self.ours[name]}"
            )
            if name == "archlab" or not theirs.get(name):
                raise InputError(f"{mismatch}; install the same on every node")
            self.note(f"{mismatch}, so a seed may give other numbers there")

    def refuse_gpu(self, node: str, complaint: str) -> NoReturn:
        fix = "Install a PyTorch that can, or set this to 0 to train on CPUs"
        raise InputError(f"on {node}, {complaint} {fix}", "resources", "gpus_per_trial")

    def emulates(self, node: str, device: str, precision: str) -> None:
        self.note(emulation(node, device, precision))


def on_every_node(address: str, check: Callable[[bool], T]) -> dict[str, T | str]:
    """What `check` gives on each node that has CPUs, told whether Ray counts a GPU there; or why it can't run."""
    with connected(address):
        nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        found: dict[str, T | str] = {_name(node): "it did not answer" for node in nodes}
        checks, fit = Checks(lambda _: None, is_cluster=True), []
        for node, theirs in _ask(nodes, lambda _: versions.installed(), checks.note):
            try:
                checks.admit(_name(node), theirs)
                fit.append(node)
            except InputError as error:
                found[_name(node)] = error.message
        answers = _ask(fit, check, checks.note, CHECK_SECONDS)
        return found | {_name(node): answer for node, answer in answers}


def _ask(
    nodes: Sequence[Node],
    question: Callable[[bool], T],
    note: Callable[[str], None],
    seconds: float = PROBE_SECONDS,
) -> Iterator[tuple[Node, T]]:
    """`question` is told whether the node has a GPU. A node that can't answer has most likely just died."""
    # With no GPU of its own, a task sees all of its node's. Its process then ends, and frees their memory.
    probe: Any = ray.remote(num_cpus=0, max_calls=1)(lambda has_gpu: question(has_gpu))
    answers = [
        probe.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)).remote(
            "GPU" in node["Resources"]
        )
        for node in nodes
    ]
    for node, answer in zip(nodes, answers, strict=True):
        try:
            yield node, ray.get(answer, timeout=seconds)
        except ray.exceptions.RayError as error:
            note(f"{_name(node)} did not answer a check: {type(error).__name__}")


def _name(node: Node) -> str:
    return node_name(node["NodeManagerHostname"], node["NodeManagerAddress"])


def _devices(gpus: bool) -> list[Device] | str:
    try:
        return devices.gpus() if gpus else [devices.cpu()]
    except InputError as error:
        return error.message
