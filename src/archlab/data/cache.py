"""The cache folder: where it is, what its keys are made of, and how entries are written."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from archlab.errors import InputError

_FORMAT = 3  # raise it when the same source would give other pixels, labels or records


def cache_dir() -> Path:
    """$ARCHLAB_CACHE, else $XDG_CACHE_HOME/archlab, else ~/.cache/archlab."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "archlab")
    return Path(os.environ.get("ARCHLAB_CACHE") or default).expanduser().absolute()


def digest(*parts: object) -> str:
    """A hash of arrays and JSON values."""
    hasher = hashlib.sha256()
    for part in parts:
        data = part.tobytes() if isinstance(part, np.ndarray) else json.dumps(part).encode()
        hasher.update(hashlib.sha256(data).digest())
    return hasher.hexdigest()[:32]


def key_of(content: bytes) -> int:
    """A hash that fits an int64."""
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "little", signed=True)


def stamp(files: Iterable[str | Path]) -> str:
    """A key that changes when a file is edited or replaced, even if its size and mtime are put back."""
    states: list[object] = []
    newest = 0
    for file in map(str, files):
        try:
            stat = os.stat(file)  # noqa: PTH116 (a Path for each file would double a warm start)
        except (OSError, ValueError):
            states.append(file)
        else:
            states.append((file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino))
            newest = max(newest, stat.st_ctime_ns)
    # A second edit within one tick of the file system's clock would not show, so let that tick pass.
    tick = 0.02 if newest % 10**9 else 2.0
    time.sleep(min(tick, max(0, newest / 1e9 + tick - time.time())))
    return digest(states)


def remembered(key: object, compute: Callable[[Path], Any], valid: Callable[[Any], bool] = bool) -> Any:
    """The JSON value stored under `key`. If there is none, one process computes it in a scratch folder."""
    name = digest(_FORMAT, key)
    entry = cache_dir() / "index" / f"{name}.json"

    def recall() -> Any:
        try:
            value = json.loads(entry.read_bytes())
        except (OSError, ValueError):
            return None
        return value if valid(value) else None

    if (value := recall()) is not None:
        return value
    with workspace(name) as scratch:
        if (value := recall()) is not None:
            return value
        text = json.dumps(compute(scratch))
        draft = entry.with_suffix(".draft")
        draft.write_text(text)
        draft.replace(entry)
        return json.loads(text)


@contextmanager
def workspace(name: str) -> Iterator[Path]:
    """An empty folder in the cache, held under a lock and removed afterwards."""
    scratch = cache_dir() / "index" / f"{name}.scratch"
    lock = FileLock(scratch.with_suffix(".lock"))
    try:
        scratch.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except OSError as error:
        raise InputError(
            f"can't write to the cache {cache_dir()} ({error.strerror}); set ARCHLAB_CACHE to another folder",
            "source",
        ) from None
    try:
        shutil.rmtree(scratch, ignore_errors=True)  # left by a killed process
        scratch.mkdir()
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        lock.release()


def publish(scratch: Path, folder: Path) -> None:
    try:
        scratch.rename(folder)
    except OSError:  # the same content is there already, but it may be damaged
        for file in scratch.iterdir():
            file.replace(folder / file.name)


def check_room(needed: int, what: str, fix: str = "", key: str = "source") -> None:
    if needed > (free := shutil.disk_usage(cache_dir()).free):
        raise InputError(
            f"{what} need {needed / 1e9:,.1f} GB and {cache_dir()} has {free / 1e9:,.1f} GB free; "
            f"{fix}set ARCHLAB_CACHE to a folder on a larger disk",
            key,
        )
