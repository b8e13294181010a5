"""Finds families and published networks by name."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

from archlab.errors import InputError, suggest
from archlab.nets.families.densenet import DenseNet
from archlab.nets.families.resnext import ResNeXt
from archlab.nets.families.wrn import WRN
from archlab.nets.network import Network, Task

FAMILIES: Mapping[str, type[Network]] = MappingProxyType(
    {cls.family: cls for cls in (WRN, ResNeXt, DenseNet)}
)


def family(ref: str | Callable[..., Any], base: Path = Path()) -> type[Network]:
    """A built-in family by name."""
    name = str(ref).lower()
    if name not in FAMILIES:
        raise InputError(f"unknown family {ref!r}; {suggest(ref, FAMILIES)}")
    return FAMILIES[name]


def named(name: str, knobs: Mapping[str, Any] = MappingProxyType({})) -> Network:
    """A family's default network or a published one, with these knobs changed."""
    for cls in FAMILIES.values():
        if (values := cls.read_name(re.sub(r"\s", "", name).lower())) is not None:
            return cls.parse({**values, **knobs})
    return family(name).parse(dict(knobs))


def default_task(network: Network) -> Task:
    """The input and classes that a network was published for."""
    return network.published_task()
