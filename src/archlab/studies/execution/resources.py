"""How many trials a cluster can run at once, and whether it can run any."""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from archlab.errors import InputError
from archlab.studies.definition.spec import ResourceSpec

Node = Mapping[str, float]

WORKER_BYTES = 2**30  # a worker with PyTorch loaded and a small net
MOST_THREADS = 8  # small images gain little from more


@dataclass(frozen=True)
class Slot:
    """What one trial asks for."""

    cpus: int
    gpus: float

    @property
    def per_card(self) -> int:
        return int(1 / self.gpus + 1e-6)

    def count(self, nodes: Sequence[Node]) -> int:
        return sum(map(self.on, nodes))

    def on(self, node: Node) -> int:
        by_memory = max(1, node.get("memory", math.inf) / WORKER_BYTES)
        by_gpus = node.get("GPU", 0) * self.per_card if self.gpus else math.inf
        return int(min(node.get("CPU", 0) // self.cpus, by_gpus, by_memory))

    def max_share(self, nodes: Sequence[Node]) -> int:
        """The slots that give one trial all the memory it can have: a whole GPU, or a whole node."""
        return math.ceil(1 / self.gpus - 1e-6) if self.gpus else max([1, *map(self.on, nodes)])

    def bundle(self, share: int) -> dict[str, float]:
        if self.gpus:
            return {"CPU": self.cpus, "GPU": min(1, share * self.gpus)}
        return {"CPU": share * self.cpus}


def spread(slot: Slot, nodes: Sequence[Node], trials: int) -> tuple[Slot, int]:
    """For this many trials at once: the slot that leaves no card idle, and how many trials take a whole card.

    Ray fills one card before it starts on the next, so the shares have to add up to all the cards.
    """
    usable = [node for node in nodes if slot.gpus and slot.on(node)]
    if not usable:
        return slot, 0
    cards = int(sum(node["GPU"] for node in usable))
    room = min(int(slot.on(node) // node["GPU"]) for node in usable)
    per_card = max(1, min(room, math.ceil(trials / cards)))
    spare = max(0, per_card * cards - trials)
    return Slot(slot.cpus, 1 / per_card), spare // (per_card - 1) if per_card > 1 else 0


def emulation(place: str, device: str, precision: str) -> str:
    return f"This study trains in {precision}, which {place} has to emulate on its {device}, slowly"


def choose_slot(spec: ResourceSpec, nodes: Sequence[Node], trials: int, can_grow: bool) -> Slot:
    gpus = spec.gpus_per_trial
    if gpus is None:  # Ray also counts Apple's GPU, which the trainer does not use
        gpus = int(sys.platform != "darwin" and any(node.get("GPU") for node in nodes))
    at_once = min(trials, spec.max_concurrent or trials)
    roomy = (n for n in range(MOST_THREADS, 1, -1) if not gpus and Slot(n, 0).count(nodes) >= at_once)
    slot = Slot(spec.cpus_per_trial or next(roomy, 1), gpus)
    if slot.count(nodes) or (can_grow and spec.wait_for_nodes):
        return slot
    growth = ", or set resources.wait_for_nodes: true if the cluster can grow" if can_grow else ""
    if gpus and not any(node.get("GPU") for node in nodes):
        place = "no node has a GPU" if can_grow else "this machine has no GPU"
        raise InputError(
            f"each trial asks for {gpus:g} GPU, but {place}; set it to 0{growth}", "gpus_per_trial"
        )
    most = max(node.get("CPU", 0) for node in nodes if node.get("GPU") or not gpus)
    raise InputError(
        f"each trial asks for {slot.cpus} CPUs, but the most on one usable node is {most:g}; lower it{growth}",
        "cpus_per_trial",
    )
