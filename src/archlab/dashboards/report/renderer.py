"""Vega's renderer. It reserves tens of gigabytes of addresses, and aborts its process if a limit forbids that."""

import resource
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any

import vl_convert

from archlab.data.cache import remembered
from archlab.errors import InputError
from archlab.files import write_atomically
from archlab.processes import in_new_process


def library() -> str:
    """The charts' JavaScript, or nothing. Bundling it is slow, so it is kept where that is possible."""
    try:
        return remembered(("vega", version("vl-convert-python")), lambda _: _guarded(_bundle)) or ""
    except (InputError, OSError):
        return _guarded(_bundle) or ""


def draw(charts: dict[str, dict[str, Any]], folder: Path) -> bool:
    """Write each chart as SVG and PDF, and say whether that was possible."""
    return bool(_guarded(_draw, charts, folder))


def _guarded(function: Callable[..., Any], *arguments: Any) -> Any:
    if resource.getrlimit(resource.RLIMIT_AS)[0] == resource.RLIM_INFINITY:
        return function(*arguments)
    try:
        return in_new_process(f"{__name__}:{function.__name__}", *arguments, quiet=True)
    except BrokenExecutor:
        return None


def _bundle() -> str:
    return vl_convert.javascript_bundle(None)  # type: ignore[arg-type]


def _draw(charts: dict[str, dict[str, Any]], folder: Path) -> bool:
    folder.mkdir(exist_ok=True)
    for name, chart in charts.items():
        svg = vl_convert.vegalite_to_svg(chart, allowed_base_urls=[])
        write_atomically(folder / f"{name}.svg", svg)
        write_atomically(folder / f"{name}.pdf", vl_convert.svg_to_pdf(svg))
    return True
