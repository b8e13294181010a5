"""The errors that archlab explains to its users, with no traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

Key = str | int


class InputError(ValueError):
    """Bad input. `where` is the path of keys that leads to the value at fault."""

    def __init__(self, message: str, *where: Key) -> None:
        super().__init__(message)
        self.message = message
        self.where = where

    def __str__(self) -> str:
        return f"{dotted(self.where)}: {self.message}" if self.where else self.message


class StudyError(RuntimeError):
    """A study that could not go on, although its input was valid."""


@contextmanager
def under(*keys: Key) -> Iterator[None]:
    """Place any input error raised inside the block below these keys."""
    try:
        yield
    except InputError as error:
        error.where = (*keys, *error.where)
        raise


def dotted(where: Iterable[Key]) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in where).lstrip(".")


def suggest(word: object, known: Iterable[str]) -> str:
    """The fix for an unknown word: its likely spelling, or else the choices."""
    known = list(known)
    close = get_close_matches(str(word).lower(), known, n=1)
    return f"did you mean {close[0]!r}?" if close else f"use one of {', '.join(known)}"
