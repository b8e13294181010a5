"""Checks that this machine, or each node of a cluster, trains correctly."""

from concurrent.futures import BrokenExecutor
from typing import Any

from archlab.processes import in_new_process

Checks = list[dict[str, Any]]


def doctor(address: str | None) -> dict[str, Any]:
    if address:
        from archlab.backends.ray.checks import on_every_node

        by_node = on_every_node(address, check_here)
    else:
        by_node = {"this machine": check_here()}
    checks = [{"node": node, **check} for node, found in by_node.items() for check in _as_checks(found)]
    return {"ok": all(check["ok"] for check in checks), "checks": checks}


def check_here(expects_gpu: bool = False) -> Checks | str:
    """In a process of its own, since a faulty kernel may crash it."""
    try:
        return in_new_process("archlab.trainers.selfcheck:run", expects_gpu)
    except BrokenExecutor as error:
        return f"the checks' process crashed: {' '.join(str(error).split())}"


def _as_checks(found: Checks | str) -> Checks:
    return [{"name": "running the checks", "ok": False, "detail": found}] if isinstance(found, str) else found
