"""Architectures: a frozen description, its exact size and its torch module. Importing this needs no torch."""

from archlab.nets.network import FamilyError, Init, Network, Size, Stage, Task
from archlab.nets.registry import FAMILIES, family, named

__all__ = [
    "FAMILIES",
    "FamilyError",
    "Init",
    "Network",
    "Size",
    "Stage",
    "Task",
    "family",
    "named",
]
