"""How long commands take, against a bare `import torch`."""

import os
import statistics
import subprocess
import sys
import time

from benchmarks.measuring import header, row

COMMANDS = ["--help", "describe wrn-28-10", "plan quickstart", "plan wrn-depth-width --small"]
COMMANDS += ["plan quickstart --set space=cifar --set search.max_params=10M"]


def _timed(*arguments: str) -> tuple[float, float]:
    """The median of five runs' seconds, and the peak MB."""
    times = []
    for _ in range(5):
        start = time.monotonic()
        process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        times.append(time.monotonic() - start)
    return statistics.median(times), usage.ru_maxrss / 1024


def main() -> None:
    base, base_peak = _timed("-c", "import torch")
    header("command", "seconds", "of `import torch`", "peak MB")
    row("`import torch`", f"{base:.2f}", "1", f"{base_peak:.0f}")
    for command in COMMANDS:
        seconds, peak = _timed("-m", "archlab", *command.split())
        row(f"`archlab {command}`", f"{seconds:.2f}", f"{seconds / base:.2f}", f"{peak:.0f}")
