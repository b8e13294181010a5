"""Writes a study's files: its tables, its figures and the one-file HTML report."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import Any

import jinja2
import pandas as pd
import vl_convert
from ruamel.yaml import YAML

from archlab import catalog
from archlab.dashboards import search_figures, search_view, style
from archlab.dashboards.table import Table
from archlab.files import write_atomically
from archlab.studies.results import Results

_LAYER_TITLES = {
    "responses": "Deviation of each layer's response",
    "initial_gradients": "Gradient norm of each layer, before training",
    "gradients": "Gradient norm of each layer, after training",
}


@dataclass(frozen=True)
class Figure:
    name: str
    title: str
    caption: str
    spec: dict[str, Any]


def write(results: Results) -> None:
    frames = {"trials": results.trials, "ablation": results.ablation, "effects": results.effects}
    frames |= {"front": None if results.manifest.arms else results.front}
    frames |= {"layers": results.layers if len(results.layers) else None}
    for name, frame in frames.items():
        if frame is not None:
            write_atomically(results.folder / f"{name}.csv", to_csv(frame))
    tables, outlook = _tables(results)
    if results.manifest.arms:
        for name, table in tables.items():
            write_atomically(results.folder / f"{name}.md", table.markdown())
            write_atomically(results.folder / f"{name}.tex", table.latex())
    figures = list(_figures(results))
    (results.folder / "figures").mkdir(exist_ok=True)
    for figure in figures:
        svg = vl_convert.vegalite_to_svg(figure.spec, allowed_base_urls=[])
        write_atomically(results.folder / "figures" / f"{figure.name}.svg", svg)
        write_atomically(results.folder / "figures" / f"{figure.name}.pdf", vl_convert.svg_to_pdf(svg))
    write_atomically(results.report, _html(results, tables, outlook, figures))


def to_csv(frame: pd.DataFrame) -> str:
    """A spreadsheet would run text that starts like a formula, so that gets an apostrophe ahead of it."""

    def inert(value: Any) -> Any:
        return (
            f"'{value}"
            if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
            else value
        )

    words = frame.select_dtypes(exclude=["number", "bool"]).columns
    return frame.assign(**{name: frame[name].map(inert) for name in words}).to_csv(
        index=False, float_format="%.10g"
    )


def _tables(results: Results) -> tuple[dict[str, Table], list[str]]:
    if not results.manifest.arms:
        if results.front.empty:
            return {}, []
        return {"front": search_view.trial_table(results.front)}, [search_view.noise(results)]
    from archlab.dashboards import ablation_view

    tables = {"ablation": ablation_view.arm_table(results)}
    if results.effects is not None:
        tables["effects"] = ablation_view.effect_table(results.effects)
    return tables, list(ablation_view.outlook(results))


def _figures(results: Results) -> Iterator[Figure]:
    def figure(name: str, title: str, caption: str, chart: Any) -> Figure:
        return Figure(name, title, caption, style.specification(chart))

    if not any(trial.state == "complete" and not trial.tunes for trial in results.record.trials):
        return
    if not results.manifest.arms:
        caption = "The staircase is the front; its points carry their trial numbers."
        yield figure("front", "Error against size", caption, search_figures.trade_off(results))
        caption = "Heavy lines are the front's. A cross marks where a trial was pruned."
        yield figure("curves", "Learning curves", caption, search_figures.curves(results))
        if "train_error" not in results.curves and results.layers.empty:
            return
    from archlab.dashboards import ablation_figures

    bands = (
        "Means over seeds, in bands from the lowest seed to the highest."
        if results.manifest.arms
        else "The front."
    )
    metrics = ["train_error"] if "train_error" in results.curves else []
    if results.manifest.arms:
        caption = "Diamonds are means, bars per-comparison 95% intervals, and circles single seeds."
        yield figure("forest", "Differences from the baseline", caption, ablation_figures.forest(results))
        metrics.insert(0, "val_error" if "val_error" in results.curves else "batch_error")
    for metric in metrics:
        title = style.TITLES[metric].removesuffix(" (%)")
        yield figure(metric, f"{title} by epoch", bands, ablation_figures.mean_curves(results, metric))
    for measure in results.layers["measure"].unique():
        axis = "Standard deviation" if measure == "responses" else "Gradient norm"
        yield figure(
            measure, _LAYER_TITLES[measure], bands, ablation_figures.by_layer(results, measure, axis)
        )


def _html(results: Results, tables: dict[str, Table], outlook: list[str], figures: list[Figure]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(catalog.ROOT / "dashboards"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["utc"] = lambda seconds: f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"
    return environment.get_template("report.html.j2").render(
        manifest=results.manifest,
        setup=search_view.setup(results),
        progress=search_view.progress(results),
        tables=tables,
        outlook=outlook,
        figures=figures,
        troubled=[trial for trial in results.record.trials if trial.state in ("failed", "diverged")],
        launches=results.record.launches,
        settings=_yaml(results.manifest.resolved),
        vega=_vega() if figures else "",
    )


def _yaml(resolved: dict[str, Any]) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump({key: value for key, value in resolved.items() if value and key != "recipes"}, text)
    return text.getvalue()


@cache
def _vega() -> str:
    return vl_convert.javascript_bundle(None)
