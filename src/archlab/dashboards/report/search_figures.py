"""The figures of a search. `points` are those of `search_view.points`."""

import math
from typing import Any

import altair as alt
import pandas as pd

from archlab.analysis.front import hypervolumes, standard_error
from archlab.analysis.knobs import levels
from archlab.dashboards.report import style
from archlab.dashboards.tables.search_view import members
from archlab.studies.results import Results

MOST_CURVES = 80
MOST_LABELS = 16
_CROSS = "M-1,-1L1,1M-1,1L1,-1"


def trade_off(points: pd.DataFrame, size: str, images: int, colour_by: str, x_title: str) -> Any:
    complete = points[points["state"] == "complete"]
    best, points = members(points, size).drop(columns="run"), points.drop(columns="run")
    noise = best["val_error"].map(lambda error: standard_error(error, images))
    best = best.assign(low=(best["val_error"] - noise).clip(lower=0), high=best["val_error"] + noise)
    # A pruned trial's early error can be many times the rest, so those past the scale sit on its top edge.
    low, high = best["low"].min(), max(best["high"].max(), complete["val_error"].quantile(0.95))
    domain = [max(0, low - 0.08 * (high - low)), high + 0.15 * (high - low)]
    shown = points if size != "seconds" else complete
    sizes = shown.loc[shown[size] > 0, size]
    x = alt.X(f"{size}:Q", title=x_title, **style.log_axis(sizes.min(), sizes.max()))
    y = _error(alt.Scale(domain=domain, clamp=True, nice=False, zero=False))
    kinds = alt.Scale(domain=["complete", "pruned"], range=["circle", _CROSS])
    legend = alt.Legend(
        title=None, symbolStrokeColor="#555", symbolStrokeWidth=1.5, symbolFillColor="#555", symbolOpacity=1
    )
    encoding: dict[str, Any] = {
        "x": x,
        "y": y,
        "color": style.colour(colour_by, sorted(points[colour_by].unique())),
        "shape": alt.Shape("state:N", scale=kinds, legend=legend if len(shown) > len(complete) else None),
        "tooltip": _tooltip(points, colour_by),
    }
    marks = style.chart(points).transform_filter(alt.datum[size] > 0).encode(**encoding)
    crowd = min(1, math.sqrt(150 / len(points)))
    steps = style.chart(pd.concat([best, best.iloc[-1:].assign(**{size: sizes.max() * 1.2})])).encode(x=x)
    layers = [
        steps.mark_area(interpolate="step-after", color="#888", opacity=0.16).encode(
            y=alt.Y("low:Q", title=style.TITLES["val_error"]), y2="high:Q"
        ),
        steps.mark_line(interpolate="step-after", color="#444", strokeWidth=1.2).encode(y=y),
        marks.transform_filter(alt.datum.state == "complete").mark_point(
            filled=True, size=8 + 40 * crowd, opacity=0.25 + 0.5 * crowd
        ),
        style.chart(best)
        .mark_point(filled=True, size=85 if len(best) < 40 else 35, opacity=1, stroke="#222", strokeWidth=1)
        .encode(**encoding),
        style.chart(_spaced(best, size, sizes.max() / sizes.min()))
        .mark_text(dx=-6, dy=11, align="right", fontSize=10)
        .encode(x=x, y=y, text="trial:N"),
    ]
    if len(shown) > len(complete):
        pruned = marks.transform_filter(alt.datum.state == "pruned")
        layers.insert(2, pruned.mark_point(size=8 + 24 * crowd, strokeWidth=1.2, opacity=0.15 + 0.45 * crowd))
    return alt.layer(*layers)


def _spaced(best: pd.DataFrame, size: str, span: float) -> pd.DataFrame:
    """The members that have room for a label."""
    kept, gap, errors = [len(best) - 1], span ** (1 / MOST_LABELS), best["val_error"]
    drop = (errors.max() - errors.min()) / MOST_LABELS
    for index in range(len(best) - 2, -1, -1):
        row, last = best.iloc[index], best.iloc[kept[-1]]
        if row[size] * gap <= last[size] or row["val_error"] - last["val_error"] >= drop:
            kept.append(index)
    return best.iloc[kept]


