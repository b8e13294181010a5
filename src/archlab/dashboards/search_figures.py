"""The figures of a search."""

from typing import Any

import altair as alt
import pandas as pd

from archlab.dashboards import style
from archlab.studies.results import Results

MOST_CURVES = 150


def trade_off(results: Results) -> Any:
    size = results.manifest.size_objective or "params"
    points = _points(results)
    x = alt.X(
        f"{size}:Q",
        title=style.TITLES[size],
        scale=alt.Scale(type="log", padding=24, nice=False),
        axis=alt.Axis(format="~s"),
    )
    y = alt.Y("val_error:Q", title=style.TITLES["val_error"], scale=alt.Scale(zero=False, padding=18))
    family = style.colour("family", sorted(points["family"].unique()))
    shapes = alt.Scale(
        domain=["fully trained", "pruned (error when stopped)"], range=["circle", "M-1,-1L1,1M-1,1L1,-1"]
    )
    shape = alt.Shape(
        "kind:N", scale=shapes, legend=alt.Legend(title=None, symbolStrokeColor="#555", symbolStrokeWidth=1.5)
    )
    base = style.chart(points).encode(x=x, y=y)
    marks = base.encode(color=family, shape=shape, tooltip=_TOOLTIP)
    on_front = alt.datum.front
    return alt.layer(
        base.transform_filter(on_front).mark_line(interpolate="step-after", color="#444", strokeWidth=1.2),
        marks.transform_filter(alt.datum.state == "pruned").mark_point(
            size=30, strokeWidth=1.2, opacity=0.55
        ),
        marks.transform_filter(alt.datum.state == "complete").mark_point(filled=True, size=45, opacity=0.7),
        marks.transform_filter(on_front).mark_point(
            filled=True, size=90, opacity=1, stroke="#222", strokeWidth=1
        ),
        base.transform_filter(on_front)
        .mark_text(dx=-8, dy=10, align="right", fontSize=10)
        .encode(text="trial:N"),
    )


def curves(results: Results) -> Any:
    """The front's curves and an even sample of the others, with a cross where one was pruned."""
    points = _points(results)
    others = points[~points["front"]]
    shown = pd.concat([others.iloc[:: 1 + len(others) // MOST_CURVES], points[points["front"]]])
    rows = results.curves[["trial", "epoch", "val_error"]].merge(
        shown[["trial", "model", "family", "front", "state", "epochs"]]
    )
    base = style.chart(rows).encode(
        x=style.epochs(rows["epoch"].max()),
        y=alt.Y(
            "val_error:Q",
            title=style.TITLES["val_error"],
            scale=alt.Scale(type="symlog", zero=False, nice=False, padding=8),
        ),
        color=style.colour("family", sorted(points["family"].unique())),
        detail="trial:N",
        tooltip=["trial:N", "model:N", "state:N", "epoch:Q", alt.Tooltip("val_error:Q", format=".2f")],
    )
    stopped = (alt.datum.state == "pruned") & (alt.datum.epoch == alt.datum.epochs)
    return alt.layer(
        base.transform_filter(~alt.datum.front).mark_line(strokeWidth=1, opacity=0.35),
        base.transform_filter(alt.datum.front).mark_line(strokeWidth=2, point=alt.OverlayMarkDef(size=12)),
        base.transform_filter(stopped).mark_point(shape="M-1,-1L1,1M-1,1L1,-1", size=40, strokeWidth=1.5),
    )


_TOOLTIP: list[Any] = [
    "trial:N",
    "model:N",
    "state:N",
    "epochs:Q",
    alt.Tooltip("params:Q", format=","),
    alt.Tooltip("macs:Q", format=","),
    alt.Tooltip("val_error:Q", format=".2f"),
    "knobs:N",
]


def _points(results: Results) -> pd.DataFrame:
    trials = results.trials[results.trials["state"].isin(["complete", "pruned"])]
    knobs = (results.record.trials[number].knobs for number in trials["trial"])
    return trials[["trial", "model", "state", "epochs", "params", "macs", "val_error", "family"]].assign(
        front=trials["trial"].isin(results.front["trial"]),
        kind=trials["state"].map({"complete": "fully trained", "pruned": "pruned (error when stopped)"}),
        knobs=[
            ", ".join(f"{k}={v}" for k, v in values.items() if k in results.knobs and k != "family")
            for values in knobs
        ],
    )
