"""The errors that archlab explains to its users, with no traceback."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

Key = str | int


class _Explained(Exception):
    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback."""
        return [f"{type(self).__name__}: {self}"]


class InputError(_Explained, ValueError):
    """Bad input. `where` is the path of keys to the value at fault, and `origin` its file and line."""

    def __init__(self, message: str, *where: Key, origin: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.where = where
        self.origin = origin

    def __str__(self) -> str:
        return redact(": ".join(filter(None, [self.origin, dotted(self.where), self.message])))


class StudyError(_Explained, RuntimeError):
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


def redact(text: str) -> str:
    """The text without the user names, passwords and query strings of any URL in it."""
    text = re.sub(r"(?<=://)(\S*@|[^\s/:@]+:(?!\d+(?![^\s/'\")]))[^\n@]*@)", "", text)
    text = re.sub(r"(?<![^\s='\"])[\w.-]+:[^\s/]\S*@(?=[\w.-]+:\d)", "", text)  # with no scheme
    return re.sub(r"((?:://|\s/)[^\s?]*)\?[^\s'\"]*", r"\1", text)


def without_secrets(uri: str) -> str:
    """The same for a text that is one URI, however odd."""
    return re.sub(r"(?s)^([\w+.-]+://)?.*@", r"\1", uri).partition("?")[0]
