"""What the benchmarks share."""

import hashlib
import json
import multiprocessing
import os
import platform
import re
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

COMMAND = "from archlab.cli import main; main()"
# The peak that the system reports to a parent includes the parent's own memory.
_PRINT_PEAK = (
    "import atexit, sys; atexit.register(lambda: sys.stderr.write(open('/proc/self/status').read()))"
)


def isolated(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """The result of a call in a fresh process, and that process's peak memory in MB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()


def _with_peak(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    return function(*arguments), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def timed_process(
    code: str, *arguments: str, until_output: bool = False, **options: Any
) -> tuple[float, float]:
    """The seconds and peak MB of Python code in a new process. A server is stopped once it has printed a line."""
    start = time.monotonic()
    command = [sys.executable, "-c", f"{_PRINT_PEAK}\n{code}", *arguments]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)
    if until_output:
        process.stdout.readline()
        process.terminate()
    _, errors = process.communicate()
    assert process.returncode == (130 if until_output else 0), errors
    return time.monotonic() - start, int(re.search(r"VmHWM:\s*(\d+)", errors)[1]) / 1024


def remembered(folder: Path | None, function: Callable[..., Any], *arguments: Any) -> Any:
    """A call whose result is kept in `folder`, if there is one, so that a long benchmark can be resumed."""
    if folder is None:
        return function(*arguments)
    file = folder / f"{hashlib.sha256(repr((function.__name__, arguments)).encode()).hexdigest()[:16]}.json"
    if not file.exists():
        folder.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(function(*arguments)))
    return json.loads(file.read_text())


def machine() -> str:
    return f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))
