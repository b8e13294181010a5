"""What the commands print."""

import os
import shlex
import sys
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.text import Text

from archlab.dashboards.tables.formats import budget, count, duration, plural, trainer_words
from archlab.dashboards.tables.table import Table

if TYPE_CHECKING:
    import pandas as pd

    from archlab.studies.definition.plan import Plan
    from archlab.studies.picking import Pick
    from archlab.studies.results import Results

MOST_CANDIDATES = 24
_SPARE = ("Median", "MACs", "Model", "Convs", "p (Holm)", "Train error %", "Published", "Step ms")


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """A reader that has left, such as `head`, is no reason to stop a study."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


def shell() -> Any:
    ipython = sys.modules.get("IPython")
    return ipython and ipython.get_ipython()


def console(**options: Any) -> Console:
    """Piped output has no width to fit, so tables are not folded there. A notebook gets one plain stream."""
    if hasattr(shell(), "kernel"):
        options |= {"force_jupyter": False, "force_terminal": False, "stderr": False}
    return _Console(width=None if Console(**options).is_terminal else 400, **options)


def show(*parts: str | Table | Iterable[str]) -> None:
    out = console()
    for part in parts:
        if isinstance(part, Table):
            out.print("", part, "")
        else:
            for line in [part] if isinstance(part, str) else part:
                out.print(Text(line), soft_wrap=True)


def results(results: "Results") -> None:
    from archlab.dashboards.tables import class_view, search_view

    show(f"{results.manifest.name}: {search_view.setup(results)}", search_view.progress(results))
    if results.manifest.arms:
        from archlab.dashboards.tables import ablation_view

        show(_fitted(ablation_view.arm_table(results)), ablation_view.method(results))
        show(ablation_view.power_notes(results))
        if results.effects is not None:
            show(ablation_view.effect_table(results), ablation_view.EFFECTS)
    elif len(results.front):
        front = search_view.points(results).loc[results.front["trial"]]
        show("The Pareto front:", _fitted(search_view.front_table(front)), search_view.noise(front, results))
        show(class_view.warnings("The best model", results.class_errors(front["trial"].iloc[-1])))
    if results.report.exists():
        show(f"Report: {results.report}")


def _fitted(table: Table) -> Table:
    """On a narrow terminal, leave out the least needed columns rather than fold every cell."""
    columns = dict(table.columns)
    for spare in _SPARE if "Arm" in columns else ("Training", "Latency ms", "MACs"):
        if sum(2 + max(map(len, [name, *cells])) for name, cells in columns.items()) > console().width:
            columns.pop(spare, None)
    return Table(columns, table.left)


def pick(pick: "Pick") -> None:
    from archlab.dashboards.tables import pick_view

    show(pick_view.question(pick), pick_view.table(pick), pick_view.grounds(pick))
    lead = "To ship it" if pick.verdict in ("shown", "unconfirmed") else "To export it all the same"
    next_step(lead, "export", pick.folder, "--trial", pick.trial)


def export(folder: Path) -> None:
    files = sorted(folder.iterdir())
    names = (f"{f.name} ({count(f.stat().st_size)}B)" if f.is_file() else f.name for f in files)
    show(f"In {folder}: {', '.join(names)}")
    next_step("Next", "predict", folder, "IMAGE...")


def predictions(table: "pd.DataFrame") -> None:
    for row in table.itertuples():
        if isinstance(row.problem, str):
            print(f"Skipped {row.problem}", file=sys.stderr)
        else:
            print(f"{row.path}\t{row.label}\t{row.probability:.3f}")


def next_step(lead: str, *words: object) -> None:
    show(f"{lead}: {shlex.join(['archlab', *map(str, words)])}")


def plan(plan: "Plan") -> None:
    shape = "x".join(map(str, plan.input))
    show(
        f"{plan.name}: {plan.kind} of {budget(plan.trials, plan.hours)} on {shape} images "
        f"in {plan.classes} classes; recipe {plan.recipe}, {plural(plan.epochs, 'epoch')}."
    )
    rows = plan.candidates
    if plan.ended:
        show(f"{plural(plan.ended, 'trial')} of an earlier run will be kept.")
    if plan.kind == "search":
        size = "continuous ranges" if plan.combinations is None else f"{plan.combinations:,.0f} combinations"
        drawn = len(rows) + sum(reason["count"] for reason in plan.left_out.values())
        scope = "" if plan.exact else f"Of {drawn:,} drawn at random: "
        show(f"The space has {size}. {scope}{plural(len(rows), 'candidate')}.")
        show(f"  {r['count']:,} left out, {why} (such as {r['example']})" for why, r in plan.left_out.items())
        if len(rows) > MOST_CANDIDATES:
            show(f"{MOST_CANDIDATES} of them, from the smallest to the largest (--json lists all):")
            rows = [rows[round(n * (len(rows) - 1) / (MOST_CANDIDATES - 1))] for n in range(MOST_CANDIDATES)]
    columns = {"Arm": [row["arm"] for row in rows]} if plan.kind == "ablation" else {}
    columns["Model"] = [row["model"] for row in rows]
    columns |= {title: [f"{row[title.lower()]:,}" for row in rows] for title in ("Params", "MACs", "Convs")}
    if rows and rows[0].get("mismatch") is not None:
        columns["Mismatch"] = [f"{row['mismatch']:+z.1f}%" for row in rows]
    if any(settings := [trainer_words(row["knobs"]) for row in rows]):
        columns["Trainer"] = settings
    show(Table(columns, left=["Arm", "Model", "Trainer"]), plan.notes)
    if plan.seconds is None:
        show("Add --time to estimate how long it takes on this machine.")
    else:
        bound = " if nothing is pruned" if plan.kind == "search" else ""
        show(f"About {duration(plan.seconds)} of training on this machine ({plan.timed_on}){bound}.")


def description(model: dict[str, Any]) -> None:
    stages = model["stages"]
    columns = {
        "Stage": [stage["name"] for stage in stages],
        "Output": ["x".join(map(str, stage["shape"])) for stage in stages],
        "Params": [f"{stage['params']:,}" for stage in stages],
        "MACs": [f"{stage['macs']:,}" for stage in stages],
        "Layers": [stage["text"] for stage in stages],
    }
    show(
        f"{model['model']} on {'x'.join(map(str, model['input']))} images in {model['classes']} classes",
        " ".join(f"{knob}={value}" for knob, value in model["knobs"].items()),
        Table(columns, left=["Stage", "Layers"]),
        f"params {model['params']:,} ({count(model['params'])})",
        f"macs   {model['macs']:,} ({count(model['macs'])})",
        f"convs  {model['convs']:,}",
    )
    if "train_images_per_second" in model:
        show(f"train_images_per_second {model['train_images_per_second']:,.1f} on {model['timed_on']}")


def audit(report: dict[str, Any]) -> None:
    classes, counts = report["classes"], report["counts"]
    columns = {"Class": [*classes, "all"]}
    for split, by_class in counts.items():
        columns[split] = [f"{n:,}" for n in (*(by_class[name] for name in classes), sum(by_class.values()))]
    shape = "x".join(map(str, report["shape"]))
    show(f"{report['source']}: {len(classes):,} classes, read as {shape}", Table(columns, left=["Class"]))
    show(report["notes"])
    if report["copies"]:
        show(
            f"{plural(report['copies'], 'image')} found to be a copy of another; a split keeps copies together"
        )
    if "test" not in counts:
        show("There is no test split; data.test_size sets one aside, and `archlab init` writes that")


def doctor(result: dict[str, Any]) -> None:
    for node, checks in groupby(result["checks"], key=lambda check: check["node"]):
        lines = (f"  {'ok' if c['ok'] else 'FAILED':<6}  {c['name']}: {c['detail']}" for c in checks)
        show(f"On {node}:", lines)
    failed = sum(not check["ok"] for check in result["checks"])
    show(f"{plural(failed, 'check')} failed." if failed else "All checks passed.")


def ready_made(kinds: dict[str, dict[str, str]]) -> None:
    for kind, items in kinds.items():
        title = kind.capitalize()
        width = max(map(len, items))
        show(f"{title}:", (f"  {name:<{width}}  {text}" for name, text in items.items()), "")
