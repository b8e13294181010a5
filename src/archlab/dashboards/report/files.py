"""Writes a study's files: its tables, its figures and the one-file HTML report."""

import io
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import vl_convert
from ruamel.yaml import YAML

from archlab.backends.mlflow import views
from archlab.dashboards.report import ablation_sections, page, search_sections
from archlab.dashboards.report.page import Section
from archlab.dashboards.tables import ablation_view, search_view
from archlab.errors import InputError
from archlab.files import write_atomically, write_errors_explained
from archlab.studies.results import Results
from archlab.studies.storage import manifest as manifests

PAGE = "report.html"


@write_errors_explained()
def write(results: Results) -> list[Path]:
    """Returns the files that stand for the study."""
    folder = results.folder
    _write_tables(results)
    if results.manifest.arms:
        sections = list(ablation_sections.comparison(results))
    else:
        sections = [*search_sections.shared_front([results]), *search_sections.details(results)]
    sections += ablation_sections.curves_and_diagnostics(results)
    lead = [
        results.manifest.resolved["description"],
        f"{search_view.setup(results)} {search_view.progress(results)}",
    ]
    write_atomically(folder / PAGE, page.html(results.manifest.name, lead, sections, [_provenance(results)]))
    _write_figures(sections, folder / "figures")
    return [folder / PAGE, folder / manifests.FILE, folder / "trials.csv"]


def compare(studies: list[Results], file: Path) -> Path:
    """One page for several studies. Only searches on the very same images and split share a front."""
    if not file.parent.is_dir() or file.is_dir():
        raise InputError(f"{file} can't be written; name a file in a folder that exists")
    if len({study.manifest.name for study in studies}) < len(studies):
        for study in studies:
            study.manifest.resolved["name"] = str(study.folder)
    write_atomically(
        file, page.html("Comparison", [], list(_compared(studies)), list(map(_provenance, studies)))
    )
    return file


def to_csv(frame: pd.DataFrame) -> str:
    """A spreadsheet would run text that starts like a formula, so that gets an apostrophe ahead of it."""

    def inert(value: Any) -> Any:
        risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{value}" if risky else value

    words = {str(name): frame[name].map(inert) for name in frame.select_dtypes(exclude=["number", "bool"])}
    return frame.assign(**words).to_csv(index=False, float_format="%.10g")


def _compared(studies: list[Results]) -> Iterator[Section]:
    groups = defaultdict(list)
    for study in studies:
        groups[study.folder if study.manifest.arms else study.manifest.data["fingerprint"]].append(study)
    if len(groups) > 1:
        yield Section(
            "", lead="Only searches on the same images and split share a front, so these stand apart."
        )
    for number, group in enumerate(groups.values()):
        lines = [
            f"{study.manifest.name}: {search_view.setup(study)} {search_view.progress(study)}"
            for study in group
        ]
        if any(
            study.manifest.resolved["trainer"] != group[0].manifest.resolved["trainer"] for study in group
        ):
            lines.append("Their training differs, so this front compares recipes as well as networks.")
        yield Section(" and ".join(study.manifest.name for study in group), lines=lines, major=True)
        if group[0].manifest.arms:
            yield from ablation_sections.comparison(group[0])
        else:
            yield from search_sections.shared_front(group, f"front-{number}")


def _write_tables(results: Results) -> None:
    frames = {"trials": results.trials, "ablation": results.ablation, "effects": results.effects}
    frames |= {"front": None if results.manifest.arms else results.front}
    frames |= {"layers": results.layers if len(results.layers) else None}
    for name, frame in frames.items():
        if frame is not None:
            write_atomically(results.folder / f"{name}.csv", to_csv(frame))
    tables = {"ablation": ablation_view.arm_table(results)} if results.manifest.arms else {}
    if results.effects is not None:
        tables["effects"] = ablation_view.effect_table(results)
    for name, table in tables.items():
        write_atomically(results.folder / f"{name}.md", table.markdown())
        write_atomically(results.folder / f"{name}.tex", table.latex(f"{results.manifest.name}-{name}"))
        write_atomically(results.folder / f"{name}-tabular.tex", table.tabular())


def _write_figures(sections: list[Section], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for figure in (figure for section in sections for figure in section.figures):
        for index, (words, view) in enumerate(figure.views.items()):
            name = f"{figure.name}-{words.lower().replace(' ', '-')}" if index else figure.name
            svg = vl_convert.vegalite_to_svg(view, allowed_base_urls=[])
            write_atomically(folder / f"{name}.svg", svg)
            write_atomically(folder / f"{name}.pdf", vl_convert.svg_to_pdf(svg))


def _provenance(results: Results) -> dict[str, Any]:
    uri, trials = results.manifest.tracking_uri or "", results.record.trials
    remote = uri.startswith(("http://", "https://"))
    yaml, settings = YAML(typ="safe", pure=True), io.StringIO()
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(
        {key: value for key, value in results.manifest.resolved.items() if value and key != "recipes"},
        settings,
    )
    return {
        "manifest": results.manifest,
        "launches": results.record.launches,
        "hardware": sorted({trial.result["hardware"] for trial in trials if "hardware" in trial.result}),
        "troubled": [trial for trial in trials if trial.state in ("failed", "diverged")],
        "links": views.links(results.folder, uri.rstrip("/") if remote else views.LOCAL_SERVER),
        "remote": remote,
        "settings": settings.getvalue(),
    }
