"""How long commands take, against a bare `import torch`."""

import statistics

from benchmarks.measuring import COMMAND, header, row, timed_process

COMMANDS = ["--help", "describe wrn-28-10", "plan quickstart", "plan wrn-depth-width --small"]
COMMANDS += ["plan quickstart --set space=cifar --set search.max_params=10M"]


def _timed(*arguments: str) -> tuple[float, float]:
    """The median of five runs' seconds, and the peak MB."""
    times, peaks = zip(*(timed_process(*arguments) for _ in range(5)), strict=True)
    return statistics.median(times), max(peaks)


def main() -> None:
    base, base_peak = _timed("import torch")
    header("command", "seconds", "of `import torch`", "peak MB")
    row("`import torch`", f"{base:.2f}", "1", f"{base_peak:.0f}")
    for command in COMMANDS:
        seconds, peak = _timed(COMMAND, *command.split())
        row(f"`archlab {command}`", f"{seconds:.2f}", f"{seconds / base:.2f}", f"{peak:.0f}")
