"""Architecture search and ablation of residual CNNs."""

import sys

from archlab.api import (
    audit,
    describe,
    doctor,
    export,
    init,
    load,
    load_model,
    pick,
    plan,
    ready_made,
    report,
    run,
    status,
    study_schema,
    ui,
)
from archlab.errors import InputError, StudyError

__all__ = [
    "InputError",
    "StudyError",
    "audit",
    "describe",
    "doctor",
    "export",
    "init",
    "load",
    "load_model",
    "pick",
    "plan",
    "ready_made",
    "report",
    "run",
    "status",
    "study_schema",
    "ui",
]

if "IPython" in sys.modules:
    from archlab.dashboards.terminal import notebook

    notebook.register()
