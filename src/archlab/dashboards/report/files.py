"""Writes a study's one-file HTML report, and its figures and tables for papers."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from archlab.backends.mlflow import views
from archlab.dashboards.report import ablation_sections, page, renderer, search_sections
from archlab.dashboards.report.page import Section
from archlab.dashboards.tables import ablation_view, search_view
from archlab.errors import InputError
from archlab.files import write_atomically
from archlab.studies.results import Results


def write(results: Results, note: Callable[[str], None]) -> None:
    folder = results.folder
    _write_tables(results)
    if results.manifest.arms:
        sections = list(ablation_sections.comparison(results))
    else:
        sections = [*search_sections.shared_front([results]), *search_sections.details(results)]
    sections += ablation_sections.curves_and_diagnostics(results)
    lead = [results.resolved.description, f"{search_view.setup(results)} {search_view.progress(results)}"]
    write_atomically(results.report, page.html(results.manifest.name, lead, sections, [_provenance(results)]))
    if not renderer.draw(_charts(sections), folder / "figures"):
        note("Figures can't be drawn under this `ulimit -v`; run `archlab report` without it to add them")


def compare(studies: list[Results], file: Path) -> Path:
    """One page for several studies. Only searches on the very same images and split share a front."""
    if not file.parent.is_dir() or file.is_dir():
        raise InputError(f"{file} can't be written; name a file in a folder that exists")
    if len({study.manifest.name for study in studies}) < len(studies):
        for study in studies:
            renamed = study.resolved.model_copy(update={"name": str(study.folder)})
            study.manifest = study.manifest.model_copy(update={"resolved": renamed})
    sections = list(_compared(studies))
    write_atomically(file, page.html("Comparison", [], sections, list(map(_provenance, studies))))
    return file


def _compared(studies: list[Results]) -> Iterator[Section]:
    groups = defaultdict(list)
    for study in studies:
        groups[study.folder if study.manifest.arms else study.manifest.data.fingerprint].append(study)
    if len(groups) > 1:
        yield Section("", lead="Only searches on the same images and split share a front; these stand apart.")
    for number, group in enumerate(groups.values()):
        lines = [f"{s.manifest.name}: {search_view.setup(s)} {search_view.progress(s)}" for s in group]
        if any(study.resolved.trainer != group[0].resolved.trainer for study in group):
            lines.append("Their training differs, so this front compares recipes as well as networks.")
        yield Section(" and ".join(study.manifest.name for study in group), lines=lines, major=True)
        if group[0].manifest.arms:
            yield from ablation_sections.comparison(group[0])
        else:
            yield from search_sections.shared_front(group, f"front-{number}")


def _write_tables(results: Results) -> None:
    tables = {"ablation": ablation_view.arm_table(results)} if results.manifest.arms else {}
    if results.effects is not None:
        tables["effects"] = ablation_view.effect_table(results)
    for name, table in tables.items():
        write_atomically(results.folder / f"{name}.md", table.markdown())
        write_atomically(results.folder / f"{name}.tex", table.latex(f"{results.manifest.name}-{name}"))
        write_atomically(results.folder / f"{name}-tabular.tex", table.tabular())


def _charts(sections: list[Section]) -> dict[str, dict[str, Any]]:
    return {
        f"{figure.name}-{words.lower().replace(' ', '-')}" if index else figure.name: view
        for figure in (figure for section in sections for figure in section.figures)
        for index, (words, view) in enumerate(figure.views.items())
    }


def _provenance(results: Results) -> dict[str, Any]:
    uri, trials = results.manifest.tracking_uri or "", results.record.trials
    remote = uri.startswith(("http://", "https://"))
    yaml, settings = YAML(typ="safe", pure=True), io.StringIO()
    yaml.representer.sort_base_mapping_type_on_output = False
    unused = {"recipes", "search"} if results.manifest.arms else {"recipes"}
    stored = results.resolved.model_dump(mode="json", exclude=unused)
    yaml.dump({key: value for key, value in stored.items() if value}, settings)
    return {
        "manifest": results.manifest,
        "launches": results.record.launches,
        "hardware": sorted({trial.result["hardware"] for trial in trials if "hardware" in trial.result}),
        "troubled": [trial for trial in trials if trial.state in ("failed", "diverged")],
        "links": views.links(results.folder, uri.rstrip("/") if remote else views.LOCAL_SERVER),
        "remote": remote,
        "settings": settings.getvalue(),
    }
