"""Settings as a user wrote them, with the place that each one came from."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from archlab.errors import InputError, Key

Where = tuple[Key, ...]


@dataclass
class Document:
    data: Any
    origins: dict[Where, str] = field(default_factory=dict)

    def origin(self, where: Where) -> str:
        """Such as `study.yaml:7`: the place of the value, or of its nearest parent."""
        parents = (where[:length] for length in range(len(where), -1, -1))
        return next((self.origins[parent] for parent in parents if parent in self.origins), "")

    def part(self, *where: Key) -> "Document":
        data = self.data
        for key in where:
            data = data[key]
        below = {path[len(where) :]: at for path, at in self.origins.items() if path[: len(where)] == where}
        return Document(data, {(): self.origin(where)} | below)

    def put(self, where: Where, value: "Document") -> None:
        """Replace one value, making its parents as needed. A value of None removes the key."""
        parent = self.data
        for depth, key in enumerate(where):
            if isinstance(parent, list) and not (isinstance(key, int) and key < len(parent)):
                raise InputError(f"this is a list, so use an index below {len(parent)}", *where[:depth])
            if not isinstance(parent, dict | list):
                raise InputError(f"{parent!r} has no keys to set", *where[:depth])
            if depth < len(where) - 1:
                if isinstance(parent, dict) and parent.get(key) is None:
                    parent[key] = {}
                parent = parent[key]
        parent[where[-1]] = value.data
        if value.data is None:
            del parent[where[-1]]
        self.origins = {path: at for path, at in self.origins.items() if path[: len(where)] != where}
        self.origins |= {where + path: at for path, at in value.origins.items()}

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Give any input error raised inside the block its file and line."""
        try:
            yield
        except InputError as error:
            error.origin = error.origin or self.origin(error.where)
            raise


def split_key(key: str) -> Where:
    """`space[0].trainer.lr` as a path. Below the top, `trainer.lr` is the name of one knob."""
    parts = re.findall(r"(?<=\.)trainer\.\w+|[^.\[\]]+", key.strip())
    if not parts:
        raise InputError(f"{key!r} is not a key; write it like search.trials")
    return tuple(int(part) if part.isdecimal() else part for part in parts)
