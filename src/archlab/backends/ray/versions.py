"""What is installed on a node. This module travels by value, since a node that is asked may have no archlab."""

import hashlib
import importlib.metadata
import importlib.util
import sys
from pathlib import Path

import ray

Installed = dict[str, str | None]

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])


def installed() -> Installed:
    found: Installed = dict.fromkeys(["archlab", "torch", "torchvision", "numpy", "pydantic"])
    for name in found:
        if (module := importlib.util.find_spec(name)) and module.origin:
            found[name] = importlib.metadata.version(name)
            if name == "archlab":
                code = b"".join(p.read_bytes() for p in sorted(Path(module.origin).parent.rglob("*.py")))
                found[name] = f"{found[name]} (code {hashlib.sha256(code).hexdigest()[:8]})"
    return found
