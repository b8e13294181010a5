"""Numbers as people read them."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

MISSING = "–"  # noqa: RUF001


def is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def fixed(value: float | None, digits: int = 2, signed: bool = False) -> str:
    return MISSING if is_missing(value) else f"{value:{'+' if signed else ''}z.{digits}f}"


def count(value: float) -> str:
    """Three significant digits: 77.9k, 36.5M."""
    value = float(f"{value:.3g}")
    for size, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= size:
            return f"{value / size:#.3g}".rstrip(".") + suffix
    return f"{value:g}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    if seconds < 100 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 48 * 3600 else f"{seconds / 86400:.1f} days"


def p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else fixed(value, 3)


def budget(trials: int | None, hours: float | None) -> str:
    limits = [plural(trials, "trial")] if trials else []
    return " or ".join(limits + ([duration(3600 * hours)] if hours else [])) or "the whole grid"


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def trainer_words(knobs: Mapping[str, Any]) -> str:
    return " ".join(f"{k.removeprefix('trainer.')}={v}" for k, v in knobs.items() if k.startswith("trainer."))


class SizeFormat(NamedTuple):
    """How one measure of a model's cost is shown."""

    name: str
    heading: str
    unit: str
    text: Callable[[float], str]


def _milliseconds(value: float) -> str:
    return MISSING if is_missing(value) else f"{value:#.3g}".rstrip(".")


SIZES = {
    "params": SizeFormat("Parameters", "Params", "parameters", count),
    "macs": SizeFormat("MACs", "MACs", "MACs", count),
    "latency": SizeFormat("Latency", "Latency ms", "ms", _milliseconds),
    "seconds": SizeFormat("Training time", "Training", "s", duration),
}