def _tooltip(points: pd.DataFrame, colour_by: str) -> list[Any]:
    formats = {"params": ",", "macs": ",", "latency": ".3~f", "val_error": ".2f", "seconds": ".0f"}
    numbers = [alt.Tooltip(f"{name}:Q", format=text) for name, text in formats.items() if name in points]
    words = ["study:N"] * (colour_by == "study") + ["trial:N", "model:N", "knobs:N", "state:N", "epochs:Q"]
    return [*words, *numbers]


def curves(results: Results, points: pd.DataFrame) -> Any:
    """The front's curves and an even sample of the others, with a cross where one was pruned."""
    points = points.assign(front=points["trial"].isin(results.front["trial"]))
    others, best = points[~points["front"]], points[points["front"]].sort_values("val_error")
    shown = pd.concat([others[:: 1 + len(others) // MOST_CURVES], best[:: 1 + len(best) // MOST_LABELS]])
    facts = shown[["trial", "model", "family", "front", "state", "epochs"]]
    rows = results.curves[["trial", "epoch", "val_error"]].merge(facts)
    rows = rows[(rows["epoch"] % (1 + rows["epoch"].max() // 60) == 0) | (rows["epoch"] == rows["epochs"])]
    y = _error(style.error_scale(*rows["val_error"].agg(["min", "max"])))
    tips: Any = ["trial:N", "model:N", "state:N", "epoch:Q", alt.Tooltip("val_error:Q", format=".2f")]
    x = style.epochs(rows["epoch"].max())
    base = style.chart(rows).encode(x=x, y=y, color=_families(points), detail="trial:N", tooltip=tips)
    stopped = (alt.datum.state == "pruned") & (alt.datum.epoch == alt.datum.epochs)
    return alt.layer(
        base.transform_filter(~alt.datum.front).mark_line(strokeWidth=1, opacity=0.3),
        base.transform_filter(alt.datum.front).mark_line(strokeWidth=1.8, point=alt.OverlayMarkDef(size=12)),
        base.transform_filter(stopped).mark_point(shape=_CROSS, size=40, strokeWidth=1.5),
    )


def growth(results: Results, size: str) -> Any:
    """The front's hypervolume against the training spent, and against what that would be with no pruning."""
    ended = sorted((trial for trial in results.record.trials if trial.ended), key=lambda trial: trial.updated)
    complete = [trial for trial in ended if trial.state == "complete"]
    sizes, errors = [trial.size(size) for trial in complete], [trial.error for trial in complete]
    areas = hypervolumes(sizes, errors, 1.1 * max(sizes), float(pd.Series(errors).quantile(0.9)) + 0.01)
    shares = dict(zip(complete, (100 * area / areas[-1] for area in areas), strict=True))
    costs = {"as run": [trial.seconds + trial.repeated_seconds for trial in ended]}
    if results.seconds_saved:
        costs["the same trials unpruned"] = list(map(results.unpruned_seconds, ended))
    unit, seconds = ("hours", 3600) if sum(costs["as run"]) > 7200 else ("minutes", 60)
    share = pd.Series([shares.get(trial) for trial in ended], dtype=float).ffill().fillna(0)
    changed = (share != share.shift()) | (share.index == len(share) - 1)
    rows = pd.concat(
        pd.DataFrame({"spent": pd.Series(each).cumsum() / seconds, "share": share, "case": case})[changed]
        for case, each in costs.items()
    )
    axis = style.log_axis(*rows["spent"].agg(["min", "max"])) if len(ended) > 100 else {}
    x = alt.X("spent:Q", title=f"Training, summed over trials ({unit})", **axis)
    y = alt.Y("share:Q", title="Hypervolume (% of the final)")
    colour = style.colour("case", list(costs), symbolType="stroke")
    return style.chart(rows).mark_line(interpolate="step-after").encode(x=x, y=y, color=colour)


def knob_effects(effects: pd.DataFrame) -> Any:
    rows = effects.assign(label=[f"{r.family}: {r.knob} = {r.level}" for r in effects.itertuples()])
    y = alt.Y("label:N", title=None, sort=list(rows["label"]), axis=alt.Axis(grid=True))
    x = alt.X("effect:Q", title="Error at equal size, less the mean (points)", scale=alt.Scale(padding=8))
    numbers = [alt.Tooltip(f"{name}:Q", format="+.2f") for name in ("effect", "low", "high")]
    base = style.chart(rows).encode(y=y, color=_families(rows), tooltip=["label:N", "runs:Q", *numbers])
    return alt.layer(
        style.chart(pd.DataFrame({"effect": [0]})).mark_rule(color="#444").encode(x=x),
        base.mark_rule(strokeWidth=2).encode(x=alt.X("low:Q", title=x["title"]), x2="high:Q"),
        base.mark_point(filled=True, size=55, opacity=1).encode(x=x),
    ).properties(height=19 * len(rows) + 1)


def depth_by_width(runs: pd.DataFrame, depth: str, width: str) -> Any:
    cells = pd.DataFrame({"depth": levels(runs[depth], 8), "width": levels(runs[width], 7)})
    order = {axis: list(cells[axis].cat.categories) for axis in ("depth", "width")}
    errors = runs["val_error"].groupby([cells["depth"], cells["width"]], observed=True)
    rows = errors.agg(best="min", runs="size").reset_index()
    rows = rows.astype({"depth": str, "width": str})
    axis = alt.Axis(labelAngle=0, labelExpr="split(datum.label, ' to ')")
    base = style.chart(rows).encode(
        x=alt.X("width:O", title=width, sort=order["width"], axis=axis),
        y=alt.Y("depth:O", title=depth, sort=order["depth"][::-1]),
        tooltip=["depth:O", "width:O", "runs:Q", alt.Tooltip("best:Q", format=".2f")],
    )
    middle = (rows["best"].min() + rows["best"].max()) / 2
    shade = alt.Color("best:Q", scale=alt.Scale(scheme="cividis", reverse=True), legend=None)
    ink = alt.condition(alt.datum.best > float(middle), alt.value("white"), alt.value("black"))
    numbers = base.mark_text().encode(text=alt.Text("best:Q", format=".1f"), color=ink)
    layers = base.mark_rect(stroke="white").encode(color=shade), numbers
    return alt.layer(*layers).properties(height=34 * len(order["depth"]) + 1)


def distributions(points: pd.DataFrame) -> Any:
    """For each family, the share of its trials that finished at or below each error."""
    ordered = points[points["state"] == "complete"].sort_values("val_error")
    ranks = ordered.groupby("family").cumcount() + 1
    totals = ordered["family"].map(points["family"].value_counts())
    rows = ordered[["family", "val_error"]].assign(share=100 * ranks / totals)
    rows = pd.concat([rows.groupby("family").head(1).assign(share=0), rows])
    x = alt.X("val_error:Q", title=style.TITLES["val_error"], scale=alt.Scale(zero=False))
    y = alt.Y("share:Q", title="Trials at or below it (% of the family's)")
    lines = style.chart(rows.assign(step=range(len(rows)))).mark_line(interpolate="step-after")
    return lines.encode(x=x, y=y, color=_families(points, symbolType="stroke"), order="step:Q")


def _error(scale: alt.Scale) -> alt.Y:
    return alt.Y("val_error:Q", title=style.TITLES["val_error"], scale=scale)


def _families(rows: pd.DataFrame, **legend: Any) -> alt.Color:
    return style.colour("family", sorted(rows["family"].unique()), **legend)
