"""A report as a list of sections, and its HTML."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

import jinja2

from archlab.config import catalog
from archlab.dashboards.report import renderer, style
from archlab.dashboards.tables.search_view import Card
from archlab.dashboards.tables.table import Table


@dataclass(frozen=True)
class Figure:
    """With several views, the page offers a switch between them."""

    name: str
    caption: str
    views: dict[str, dict[str, Any]]  # Vega-Lite, by the words on its button

    @classmethod
    def of(cls, name: str, caption: str, chart: Any) -> "Figure":
        charts = chart if isinstance(chart, dict) else {"": chart}
        return cls(name, caption, {words: style.specification(view) for words, view in charts.items()})

    @property
    def packed(self) -> dict[str, Any]:
        """The views, with the rows that they share stored once."""
        datasets = {name: rows for view in self.views.values() for name, rows in view["datasets"].items()}
        return {"datasets": datasets, "views": [view | {"datasets": {}} for view in self.views.values()]}


@dataclass(frozen=True)
class Section:
    title: str
    lead: str = ""
    cards: list[Card] = field(default_factory=list)
    table: Table | None = None
    figures: list[Figure] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    major: bool = False  # starts another study's part of the page


def html(title: str, lead: list[str], sections: list[Section], studies: list[dict[str, Any]]) -> str:
    loader = jinja2.FileSystemLoader(catalog.ROOT / "dashboards")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["utc"] = lambda seconds: f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"
    vega = renderer.library() if any(section.figures for section in sections) else ""
    sections = sections if vega else [replace(section, figures=[]) for section in sections]
    template = environment.get_template("report.html.j2")
    return template.render(title=title, lead=lead, sections=sections, studies=studies, vega=vega)
