"""Work that would change its caller's process, by its seeds, threads or allocator, or that may crash it."""

from pkgutil import resolve_name
from typing import Any


def in_new_process(function: str, *arguments: Any) -> Any:
    """`function` is `module:name`, so that the caller need not import it."""
    from joblib.externals.loky import ProcessPoolExecutor  # which does not run the caller's script again

    with ProcessPoolExecutor(1) as pool:
        return pool.submit(_call, function, *arguments).result()


def _call(function: str, *arguments: Any) -> Any:
    return resolve_name(function)(*arguments)
