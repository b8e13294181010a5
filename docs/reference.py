"""Writes reference.md from the typed specs."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from archlab import nets
from archlab.config import catalog
from archlab.data import DataSpec
from archlab.search_space.ablation_spec import AblationSpec
from archlab.search_space.domains import RangeSpec
from archlab.studies.definition import json_schema
from archlab.studies.definition.spec import LatencySpec, ResourceSpec, SearchSpec, StudySpec, TrackingSpec
from archlab.trainers import Recipe

FILE = Path(__file__).with_suffix(".md")
HEAD = """\
# Reference

Every key of a study file, and every family's knobs. `make docs` writes this page from the code.

For completion and checks in an editor, run `archlab schema > study.schema.json`, and start the study file with
`# yaml-language-server: $schema=study.schema.json`.
"""
SECTIONS = [
    ("The study", StudySpec, "See [Studies](studies.md)."),
    ("data", DataSpec, "See [Data](data.md)."),
    (
        "trainer",
        Recipe,
        "A [recipe](training.md) replaces these defaults. Each is also a knob, `trainer.NAME`.",
    ),
    ("search", SearchSpec, "See [Search](search.md)."),
    ("A range", RangeSpec, "In a space, any numeric knob takes one."),
    ("ablation", AblationSpec, "See [Ablations](ablations.md)."),
    ("latency", LatencySpec, "See [Latency](search.md#latency)."),
    ("resources", ResourceSpec, "See [Clusters](clusters.md)."),
    ("tracking", TrackingSpec, "See [A remote MLflow server](clusters.md#a-remote-mlflow-server)."),
    *((name, family, f"A [family](models.md). {family.__doc__}") for name, family in nets.FAMILIES.items()),
]
KINDS = {"integer": "whole", "string": "text", "boolean": "true, false", "array": "list", "object": "mapping"}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def page() -> str:
    lines = [HEAD]
    for title, spec, note in SECTIONS:
        schema = json_schema.of(spec)
        lines += [
            f"## {title}\n",
            f"{_one_line(note)}\n",
            "| key | takes | default | meaning |",
            "|---|---|---|---|",
        ]
        for key, field in schema["properties"].items():
            required = key in schema.get("required", ()) and key != "name"
            default = "required" if required else _shown(field.get("default"))
            lines.append(f"| `{key}` | {_takes(field)} | {default} | {_one_line(field['description'])} |")
        lines.append("")
    return "\n".join([*lines, *_recipes(), ""])


def _recipes() -> Iterator[str]:
    yield "## Ready-made recipes\n\n| recipe | differs from [the defaults](#trainer) in |\n|---|---|"
    for name, path in catalog.ready_made("trainers").items():
        settings = Recipe.read(path).settings().items()
        changes = (f"{key} {_shown(value)}" for key, value in settings if value != getattr(Recipe(), key))
        yield f"| `{name}` | {', '.join(changes)} |"


def _takes(field: dict[str, Any]) -> str:
    if "anyOf" in field:
        kind = " or ".join(
            dict.fromkeys(_takes(each) for each in field["anyOf"] if each.get("type") != "null")
        )
    elif "enum" in field:
        kind = ", ".join(map(_shown, field["enum"]))
    else:
        kind = KINDS.get(field.get("type", "object"), "number")
    return ", ".join(
        [kind, *(f"{sign} {field[bound]:,}" for bound, sign in BOUNDS.items() if bound in field)]
    )


def _shown(value: Any) -> str:
    return "" if value in (None, "") else "`" + json.dumps(value).replace('"', "") + "`"


def _one_line(text: str) -> str:
    return " ".join(text.split())


if __name__ == "__main__":
    FILE.write_text(page(), "utf-8")
