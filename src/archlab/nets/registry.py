"""Finds families and published networks by name."""

import re
import sys
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from pathlib import Path
from types import FunctionType, MappingProxyType
from typing import Any

from archlab.errors import InputError, suggest
from archlab.nets.families.capsnet import CapsNet
from archlab.nets.families.densenet import DenseNet
from archlab.nets.families.dpn import DPN
from archlab.nets.families.nasnet import NASNet
from archlab.nets.families.reference import Torchvision, models
from archlab.nets.families.resnet import ResNet
from archlab.nets.families.resnext import ResNeXt
from archlab.nets.families.wrn import WRN
from archlab.nets.network import Network

# Names are tried in this order: ResNet knows the ImageNet WRNs, and Torchvision has to import torch.
FAMILIES: Mapping[str, type[Network]] = MappingProxyType(
    {cls.family: cls for cls in (ResNet, WRN, ResNeXt, DenseNet, DPN, NASNet, CapsNet, Torchvision)}
)
_EXAMPLES = ("wrn-28-10", "resnet-110", "resnext-29-8x64d", "densenet-bc-100-12", "nasnet-a-6@768")


def family(ref: str | Callable[..., Any], base: Path = Path()) -> type[Network]:
    """A built-in family by name, or the user's own: a function, "file.py:function" or "module:function"."""
    if callable(ref) or (isinstance(ref, str) and ":" in ref):
        from archlab.nets.custom.family import own_family

        return own_family(ref, base)
    name = str(ref).lower()
    if name.endswith(".py"):
        raise InputError(f"name the function as well as the file, as in {ref}:my_net")
    if name not in FAMILIES and isinstance(
        getattr(sys.modules["__main__"], str(ref), None), type | FunctionType
    ):
        raise InputError(f"give {ref} itself as the family, without quotes")
    if name not in FAMILIES:
        raise InputError(f"unknown family {ref!r}; {suggest(ref, FAMILIES)}")
    return FAMILIES[name]


def named(name: str, knobs: Mapping[str, Any] = MappingProxyType({})) -> Network:
    """A family's default network or a published one, with these knobs changed."""
    text = re.sub(r"\s", "", name).lower()
    if text in FAMILIES or ":" in text or text.endswith(".py"):
        return family(name.strip()).parse(dict(knobs))
    for cls in FAMILIES.values():
        if (values := cls.read_name(text)) is not None:
            return cls.parse({**values, **knobs})
    close = get_close_matches(text, [*FAMILIES, *_EXAMPLES, *models()], n=1)
    fix = f"use a family ({', '.join(FAMILIES)}) or a name such as {', '.join(_EXAMPLES)}"
    raise InputError(f"unknown model {name!r}; " + (f"did you mean {close[0]!r}?" if close else fix))
