"""In IPython, what a function returns is shown as its command prints it."""

import sys
import warnings
from typing import Any

_PRINTERS = {"results.Results": "results", "planning.Plan": "plan", "picking.Pick": "pick"}


def shell() -> Any:
    ipython = sys.modules.get("IPython")
    return ipython and ipython.get_ipython()


def register() -> None:
    """By name, so that nothing is imported until it is shown."""
    if not shell():
        return
    from archlab.dashboards.terminal import printing

    warnings.filterwarnings(
        "ignore", "IProgress not found"
    )  # Ray and Optuna load a progress bar that goes unused
    for path, printer in _PRINTERS.items():
        module, _, name = f"archlab.studies.{path}".rpartition(".")
        shell().display_formatter.ipython_display_formatter.for_type_by_name(
            module, name, getattr(printing, printer)
        )
