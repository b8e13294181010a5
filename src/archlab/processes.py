"""Work that would change its caller's process, by its seeds, threads or allocator, or that may crash it."""

from importlib import import_module
from pkgutil import resolve_name
from typing import Any


def in_new_process(function: str, *arguments: Any) -> Any:
    """`function` is `module:name`, so that the caller need not import it."""
    from joblib.externals.loky import ProcessPoolExecutor  # which does not run the caller's script again

    with ProcessPoolExecutor(1) as pool:
        return pool.submit(_call, function, *arguments).result()


def _call(function: str, *arguments: Any) -> Any:
    return resolve_name(function)(*arguments)


def lazy_import(name: str) -> Any:
    """A module that is loaded when it is first used."""
    return type("Lazy", (), {"__getattr__": lambda _, member: getattr(import_module(name), member)})()
