"""Architecture search and ablation of residual CNNs."""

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
from archlab.dashboards.terminal import notebook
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

notebook.register()
