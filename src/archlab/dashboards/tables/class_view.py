"""Errors by class. The overall error counts every image alike, so it can hide a rare class that is always wrong."""

from collections.abc import Iterator, Mapping

from archlab.dashboards.tables.formats import fixed
from archlab.dashboards.tables.table import Table
from archlab.data.sources.base import some

MOST_CLASSES = 20

ByClass = Mapping[str, float]


def table(models: Mapping[str, ByClass]) -> Table:
    """The classes that any of these models finds hardest."""
    classes = list(next(iter(models.values())))
    shown = sorted(classes, key=lambda name: -max(errors[name] for errors in models.values()))[:MOST_CLASSES]
    columns = {title: [fixed(errors[name], 1) for name in shown] for title, errors in models.items()}
    scope = f"the {len(shown)} hardest of {len(classes):,} classes" if len(shown) < len(classes) else "class"
    return Table({"Class": shown} | columns, ["Class"], f"Validation error (%), by {scope}.")


def warnings(title: str, errors: ByClass) -> Iterator[str]:
    if missed := [name for name, error in errors.items() if error == 100]:
        yield f"{title} gets no validation image right in {len(missed):,} of {len(errors):,} classes: {some(missed)}."
