"""What the report says of an ablation, and of diagnostics."""

from collections.abc import Iterator

from archlab.dashboards.report import ablation_figures as figures, style
from archlab.dashboards.report.page import Figure, Section
from archlab.dashboards.tables import ablation_view
from archlab.studies.results import Results

_LAYER_MEASURES = {
    "responses": ("Each layer's response", "Standard deviation, after BN"),
    "initial_gradients": ("Each layer's gradient, before training", "Gradient norm"),
    "gradients": ("Each layer's gradient, after training", "Gradient norm"),
}
_BANDS = "Means over seeds, in bands from the lowest seed to the highest."


def comparison(results: Results) -> Iterator[Section]:
    notes = list(ablation_view.power_notes(results))
    yield Section("Results", table=ablation_view.arm_table(results), lines=notes)
    if _has_runs(results):
        caption = "Diamonds are means, bars per-comparison 95% intervals, and circles single seeds."
        caption += " The shading is the margin of equivalence." * bool(results.design.margin)
        forest = Figure.of("forest", caption, figures.forest(results))
        yield Section("Differences from the baseline", figures=[forest])
    if results.effects is not None:
        yield Section("Main effects and interactions", table=ablation_view.effect_table(results))


def curves_and_diagnostics(results: Results) -> Iterator[Section]:
    if not _has_runs(results):
        return
    caption = _BANDS if results.manifest.arms else "For the members of the front."
    metrics = ["val_error" if "val_error" in results.curves else "batch_error"] * bool(results.manifest.arms)
    for metric in metrics + ["train_error"] * ("train_error" in results.curves):
        title = style.TITLES[metric].replace("(%)", "by epoch")
        curves = Figure.of(metric, f"{caption} {style.ERROR_SCALE}", figures.mean_curves(results, metric))
        yield Section(title, figures=[curves])
    for measure in results.layers["measure"].unique():
        title, axis = _LAYER_MEASURES[measure]
        yield Section(title, figures=[Figure.of(measure, caption, figures.by_layer(results, measure, axis))])


def _has_runs(results: Results) -> bool:
    return any(trial.state == "complete" and not trial.tunes for trial in results.record.trials)
