"""What the commands print."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.text import Text

from archlab.dashboards.formats import SIZES, budget, count, duration, fixed, plural, trainer_words
from archlab.dashboards.table import Table

if TYPE_CHECKING:
    from archlab.studies.picking import Pick
    from archlab.studies.planning import Plan
    from archlab.studies.results import Results

MOST_CANDIDATES = 24
_SPARE = ("Median", "MACs", "Model", "Convs", "p (Holm)", "Train error %", "Published", "Step ms")


def console(**options: Any) -> Console:
    """Piped output has no width to fit, so tables are not folded there."""
    return Console(width=None if Console(**options).is_terminal else 400, **options)


def show(*parts: str | Table | Iterable[str]) -> None:
    out = console()
    for part in parts:
        if isinstance(part, Table):
            out.print("", part, "")
        else:
            for line in [part] if isinstance(part, str) else part:
                out.print(Text(line), soft_wrap=True)


def results(results: "Results") -> None:
    from archlab.dashboards import search_view

    show(f"{results.manifest.name}: {search_view.setup(results)}", search_view.progress(results))
    if results.manifest.arms:
        from archlab.dashboards import ablation_view

        show(
            _fitted(ablation_view.arm_table(results)),
            ablation_view.method(results),
            ablation_view.outlook(results),
        )
        if results.effects is not None:
            show(ablation_view.effect_table(results), ablation_view.EFFECTS)
    elif len(results.front):
        front = search_view.points(results).loc[results.front["trial"]]
        noise = search_view.noise(front, results.manifest.data["counts"]["val"])
        show("The Pareto front:", _fitted(search_view.front_table(front)), noise)


def _fitted(table: Table) -> Table:
    """On a narrow terminal, leave out the least needed columns rather than fold every cell."""
    columns = dict(table.columns)
    for spare in _SPARE if "Arm" in columns else ("Training", "Latency ms", "MACs"):
        if sum(2 + max(map(len, [name, *cells])) for name, cells in columns.items()) > console().width:
            columns.pop(spare, None)
    return Table(columns, table.left)


def pick(pick: "Pick", folder: Path) -> None:
    models = {"Pick": pick.chosen, "Best": pick.best}
    columns = {"": list(models), "Trial": [str(m["trial"]) for m in models.values()]}
    columns["Model"] = [f"{m['model']} {trainer_words(m['knobs'])}".strip() for m in models.values()]
    for size in ("params", "macs", pick.by):
        columns[SIZES[size].heading] = [SIZES[size].text(model[size]) for model in models.values()]
    columns["Val error %"] = [fixed(model["val_error"]) for model in models.values()]
    show(
        f"The smallest model, by {pick.by}, within {pick.within:g} points of the best:",
        Table(columns, ["", "Model"]),
    )
    show(_grounds(pick), f"To ship it: archlab export {folder} --trial {pick.chosen['trial']}")


def _grounds(pick: "Pick") -> Iterator[str]:
    if pick.verdict == "unconfirmed":
        yield "Unconfirmed: each error is one run's, and the best of many is partly luck. --confirm tests the claim."
    elif pick.diverged:
        yield f"Verdict: not shown. {plural(pick.diverged, 'fresh run')} diverged."
    elif (test := pick.confirmation) is None:
        yield "Verdict: shown. The pick is the best model itself, so there is nothing to compare."
    else:
        yield (
            f"Verdict: {test.verdict}. Over {test.seeds} fresh seeds and {test.images:,} test images, the pick's error "
            f"less the best's is {test.difference:+.2f} points, and at most {test.upper:+.2f} (95%)."
        )
        if test.seeds_needed:
            yield f"At that difference, {test.seeds_needed:,} seeds and {test.images_needed:,} images would do."


def plan(plan: "Plan") -> None:
    shape = "x".join(map(str, plan.input))
    show(
        f"{plan.name}: {plan.kind} of {budget(plan.trials, plan.hours)} on {shape} images "
        f"in {plan.classes} classes; recipe {plan.recipe}, {plural(plan.epochs, 'epoch')}."
    )
    rows = plan.candidates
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
    show(
        f"{report['source']}: {len(classes):,} classes, read as {shape}",
        Table(columns, left=["Class"]),
        report["notes"],
    )


def ready_made(kinds: dict[str, dict[str, str]]) -> None:
    for kind, items in kinds.items():
        title = kind.capitalize()
        width = max(map(len, items))
        show(f"{title}:", (f"  {name:<{width}}  {text}" for name, text in items.items()), "")
