"""Architectures: a frozen description, its exact size and its torch module. Importing this needs no torch."""

from archlab.nets.network import Dims, FamilyError, Init, Network, Size, Stage
from archlab.nets.registry import FAMILIES, family, named

__all__ = ["FAMILIES", "Dims", "FamilyError", "Init", "Network", "Size", "Stage", "family", "named"]
