"""Finds the ready-made studies, spaces, recipes and templates."""

from pathlib import Path
from typing import Literal

from archlab.errors import InputError, suggest

Kind = Literal["studies", "search_space", "trainers"]

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the four folders inside the package; a checkout has them at its top.
ROOT = _PACKAGE / "ready_made" if (_PACKAGE / "ready_made").is_dir() else _PACKAGE.parents[1]
NOUNS: dict[Kind, str] = {"studies": "study", "search_space": "space", "trainers": "recipe"}


def ready_made(kind: Kind) -> dict[str, Path]:
    return {path.stem: path for path in sorted((ROOT / kind).glob("*.yaml"))}


def find(kind: Kind, name: str, base: Path = Path()) -> Path:
    """The user's file of that name, or else the ready-made one."""
    path = base / Path(name).expanduser()
    known = ready_made(kind)
    if path.is_file():
        return path
    if name.lower() in known:
        return known[name.lower()]
    if path.suffix in (".yaml", ".yml") or "/" in name:
        raise InputError(f"there is no {NOUNS[kind]} file {path}")
    raise InputError(f"{name!r} is neither a file nor a ready-made {NOUNS[kind]}; {suggest(name, known)}")
