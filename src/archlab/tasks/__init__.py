"""What a network is trained to do. Each task is a module, which is loaded with torch when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from archlab.tasks.base import Task

Name = Literal["classification"]


def named(name: Name = "classification") -> "Task":
    return import_module(f"archlab.tasks.{name}").TASK
