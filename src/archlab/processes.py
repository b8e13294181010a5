"""Work that would change its caller's process, by its seeds, threads or allocator, or that may crash it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pkgutil import resolve_name
from typing import Any


def in_new_process(function: str, *arguments: Any, quiet: bool = False) -> Any:
    """`function` is `module:name`, so that the caller need not import it."""
    from joblib.externals.loky import ProcessPoolExecutor  # which does not run the caller's script again

    with ProcessPoolExecutor(1) as pool:
        return pool.submit(_call, quiet, function, *arguments).result()


def _call(quiet: bool, function: str, *arguments: Any) -> Any:
    if quiet:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    return resolve_name(function)(*arguments)


def lazy_import(name: str) -> Any:
    """A module that is loaded when it is first used."""
    return type("Lazy", (), {"__getattr__": lambda _, member: getattr(import_module(name), member)})()


@contextmanager
def environment(settings: dict[str, str]) -> Iterator[None]:
    """Set these variables for a while. Others, which another thread may set meanwhile, are left alone."""
    before = {name: os.environ.get(name) for name in settings}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value
