"""In IPython, what a function returns is shown as its command prints it."""

import warnings

from archlab.dashboards.terminal import printing

_PRINTERS = {"results.Results": "results", "definition.plan.Plan": "plan", "picking.Pick": "pick"}


def register() -> None:
    """By name, so that nothing is imported until it is shown."""
    if not (shell := printing.shell()):
        return
    # Ray and Optuna load a progress bar that goes unused.
    warnings.filterwarnings("ignore", "IProgress not found")
    for path, printer in _PRINTERS.items():
        module, _, name = f"archlab.studies.{path}".rpartition(".")
        formatter = shell.display_formatter.ipython_display_formatter
        formatter.for_type_by_name(module, name, getattr(printing, printer))
